"""`tf.sysconfig`: what a compiler needs to build an op library for this installation."""

from __future__ import annotations

import os
from pathlib import Path

from tensormill import _core
from tensormill.framework.exports import export


@export("sysconfig.get_lib")
def get_lib() -> str:
    """The folder of libtensormill.so: the package, or the build folder of a source tree."""
    return os.path.dirname(os.path.abspath(_core.engine_path()))


@export("sysconfig.get_include")
def get_include() -> str:
    return os.path.join(get_lib(), "include")


@export("sysconfig.get_compile_flags")
def get_compile_flags() -> list[str]:
    return [f"-I{get_include()}", "-std=c++20"]


@export("sysconfig.get_link_flags")
def get_link_flags() -> list[str]:
    bundled = Path(get_lib() + ".libs")  # A wheel's own copies of the libraries that the headers use.
    helpers = [str(path) for pattern in ("libfmt*", "libabsl_throw_delegate*") for path in bundled.glob(pattern)]
    return [f"-L{get_lib()}", "-ltensormill", *([*helpers, f"-Wl,-rpath,{bundled}"] if helpers else ["-lfmt"])]
