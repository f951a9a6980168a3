"""Helm, a Kubernetes control plane, two checkers and uv, installed once from conda-forge."""

from functools import cache
from pathlib import Path

from tests.support.builds import built, run_build
from tests.support.programs import program

SOURCES = Path(__file__).with_name("conda_build")


@cache
def conda_program(name):
    def install(target):
        create = [program("micromamba"), "create", "--yes", "--prefix", target, "--file", SOURCES / "packages.txt"]
        run_build([*create, "--override-channels", "--channel", "conda-forge"])

    return built("conda", SOURCES, install) / "bin" / name
