#!/bin/bash
# Makes a wheel that needs only glibc, libstdc++ and zlib from one that needs the system's libraries:
#
#   bundle_wheel.sh WHEEL FOLDER
#
# auditwheel, patchelf and wheel must be on the PATH.
set -euo pipefail

wheel=$1
folder=$2
root=$(dirname "$0")/..
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

wheel unpack --dest "$work" "$wheel" > /dev/null
tree=$(echo "$work"/tensormill-*)
include=$tree/tensormill/include

# So a compiler is all that a C++ client or an op library needs.
add_borrowed_headers() {
  find "$include" -name '*.h' -printf '#include "%p"\n' | clang++-19 -std=c++20 -I"$include" -M -x c++ - \
    | grep -oP '(?<=/usr/include/)(absl|fmt)/\S+' | sort -u | (cd /usr/include && xargs cp --parents -t "$include")
}

# For each library that is bundled, or compiled in.
add_licences() {
  local licences
  licences=$(echo "$tree"/*.dist-info)/licenses/debian
  mkdir -p "$licences"
  cp -rL /usr/share/common-licenses "$licences"
  for package in $("$root/deploy/list_packages.sh" "$tree") llvm-19-dev libeigen3-dev liblapacke-dev; do
    dpkg-query --show --showformat='Debian source package: ${source:Package} ${source:Version}\n\n' "$package" \
      | cat - "/usr/share/doc/$package/copyright" > "$licences/$package"
  done
  cp "$(python -c 'import importlib.metadata as m; print(*(f.locate() for f in m.files("nanobind") if f.name == "LICENSE" and "dist-info" in str(f)))')" \
    "$licences/../nanobind"
}

# Of ICU's 30 MB of data, the engine reads only the tables of encodings. This makes a library of just those.
trim_icu_data() {
  local whole version data
  whole=$(ldd "$tree/tensormill/libtensormill.so" | grep -oP '/\S+/libicudata\S+')
  version=${whole##*.}
  data=icudt${version}l
  objcopy --output-target binary --only-section .rodata "$whole" "$work/$data.dat"
  /usr/sbin/icupkg --list "$work/$data.dat" | grep -vE '\.cnv$|^cnvalias' > "$work/unused.txt"
  /usr/sbin/icupkg --ignore-deps --remove "$work/unused.txt" "$work/$data.dat"
  /usr/sbin/genccode --quiet --assembly gcc --entrypoint "icudt$version" --destdir "$work" "$work/$data.dat"
  clang-19 -shared -Wl,-soname,"${whole##*/}" "$work/${data}_dat.S" -o "$work/${whole##*/}"
}

add_borrowed_headers
add_licences
trim_icu_data
wheel pack --dest-dir "$work" "$tree" > /dev/null
LD_LIBRARY_PATH=$work auditwheel repair --wheel-dir "$folder" "$work"/*.whl
