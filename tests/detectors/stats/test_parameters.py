import doctest
import re
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest

from spanwatch.pipeline.alerts.grouping import JOIN_SECONDS
from spanwatch_detectors import parameters
from spanwatch_detectors.features import nearest
from spanwatch_detectors.parameters import Parameters, using
from spanwatch_detectors.stats import cusum
from tests.support.judging import World


@pytest.mark.parametrize("module", [cusum, nearest, parameters])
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


@pytest.mark.parametrize("rate", [0.001, 0.01, 0.3, 0.9])
def test_no_unweighted_bet_gains_on_average_against_a_correct_baseline(rate):
    stakes, scores = np.array(Parameters().stakes)[:, None], np.array([0.0, 1.0])
    returns = np.exp(cusum.log_returns(stakes, scores, np.full(2, rate), np.zeros(2), np.ones(2, bool)))
    assert (returns @ [1 - rate, rate] <= 1).all() and (returns[:, 1] > 1).all()
