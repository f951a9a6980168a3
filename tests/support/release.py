"""The last release, taken from git's history. It runs on today's dependencies, which include all of its own."""

import subprocess
import sys
import tempfile

import pytest

from tests.support.programs import CACHE, ROOT, program

VERSION, COMMIT = "0.1.0", "2083388"


def release_folder():
    target, git = CACHE / f"release-{COMMIT}", [program("git"), "-C", ROOT]
    if not target.exists():
        parts = ["daemon", "detectors", "rules", "docs/runbook.md"]
        archive = subprocess.run([*git, "archive", COMMIT, *parts], capture_output=True, check=False)
        if archive.returncode:
            # No install can mend a shallow clone. The fixtures that the release wrote are tested without it.
            pytest.skip(f"release {VERSION} (commit {COMMIT}) is not in this copy's history; `git fetch --unshallow`")
        CACHE.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            subprocess.run(["tar", "-x", "-C", scratch, "--one-top-level=all"], input=archive.stdout, check=True)
            if not target.exists():
                (CACHE / scratch / "all").rename(target)
    return target


def as_release():
    """Python code after which `import spanwatch` gives the release. It serves as a worker's `prelude`."""
    paths = [str(release_folder() / part) for part in ("daemon", "detectors")]
    return (
        f"import sys\nsys.path[:0] = {paths!r}\nimport spanwatch\nassert spanwatch.__file__.startswith(sys.path[0])\n"
    )


def run_in_release(code, given=b""):
    """What this code prints under the release, with `given` as its input."""
    result = subprocess.run([sys.executable, "-c", as_release() + code], input=given, capture_output=True, check=False)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout
