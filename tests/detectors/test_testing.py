import doctest

import msgspec
import pytest

from spanwatch.rules.policy import Policy
from spanwatch_detectors import Alarm, Options, RunFacts, ShiftDetector, Signal, testing
from spanwatch_detectors.registry import BUILT_IN, detectors
from spanwatch_detectors.testing import alarms, check_detector, make_run

# `outcome` measures verdicts and not runs, so it is neither kind of detector that the kit knows.
OF_RUNS = [name for name in BUILT_IN if name != "outcome"]


@pytest.mark.parametrize("name", OF_RUNS)
def test_built_in_detectors_pass_the_checks_of_plug_ins(name):
    policy = Policy.model_validate({"forbidden_tools": ["update_*"]}).compiled()
    check_detector(detectors()[name], options=Options(policy=policy))


def test_the_example_in_the_docstring_runs():
    assert doctest.testmod(testing) == (0, 5)


def shift(measure, **signal):
    return ShiftDetector(name="mine", signals=(Signal("mine", "things", **signal),), measure=measure)


@pytest.mark.parametrize(
    ("detector", "error", "message"),
    [
        (shift(lambda run, usual: (len(run.calls),)), AssertionError, "mine gave 3; .* needs a unit"),
        (shift(lambda run, usual: (1, 1)), AssertionError, "2 values for 1 signals"),
        (shift(lambda run, usual: (0,), weight=2), AssertionError, "weight"),
        (shift(lambda run, usual: (run.answer.form.length,), unit=""), AttributeError, "NoneType"),
        (object(), AssertionError, "neither"),
    ],
)
def test_a_flawed_detector_fails_the_checks(detector, error, message):
    with pytest.raises(error, match=message):
        check_detector(detector)


class Count(msgspec.Struct):
    runs: int = 0


class EverySecondRun:
    name, needs, state_type = "mine", (), Count

    def observe(self, state, event, options):
        state.runs += isinstance(event, RunFacts)
        return [Alarm(key="k", text=f"run {state.runs}", at=0)] * (state.runs % 2 == 0)


def test_a_sentinel_keeps_its_state_between_events():
    assert [alarm.text for alarm in alarms(EverySecondRun(), [make_run()] * 4)] == ["run 2", "run 4"]


def test_state_that_cannot_be_loaded_again_fails_the_checks():
    class Spoilt(EverySecondRun):
        def observe(self, state, event, options):
            state.runs = "many"

    with pytest.raises(msgspec.ValidationError):
        check_detector(Spoilt())
