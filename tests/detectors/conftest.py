import pytest

from tests.support.plugins import PRELUDE, forget_detectors, install


@pytest.fixture
def plug_in(tmp_path, monkeypatch):
    def plug(expression):
        install(tmp_path, f"{PRELUDE}\nMINE = {expression}", {"mine": "my_detectors:MINE"})
        monkeypatch.syspath_prepend(tmp_path)
        forget_detectors()

    yield plug
    forget_detectors()
