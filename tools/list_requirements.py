"""Prints pyproject.toml's requirements for one purpose: "build", or the name of an extra."""

import sys
from pathlib import Path

import tomllib

settings = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())
purposes = {"build": settings["build-system"]["requires"], **settings["project"]["optional-dependencies"]}
print(*settings["project"]["dependencies"], *purposes[sys.argv[1]], sep="\n")
