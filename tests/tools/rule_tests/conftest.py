import os

import pytest
from typer.testing import CliRunner

from spanwatch.cli.main import build_app


@pytest.fixture
def rules(tmp_path, monkeypatch):
    """Runs `spanwatch rules ...` in an empty folder. A `UserError`, which would be status 2, is raised."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("SPANWATCH_")]:
        monkeypatch.delenv(name)
    app = build_app(["rules"])
    return lambda *words: CliRunner().invoke(app, ["rules", *map(str, words)], catch_exceptions=False)


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"version: 1\n{text}\n")
        return name

    return write
