"""The engine treats a detector by what it declares, so a plug-in can do all that a built-in one does."""

import inspect
import re

import pytest

from spanwatch.pipeline.judging.inputs import Reset
from spanwatch.rules.document import DocumentError
from spanwatch_detectors.builtin import policy, silence
from spanwatch_detectors.facts import ToolCall
from tests.support.judging import AGENT, DAY, HOUR, MINUTE, STORM, World, changed, rules_of

RULE = "name: mine, detector: mine"
ORDER = "match: {task_type: refund}, policy: {order: {tool: issue_refund, after: approve}}"


def copy_of(module):
    """The detector's own source under the name `mine`, so that it shares no object with the original."""
    source, renamed = re.subn(r'(?m)^    name = "\w+"$', '    name = "mine"', inspect.getsource(module))
    assert renamed == 1
    return f"(lambda names: exec({source!r}, names) or names['DETECTOR'])(globals())"


def told(world):
    """All that was sent, but for the detector's name and the id that follows from it."""
    return [(e.status, e.at, e.alert.severity, e.alert.summary, e.alert.resolution) for e in world.events]


def outage(detector):
    world = World(f"name: mine, detector: {detector}, for: 20m", defaults="false").play(20, every=3 * MINUTE)
    states = [world.rule("mine").state]
    world.play(520, every=3 * MINUTE).restart(after=5 * HOUR).wait(10 * MINUTE).play(1)
    world.now += 365 * DAY
    world.play(2).now -= 365 * DAY
    states.append(world.play(5).wait(4 * HOUR).rule("mine").state)
    return told(world.play(1)), states


def test_a_copy_of_silence_gives_the_same_alerts(plug_in):
    plug_in(copy_of(silence))
    events, states = outage("mine")
    assert (events, states) == outage("silence")
    assert states == ["learning", "firing"]
    assert (events[0][0], events[-1][-1]) == ("firing", "recovered")


def refunds(detector):
    def run(task_type, tool, conversation):
        return changed(task_type=task_type, calls=(ToolCall(tool, tool),), conversation=conversation)

    rules = f"name: mine, detector: {detector}, {ORDER}", "name: storm, detector: retry_storm"
    world = World(*rules, defaults="false", task_types=["faq"]).play(1, run("faq", "approve", 1))
    world.send(Reset(agent=AGENT)).restart().play(1, run("refund", "issue_refund", 1))
    assert world.events == []
    world.play(60).play(20, STORM).play(1, run("refund", "issue_refund", 2))
    assert [alert.rule for alert in world.pages] == ["storm", "mine"]
    return told(world.wait(2 * HOUR))


def test_a_copy_of_policy_gives_the_same_alerts(plug_in):
    plug_in(copy_of(policy))
    assert refunds("mine") == refunds("policy")


def test_a_detector_that_takes_a_policy_requires_one(plug_in):
    plug_in(copy_of(policy))
    with pytest.raises(DocumentError, match="the key 'policy' and the detector 'policy' or 'mine' go together"):
        rules_of(RULE)


def test_a_sentinel_may_use_the_names_of_hooks_for_things_of_its_own(plug_in):
    own = "{'properties': 7, 'attributes': None, 'on_idle': 7, 'progress': 0, 'rewind': 7}"
    plug_in(f"type('Own', (type(sentinel(lambda *_: [])),), {own})()")
    world = World(RULE, defaults="false").play(2).wait(HOUR)
    assert (world.rule("mine").state, world.rules.attributes) == ("watching", [])


@pytest.mark.parametrize(
    "hook",
    [
        "on_idle=lambda *_: 1 / 0",
        "on_idle=lambda *_: [Alarm(key='k', text='t', at='now')]",
        "on_uncovered_run=lambda *_: 1 / 0",
        "progress=lambda state: 'half'",
        "rewind=lambda *_: 1 / 0",
    ],
)
def test_a_hook_that_misbehaves_disables_only_its_detector(plug_in, hook):
    plug_in(f"type('Own', (type(sentinel(lambda *_: [])),), {{'properties': Properties({hook})}})()")
    world = World(f"{RULE}, match: {{task_type: refund}}").play(10).wait(5 * MINUTE)
    world.now += 2 * DAY
    world.play(1).now -= 2 * DAY
    assert [rule.rule for rule in world.play(1).view.rules if rule.state == "failed"] == ["mine"]


@pytest.mark.parametrize("value", [3, -1, 1.01])
def test_a_share_outside_0_to_1_fails_its_rule_and_says_what_to_do(plug_in, value):
    plug_in(f"shift(measure=lambda run, usual: ({value},))")
    (rule,) = [rule for rule in World(RULE).play(1).view.rules if rule.state == "failed"]
    assert rule.rule == "mine"
    assert rule.error.startswith(
        f"the signal 'retried' gave {value}, but a share lies between 0 and 1; declare its unit"
    )


def test_a_count_without_a_unit_still_pages_when_it_leaves_zero(plug_in):
    plug_in("shift(measure=lambda run, usual: (3 * any(call.retry for call in run.calls),))")
    world = World(RULE, defaults="false").play(100).play(20, STORM)
    assert [alert.rule for alert in world.pages] == ["mine"]
    assert world.rule("mine").state == "firing"
    assert "declare its unit" in world.rule("mine").error
    assert world.play(100).resolutions == ["recovered"]


@pytest.mark.parametrize("value", ["0", "True", "0.25", "0.1 * 3 / 0.3", "None", "float('nan')"])
def test_a_share_may_be_any_fraction_or_unknown(plug_in, value):
    plug_in(f"shift(measure=lambda run, usual: ({value},))")
    assert World(RULE, defaults="false").play(2).rule("mine").state == "learning"
