#!/usr/bin/env python3
"""Gather what checks the GPU back end on a machine without a network: gather.py BUILD FOLDER [CORPUS].

FOLDER is replaced. Its libraries find one another by relative paths, and need only glibc, libstdc++ and NVIDIA's.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUILT = ["libtensormill.so", "libtensormill_cuda.so", "libtensormill_lapack.so", "tensormill_gpu_tests"]
LEFT_TO_THE_MACHINE = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so|lib(cu|nv|tensormill)")
SOURCES = ["python/tensormill", "tests/python", "benchmarks"]


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def needed_by(binaries):
    found = re.findall(r"(\S+) => (/\S+)", output("ldd", *binaries))
    return {Path(path) for name, path in found if not LEFT_TO_THE_MACHINE.match(name)}


def copy_binary(source, folder, libraries):
    target = folder / source.name
    output("strip", "--strip-unneeded", "-o", target, source)
    # An RPATH, unlike a RUNPATH, comes before LD_LIBRARY_PATH.
    output("patchelf", "--force-rpath", "--set-rpath", libraries, target)


def main(build, folder, corpus=None):
    shutil.rmtree(folder, ignore_errors=True)
    for source in SOURCES:
        built = shutil.ignore_patterns("__pycache__", "*.so", "tensormill_model_server")
        shutil.copytree(ROOT / source, folder / source, ignore=built)
    shutil.copy(ROOT / "pyproject.toml", folder)
    shutil.copy(ROOT / "LICENSE", folder)
    shutil.copy(Path(__file__).with_name("run.py"), folder)
    if corpus:
        shutil.copytree(corpus, folder / "corpus", copy_function=shutil.copyfile)
        output("chmod", "-R", "u+w", folder / "corpus")

    modules = list(build.glob("bundled_core/*.so"))
    for module in modules:
        copy_binary(module, folder / "python/tensormill", "$ORIGIN/../../lib")
    binaries = [build / name for name in BUILT]
    (folder / "lib").mkdir()
    for binary in {*binaries, *needed_by(binaries + modules)}:
        copy_binary(binary, folder / "lib", "$ORIGIN")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
