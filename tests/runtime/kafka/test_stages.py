from itertools import count

import pytest

from spanwatch.pipeline.assembly.grouping import divide
from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.pipeline.extract.reduced_span import ReducedSpan
from spanwatch.pipeline.otlp.decode import decode
from spanwatch.rules.loader import load_rules
from spanwatch.runtime.kafka.messages import Arrival, RunBatch, SpanBatch, Tick
from spanwatch.runtime.kafka.sources import by_trace
from spanwatch.runtime.kafka.stages import REMEMBER_RUNS, RUNS_PER_SLICE, AssemblyStage, JudgingStage
from spanwatch.settings import CoreSettings
from tests.support.cluster import FORBID_WIPING
from tests.support.kafka_load import wiping_run
from tests.support.wire import START, agent_run, as_json

SETTINGS = CoreSettings(grace=10, reorder_window=5)


@pytest.fixture
def rules(tmp_path):
    (tmp_path / "rules.yaml").write_text(FORBID_WIPING)
    return load_rules(tmp_path / "rules.yaml")


@pytest.fixture
def spans(rules):
    return lambda document: SpanReader(rules).read(decode(as_json(document)))


@pytest.fixture
def closed_run(rules, spans):
    def close(document):
        stage = fed(AssemblyStage(rules, SETTINGS), SpanBatch([Arrival(START, spans(document))]), Tick(START + 60))
        return stage.closed[0][1]

    return close


def fed(stage, *messages):
    for message in messages:
        list(stage.apply(message))
    return stage


def moved(stage, rules):
    """As the next owner has it."""
    successor = type(stage)(rules, SETTINGS)
    successor.restore(stage.snapshot())
    return successor


def runs_judged(stage):
    return sum(task_type.totals.runs for view in stage.judge.agents() for task_type in view.task_types)


def test_a_root_from_a_fast_partition_waits_for_its_children_in_a_slow_one(rules, spans):
    *children, root = spans(agent_run(1, START, calls=3))
    stage = fed(
        AssemblyStage(rules, SETTINGS), SpanBatch([Arrival(START + 3600, [root])], "spans:0"), Tick(START + 1800)
    )
    stage = fed(moved(stage, rules), SpanBatch([Arrival(START + 3602, children)], "spans:1"), Tick(START + 7200))
    [(closed_at, run)] = stage.closed
    assert (closed_at, len(run.calls), run.complete) == (START + 3610, 3, True)


def test_spans_are_regrouped_by_trace_and_a_score_without_a_trace_goes_everywhere():
    traced = [ReducedSpan(f"{trace:032x}", end) for end in (1.0, 2.0) for trace in range(40)]
    routed = by_trace([*traced, ReducedSpan("", 3.0)], partitions=4).values()
    assert sorted(span.trace_id for part in routed for span in part if span.end == 1.0) == sorted(
        {s.trace_id for s in traced}
    )
    assert sum(len({span.trace_id for span in part}) for part in routed) == 40 + 4


def test_a_source_record_that_is_read_again_is_dropped_even_after_its_run_is_forgotten(rules, spans):
    def record(at):
        return SpanBatch([Arrival(at, spans(agent_run(1, START)), offset=7, timestamp=1000)], "spans:0")

    stage = fed(AssemblyStage(rules, SETTINGS), record(START), Tick(START + 86400))
    assert len(stage.closed) == 1
    assert not fed(moved(stage, rules), record(START + 86401), Tick(START + 90000)).closed


def test_a_topic_that_was_created_again_is_not_taken_for_a_repeat(rules, spans):
    old = SpanBatch([Arrival(START, spans(agent_run(1, START)), offset=900, timestamp=1000)], "spans:0")
    new = SpanBatch([Arrival(START + 1, spans(agent_run(2, START)), offset=0, timestamp=2000)], "spans:0")
    assert len(fed(AssemblyStage(rules, SETTINGS), old, new, Tick(START + 60)).closed) == 2


@pytest.mark.parametrize("later", [0, 10, 10 * REMEMBER_RUNS])
def test_a_run_that_a_recovered_assembler_sends_again_is_judged_once(rules, closed_run, later):
    sent = RunBatch([(START + 20, closed_run(agent_run(1, START)))])
    stage = fed(JudgingStage(rules, SETTINGS), sent, Tick(START + 19 + later))
    assert runs_judged(fed(moved(stage, rules), sent, Tick(START + 86400))) == 1


def test_an_assembler_with_another_grace_neither_doubles_nor_loses_a_run(rules, closed_run):
    sent, unsent = closed_run(agent_run(1, START)), closed_run(agent_run(2, START))
    stage = fed(JudgingStage(rules, SETTINGS), RunBatch([(START + 20, sent)]), Tick(START + 21))
    assert runs_judged(fed(stage, RunBatch([(START + 15, sent), (START + 16, unsent)]), Tick(START + 60))) == 2


def test_the_memory_of_runs_empties_again(rules, closed_run):
    def size_after(runs):
        inputs = [(START + 20, closed_run(agent_run(trace, START))) for trace in range(1, runs + 1)]
        stage = fed(JudgingStage(rules, SETTINGS), RunBatch(inputs), Tick(START + 3 * REMEMBER_RUNS))
        assert len(stage.unwritten.events) == len(inputs)
        stage.unwritten.events.clear()
        return len(stage.snapshot()) - len(stage.judge.snapshot())

    assert size_after(50) < size_after(1) + 50


def test_a_backlog_that_falls_due_in_one_second_is_judged_in_slices(rules, closed_run):
    runs = [(START + 20, closed_run(agent_run(trace, START))) for trace in range(1, 3 * RUNS_PER_SLICE + 1)]
    stage = fed(JudgingStage(rules, SETTINGS), RunBatch(runs))
    judged_at_pauses = {runs_judged(stage) for _ in stage.apply(Tick(START + 60))}
    assert judged_at_pauses == {RUNS_PER_SLICE * number for number in range(4)}


def failing_once(method):
    calls = count()

    def replacement(*arguments):
        if next(calls) == 0:
            raise RuntimeError("broken")
        return method(*arguments)

    return replacement


def test_spans_that_break_the_assembler_are_skipped_and_those_behind_them_are_not(rules, spans):
    stage = AssemblyStage(rules, SETTINGS)
    stage.assembler.add = failing_once(stage.assembler.add)
    fed(stage, SpanBatch([Arrival(START + n, spans(agent_run(n, START))) for n in (1, 2)]), Tick(START + 60))
    assert ([int(run.trace_id, 16) for _, run in stage.closed], len(stage.failures)) == ([2], 1)


def test_a_trace_that_can_never_be_closed_does_not_hold_back_later_runs(rules, spans, monkeypatch):
    def divide_all_but_the_first(spans):
        if any(int(span.trace_id, 16) == 1 for span in spans.values()):
            raise RuntimeError("broken")
        return divide(spans)

    monkeypatch.setattr("spanwatch.pipeline.assembly.assembler.divide", divide_all_but_the_first)
    arrivals = [Arrival(START + 3600 * n, spans(agent_run(n, START))) for n in (1, 2)]
    stage = fed(AssemblyStage(rules, SETTINGS), SpanBatch(arrivals), Tick(START + 7260))
    assert ([int(run.trace_id, 16) for _, run in stage.closed], len(stage.failures)) == ([2], 1)


def test_a_run_that_breaks_the_judge_is_skipped_and_those_behind_it_are_not(rules, closed_run):
    stage = JudgingStage(rules, SETTINGS)
    stage.judge.add = failing_once(stage.judge.add)
    fed(stage, RunBatch([(START + 20, closed_run(agent_run(n, START))) for n in (1, 2)]), Tick(START + 60))
    assert (runs_judged(stage), len(stage.failures)) == (1, 1)


def test_the_rest_of_a_run_that_closed_idle_is_not_taken_for_a_repeat(rules, spans):
    first, *rest = spans(agent_run(1, START, calls=3))
    arrivals = [Arrival(START, [first]), Arrival(START + 50, rest)]
    hasty = AssemblyStage(rules, CoreSettings(grace=10, idle_timeout=15))
    closed = fed(hasty, SpanBatch(arrivals), Tick(START + 100)).closed
    assert [run.continued for _, run in closed] == [False, True]
    stage = fed(JudgingStage(rules, SETTINGS), RunBatch(closed), Tick(START + 200))
    [view] = stage.judge.agents()
    assert (runs_judged(stage), sum(each.totals.tool_calls for each in view.task_types)) == (1, 3)


def test_an_alert_that_has_not_gone_out_is_in_the_snapshot(rules, closed_run):
    run = closed_run(wiping_run(1, START, "rogue"))
    stage = fed(JudgingStage(rules, SETTINGS), RunBatch([(START + 20, run)]), Tick(START + 60))
    assert [(event.status, event.alert.rule) for event in moved(stage, rules).unsent] == [("firing", "no-wiping")]


def test_hours_without_ticks_are_not_silence_but_hours_of_ticks_without_runs_are(rules, closed_run):
    runs = [(START + 60 * n + 20, closed_run(agent_run(n, START + 60 * n))) for n in range(1, 200)]
    end = runs[-1][0]
    stage = fed(JudgingStage(rules, SETTINGS), RunBatch(runs), Tick(end + 10))
    assert not fed(moved(stage, rules), Tick(end + 7200), Tick(end + 7260)).unsent
    fed(stage, *(Tick(at) for at in range(end + 20, end + 7200, 10)))
    assert [event.alert.detector for event in stage.unsent] == ["silence"]
