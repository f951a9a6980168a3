"""What the package and the image require, resolved against the package index for machines other than this one."""

import os
import re
import subprocess
import sys

import pytest
from packaging.utils import canonicalize_name

from tests.support.conda import conda_program
from tests.support.image import stages
from tests.support.programs import CACHE, ROOT

pytestmark = pytest.mark.real

# The Python and the C library of the Dockerfile's base image.
BASE, PYTHON, GLIBC = "python:3.11-slim-bookworm", "3.11", "2_36"


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=False, **options)


def uv_pip(*arguments, **options):
    common = ["--no-config", "--system-certs", f"--cache-dir={CACHE / 'uv'}", f"--python={sys.executable}"]
    return run(conda_program("uv"), "pip", *arguments, *common, **options)


@pytest.fixture(scope="module")
def requirements():
    return run(sys.executable, "deploy/requirements.py").stdout


@pytest.mark.parametrize("architecture", ["x86_64", "aarch64"])
def test_the_image_resolves_to_pinned_versions_without_a_compiler(requirements, architecture):
    assert f"ARG BASE={BASE}\n" in (ROOT / "deploy/Dockerfile").read_text()
    install = next(rest for keyword, rest in stages()[0] if keyword == "RUN")
    options = [
        f"{name}={value}" for name, value in re.findall(r"(--(?:only-binary|no-binary|constraint)) (\S+)", install)
    ]
    target = [f"--python-version={PYTHON}", f"--python-platform={architecture}-manylinux_{GLIBC}"]
    done = uv_pip("compile", "-", "--no-header", "--no-annotate", *target, *options, input=requirements)
    assert done.returncode == 0, done.stderr
    pins = (line.partition("==") for line in (ROOT / "constraints.txt").read_text().split())
    pinned = [f"{canonicalize_name(name)}=={version}" for name, _, version in pins]
    # `pip freeze` leaves setuptools out.
    assert {line.partition("==")[0] for line in set(done.stdout.split()) - set(pinned)} <= {"setuptools"}


def test_every_help_page_is_shown_with_the_oldest_typer_that_is_allowed(requirements, tmp_path):
    [oldest] = re.findall(r"^typer>=(.*)", requirements, re.MULTILINE)
    done = uv_pip("install", "--no-deps", "--link-mode=copy", f"--target={tmp_path}", f"typer=={oldest}")
    assert done.returncode == 0, done.stderr
    script = """
import typer
from spanwatch.cli.main import build_app

def show(command, name):
    command.get_help(typer.Context(command, info_name=name))
    for name, each in getattr(command, "commands", {}).items():
        show(each, name)

print(typer.__version__)
show(typer.main.get_command(build_app()), "spanwatch")
"""
    done = run(sys.executable, "-c", script, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(oldest)
    assert "Usage: serve" in done.stdout
