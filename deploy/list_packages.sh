#!/bin/sh
# Prints the Debian packages of the shared libraries that Tensormill's own, under a folder, link to.
set -eu

find "$1" -type f \( -name 'libtensormill*.so' -o -name '_core.*.so' -o -name tensormill_model_server \) \
  -exec ldd {} + \
  | sed -n 's|.* => \(\(/usr\)\?/lib/[^ ]*\) .*|\1|p' | xargs -d '\n' realpath | sed 's|^\(/usr\)\?|*|' | sort -u \
  | xargs -d '\n' dpkg-query --search | sed -n 's/^\([^ :]*\):.*/\1/p' | sort -u
