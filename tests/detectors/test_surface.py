import json

import spanwatch_detectors
from tests.detectors.surface import held_types, surface
from tests.support.programs import ROOT


def test_every_type_that_a_public_type_holds_is_exported():
    assert set(held_types()) - set(spanwatch_detectors.__all__) == set()


def test_all_that_was_released_is_still_there():
    released, now = json.loads((ROOT / "tests/fixtures/python-surface-0.1.0.json").read_text()), surface()
    assert {name: now[name][: len(start)] for name, start in released.items() if name in now} == released
