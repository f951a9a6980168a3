"""The series by tool and model, from runs that a real judge has seen."""

import pytest
from prometheus_client import parser
from prometheus_client.openmetrics import parser as openmetrics

from spanwatch.edges.metrics.caps import OVERFLOW
from spanwatch.pipeline.judging import usage
from spanwatch_detectors.facts import ErrorKind, Finish, ModelCall, ModelError, ModelUse, ToolCall
from tests.edges.metrics.test_collector import Process
from tests.support.judging import DAY, World, changed
from tests.support.prometheus import lint_metrics


def scraped(*changes, **caps):
    """A process that has watched one run with each change."""
    world = World()
    process = Process(world.judge, **caps)
    for change in changes:
        world.play(1, change)
    return process


def calling(*tools, **fields):
    return changed(calls=tuple(ToolCall(tool, tool, **fields) for tool in tools))


def test_calls_errors_and_latency_are_counted_by_tool():
    process = scraped(calling("find", "pay", seconds=0.25), calling("pay", seconds=200.0, error=ErrorKind.PERMISSION))
    assert process.scrape("calls_by_tool_total", "tool") == {"find": 1, "pay": 2}
    errors = process.scrape("errors_by_tool_total", "tool", "kind")
    assert {key: count for key, count in errors.items() if count} == {"pay/permission": 1}
    buckets = process.scrape("tool_duration_seconds_bucket", "tool", "le")
    assert [buckets[f"pay/{bound}"] for bound in ("0.1", "0.25", "120.0", "+Inf")] == [0, 1, 1, 2]
    assert process.scrape("tool_duration_seconds_sum", "tool") == {"find": 0.25, "pay": 200.25}


def test_each_token_is_counted_once_and_an_unpriced_model_is_not_free():
    priced = ModelUse("alias", "big-1", 2, input_tokens=1000, cached_tokens=700, output_tokens=50, cost=0.5)
    priced.cache_write_tokens = 100
    process = scraped(changed(models=(priced, ModelUse("own", input_tokens=30, output_tokens=5))))
    tokens = process.scrape("model_tokens_total", "model", "direction", "cache")
    states = ("input/none", "input/read", "input/write", "output/none")
    assert [tokens[f"big-1/{state}"] for state in states] == [200, 700, 100, 50]
    assert process.scrape("cost_total", "model") == {"big-1": 0.5}
    assert process.scrape("unpriced_tokens_total", "model") == {"big-1": 0, "own": 35}


def test_failed_runs_finish_reasons_and_model_errors_are_counted():
    calls = ModelCall("m", seconds=3.0, finish=Finish.LENGTH), ModelCall("m", error=ModelError.RATE_LIMIT)
    process = scraped(changed(task_type="t", failed=True, model_calls=calls), changed(task_type="t"))
    assert process.scrape("failed_runs_total", "task_type") == {"t": 1}
    assert process.scrape("model_finish_reasons_total", "model", "reason")["m/length"] == 1
    assert process.scrape("model_errors_total", "model", "kind")["m/rate_limit"] == 1
    assert process.scrape("model_duration_seconds_count", "model")["m"] == 1
    assert process.scrape("run_duration_seconds_count", "agent") == {"support": 2}


def test_tools_past_every_cap_are_summed_and_none_is_lost():
    names = [f"tool-{number}" for number in range(usage.MAX_NAMES + 30)]
    process = scraped(calling(*names, seconds=1.0), tools_per_agent=3)
    calls = process.scrape("calls_by_tool_total", "tool")
    assert (len(calls), sum(calls.values())) == (4, len(names))
    assert process.scrape("tool_duration_seconds_count", "tool")[OVERFLOW] == calls[OVERFLOW]
    assert process.scrape("pipeline_events_total", "event")["usage_overflow"] == 30


def test_an_agent_past_its_cap_is_in_the_overflow_of_every_series():
    process = scraped(calling("find"), agents=0)
    assert process.scrape("calls_by_tool_total", "agent", "tool") == {f"{OVERFLOW}/{OVERFLOW}": 1}
    assert process.scrape("run_duration_seconds_count", "agent") == {OVERFLOW: 1}


def test_counts_survive_a_restart_and_a_tool_that_is_no_longer_used_goes():
    world = World().play(1, calling("old", "kept")).restart()
    assert Process(world.judge).scrape("calls_by_tool_total", "tool") == {"old": 1, "kept": 1}
    world.play(2, calling("kept"), every=18 * DAY).wait(DAY)
    assert Process(world.judge).scrape("calls_by_tool_total", "tool") == {"kept": 3}


@pytest.mark.real
def test_prometheus_takes_the_histograms_and_hostile_names():
    name = 'a"} 1\nforged_total{x="\\'
    process = scraped(calling(name, OVERFLOW, seconds=1.0), changed(models=(ModelUse(name, cost=1.0),)))
    text = process.text()
    assert "# TYPE spanwatch_tool_duration_seconds histogram" in text
    assert "\nforged" not in text
    assert lint_metrics(text) == ""


def test_the_strict_parser_of_openmetrics_reads_the_same_as_that_of_the_plain_format():
    name = 'a"} 1\nforged_total{x="\\ %s é'
    process = scraped(calling(name, "pay", seconds=1.0), changed(models=(ModelUse("big", cost=1e-7),)))
    plain = list(parser.text_string_to_metric_families(process.text()))
    strict = list(openmetrics.text_string_to_metric_families(process.text(is_openmetrics=True) + "# EOF\n"))
    assert strict == plain
    assert process.scrape("cost_total", "model") == {"big": 1e-7}
