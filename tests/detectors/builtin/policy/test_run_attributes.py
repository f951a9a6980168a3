"""Limits on a run's attributes, from the spans on."""

import pytest

from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.pipeline.otlp.model import Batch
from spanwatch.runtime.replay.whole_runs import whole_runs
from spanwatch.tools.synthetic.builder import AgentSpan, ToolSpan, build_trace
from spanwatch_detectors.needs import Need
from tests.support.judging import AGENT, World


def watching(limit):
    return World(
        f"name: mine, detector: policy, policy: {{attributes: {{attribute: app.x, {limit}}}}}", defaults="false"
    )


def play(world, *values):
    """One run, with each value on a span of its own."""
    calls = [ToolSpan("step", 0.1) for _ in values]
    spans = build_trace(
        AgentSpan(agent=AGENT, task_type="faq", calls=calls), f"{int(world.wait(60).now):032x}", world.now
    )
    for span, value in zip(spans[1:], values, strict=False):
        span.attributes = span.attributes | {"app.x": value}
    (run,) = whole_runs([Batch(spans)], SpanReader(world.rules), world.rules)
    return world.send(run)


@pytest.mark.parametrize(
    ("limit", "passing", "breaking", "text"),
    [
        ("max: 5", [5, 1], ["7", 1], "app.x 7, above the limit of 5"),
        ("min: 0", [0, 3], [-1, 3], "app.x -1, below the limit of 0"),
        ("max: 5, per_run: sum", [2, 3], [3, 3], "app.x 6, above the limit of 5"),
        ("max: 5, path: cart.total", ['{"cart": {"total": 5}}'], ['{"cart": {"total": 9}}'], "app.x.cart.total 9"),
        ("allowed: [eu, uk]", ["eu", "uk"], ["us"], "app.x us, which is not allowed"),
        ("allowed: [eu, uk]", ["eu"], ["eu", "us", "eu"], "app.x with a value that is not allowed"),
        ("forbidden: true", [False], [True, False], "a forbidden value (true)"),
    ],
)
def test_one_run_past_a_limit_pages(limit, passing, breaking, text):
    world = play(play(watching(limit), *passing))
    assert (world.events, world.rule("mine").state) == ([], "watching")
    assert text in play(world, *breaking).pages[0].headline


@pytest.mark.parametrize("values", [[], ["plenty"]])
def test_an_attribute_that_is_never_usable_makes_the_rule_blind_until_it_is(values):
    world = play(watching("max: 5"), *values)
    assert (world.rule("mine").state, world.rule("mine").missing, world.pages) == ("blind", Need.ATTRIBUTE, [])
    assert "cannot check app.x" in world.notes[0].headline
    assert play(world, 1).wait(600).rule("mine").state == "watching"
