"""Users keep rule tests for years. Version 0.1.0 wrote or passed each of these files, so never rewrite them."""

import json

import msgspec
import pytest

from spanwatch.pipeline.judging.judge import Judge
from spanwatch_detectors import RunFacts
from tests.support.programs import ROOT

FILES = ROOT / "tests" / "fixtures" / "rule_tests"


def cut_to(found, released):
    """Without the fields that were added since the release."""
    if isinstance(found, dict) and isinstance(released, dict):
        return {key: cut_to(found.get(key), value) for key, value in released.items()}
    if isinstance(found, list) and isinstance(released, list) and len(found) == len(released):
        return list(map(cut_to, found, released))
    return found


@pytest.mark.parametrize("name", ["captured", "seeded"])
def test_a_released_test_still_passes(rules, name):
    result = rules("test", FILES / f"{name}.test.yaml")
    assert result.stdout.endswith("1 passed, 0 failed\n"), result.stdout


def test_the_seeded_sequence_gives_the_run_facts_of_the_release(rules, monkeypatch):
    judged, add = [], Judge.add

    def record(judge, message, now):
        if isinstance(message, RunFacts):
            judged.append(json.loads(msgspec.json.encode(message)))
        add(judge, message, now)

    monkeypatch.setattr(Judge, "add", record)
    rules("test", FILES / "seeded.test.yaml")
    released = [json.loads(line) for line in (FILES / "seeded.facts.jsonl").read_text().splitlines()]
    assert cut_to(judged, released) == released
