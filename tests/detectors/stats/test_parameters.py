import doctest
import re
from dataclasses import fields
from pathlib import Path

import pytest

from spanwatch.pipeline.alerts.grouping import JOIN_SECONDS
from spanwatch_detectors import parameters
from spanwatch_detectors.features import nearest, request_words
from spanwatch_detectors.parameters import Parameters, using
from spanwatch_detectors.stats import thresholds
from tests.support.judging import World


@pytest.mark.parametrize("module", [thresholds, request_words, nearest, parameters])
def test_the_examples_in_docstrings_hold(module):
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed


def test_a_judge_runs_with_other_parameters_and_the_next_one_does_not():
    with using(Parameters(warm_up_runs=10)):
        assert World().play(12).rule("token_usage").state == "watching"
    assert World().play(12).rule("token_usage").state == "learning"


def test_every_parameter_is_read():
    source = "".join(path.read_text() for path in Path(parameters.__file__).parent.rglob("*.py"))
    read = set(re.findall(r"(?:\bp|active\(\))\.(\w+)", source))
    assert {field.name for field in fields(Parameters)} <= read


def test_the_threshold_is_lowered_only_while_a_shift_can_still_join_the_alert():
    assert Parameters().join_seconds < JOIN_SECONDS
