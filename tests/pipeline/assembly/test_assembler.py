import msgspec
import pytest

from spanwatch.errors import UserError
from spanwatch.pipeline.assembly.assembler import Limits
from spanwatch_detectors.facts import AgentKey
from tests.pipeline.extract.spans import GRACE, IDLE, Stream, agent, chat, rules, run_of, span, tool


def test_a_run_closes_a_grace_period_after_its_root_and_takes_stragglers():
    stream = Stream().send(tool("first"))
    assert stream.wait(300) == []
    assert stream.send(agent()).wait(GRACE - 1) == []
    (run,) = stream.send(tool("second", 2)).wait(1)
    assert ([call.tool for call in run.calls], run.complete) == (["first", "second"], True)
    assert stream.assembler.open_traces == 0


def test_a_run_without_a_root_closes_incomplete_once_it_has_been_idle():
    stream = Stream().send(tool("first"))
    assert stream.wait(IDLE - 1) == []
    assert stream.send(chat()).wait(IDLE - 1) == []
    (run,) = stream.wait(1)
    assert (run.complete, len(run.calls), run.llm_calls) == (False, 1, 1)


def test_what_follows_an_idle_close_continues_the_run_and_is_not_a_second_one():
    stream = Stream().send(first := tool("first"))
    assert len(stream.wait(IDLE)) == 1
    rest = [first, tool("second", 2), chat(says="Done."), agent()]
    (run,) = stream.send(*rest).wait()
    assert (run.continued, run.complete, run.answer.excerpt) == (True, False, "Done.")
    assert [call.tool for call in run.calls] == ["second"]
    assert stream.send(*rest).wait(IDLE) == []
    assert [stream.counters[name] for name in ("runs", "runs_continued", "spans_late")] == [1, 1, 0]


def test_a_root_that_comes_after_the_idle_close_does_not_repeat_its_childrens_tokens():
    stream = Stream().send(chat())
    runs = stream.wait(IDLE) + stream.send(agent(attributes={"gen_ai.usage.input_tokens": 100})).wait()
    assert [run.input_tokens for run in runs] == [100, None]


def test_a_workflow_whose_first_agent_closed_alone_is_not_a_second_run():
    stream = Stream().send(agent("a", "flow", 0, 5, name="plan"))
    runs = stream.wait() + stream.send(tool("act", 60, parent="flow"), agent("flow", name="pipeline")).wait()
    assert [(run.continued, len(run.calls)) for run in runs] == [(False, 0), (True, 1)]


def test_a_span_dated_next_year_closes_no_other_run():
    stream = Stream().send(tool("first"), agent(trace="cd" * 16, start=4e9, end=4e9))
    assert [run.trace_id for run in stream.wait()] == ["cd" * 16]


@pytest.mark.parametrize("again", [slice(0, 1), slice(1, 2), slice(0, 2)], ids=["child", "root", "both"])
def test_spans_sent_again_after_the_run_closed_count_for_nothing(again):
    spans = [tool("first"), agent()]
    stream = Stream().send(*spans)
    stream.wait()
    assert stream.send(*spans[again]).wait(IDLE) == []
    assert stream.counters["spans_duplicate"] == len(spans[again])


def test_a_straggler_that_misses_the_grace_period_is_counted_and_makes_no_run():
    stream = Stream().send(agent())
    stream.wait()
    assert stream.send(tool("late"), tool("deeper", parent="unseen")).wait(IDLE) == []
    assert stream.counters["spans_late"] == 2


@pytest.mark.parametrize("parent", ["", "unseen"])
def test_a_trace_without_an_agent_is_dropped_after_the_grace_period(parent):
    stream = Stream().send(span("query", "http"), span("http", parent))
    assert stream.wait() == []
    assert (stream.assembler.open_traces, stream.counters["traces_without_agent"]) == (0, 1)


@pytest.mark.parametrize("flagged", [True, False])
def test_an_agent_whose_parent_is_elsewhere_closes_as_soon_as_a_root_would(flagged):
    run = run_of(tool("first"), agent(parent="elsewhere", remote_parent=flagged))
    assert (run.complete, run.span_id) == (True, "root")


def test_a_run_takes_labels_but_not_its_duration_from_the_http_span_above():
    run = run_of(agent(parent="http", start=5, end=8), span("http", "", 0, 60, {"task.type": "refund"}, kind=2))
    assert (run.task_type, run.seconds) == ("refund", 3)


def test_a_finished_loop_whose_outer_span_never_comes_is_complete_once_idle():
    (run,) = Stream().send(chat(says="Done.", parent="handle"), span("handle", "unseen", 0, 60)).wait(IDLE)
    assert (run.complete, run.task_type) == (True, "handle")


def own_loop(trace):
    return chat(says="Done.", parent="handle", trace=trace), span("handle", "outer", 0, 60, trace=trace)


def test_a_loop_whose_outer_span_was_awaited_in_vain_closes_promptly_from_then_on():
    stream, restarted = Stream().send(*own_loop("01")), Stream()
    assert (stream.wait(), len(stream.wait(IDLE))) == ([], 1)
    restarted.assembler.restore(stream.assembler.snapshot())
    assert restarted.send(*own_loop("02")).wait(GRACE - 1) == []
    assert [(run.trace_id, run.task_type, run.complete) for run in restarted.wait(1)] == [("02", "handle", True)]


def test_a_loop_waits_for_its_outer_span_again_once_that_has_come_with_more_work():
    stream = Stream().send(*own_loop("01"))
    stream.wait(IDLE)
    runs = stream.send(*own_loop("02")).wait()
    runs += stream.send(tool("more", 70, parent="outer", trace="02"), span("outer", "", 0, 99, trace="02")).wait()
    assert [(run.continued, len(run.calls)) for run in runs] == [(False, 0), (True, 1)]
    assert stream.send(*own_loop("03")).wait() == []


def test_incomplete_runs_of_two_services_beneath_one_span_have_different_ids():
    calls = [chat(parent="shared", service=service) for service in ("shop", "billing")]
    assert len({run.span_id for run in Stream().send(*calls, span("shared", "unseen")).wait(IDLE)}) == 2


def test_rules_can_part_several_loops_beneath_one_request():
    loops = [span(id, "batch", name="handle") for id in "ab"] + [chat(says="Done.", parent=id) for id in "ab"]
    stream = Stream(rules("mapping: {spans: [{role: agent, match: handle}]}")).send(*loops, span("batch"))
    assert [(run.task_type, run.llm_calls) for run in stream.wait()] == [("handle", 1)] * 2


def test_runs_beneath_one_long_lived_span_close_one_by_one():
    stream = Stream().send(tool("a", 1, parent="one"), agent("one", "worker", 0, 5), tool("b", 11, parent="two"))
    (first,) = stream.wait()
    (second,) = stream.send(agent("two", "worker", 10, 15)).wait()
    assert [[call.tool for call in run.calls] for run in (first, second)] == [["a"], ["b"]]
    assert stream.send(span("worker", "", 0, 99)).wait(IDLE) == []


def test_an_agent_that_a_closed_run_started_later_is_a_run_of_its_own():
    stream = Stream().send(tool("enqueue", id="enqueue"), agent())
    stream.wait()
    (run,) = stream.send(tool("work", 201, parent="job"), agent("job", "enqueue", 200, 210)).wait()
    assert [call.tool for call in run.calls] == ["work"]


def test_an_agent_in_another_service_is_a_run_of_its_own():
    callee = {"resource": {"service.name": "billing", "service.version": "7"}}
    runs = (
        Stream()
        .send(
            tool("charge", 3, parent="callee", **callee),
            agent("callee", "served", 2, 5, remote_parent=False, **callee),
            span("served", "ask", 2, 5, kind=2, **callee),
            tool("ask_billing", 1, id="ask", end=6),
            agent(),
        )
        .wait()
    )
    assert {(run.agent.name, run.version, run.calls[0].tool, len(run.calls)) for run in runs} == {
        ("shop", None, "ask_billing", 1),
        ("billing", "7", "charge", 1),
    }


def test_an_agent_mistaken_once_for_a_whole_run_waits_for_its_workflow_from_then_on():
    stream = Stream()

    def slow_workflow(trace):
        runs = stream.send(chat(1, parent="a", trace=trace), agent("a", "flow", 0, 5, name="plan", trace=trace)).wait(
            60
        )
        return runs + stream.send(agent("flow", name="pipeline", trace=trace)).wait()

    assert [run.task_type for run in slow_workflow("01")] == ["plan"]
    assert [(run.task_type, run.llm_calls) for run in slow_workflow("02")] == [("pipeline", 1)]


def test_calls_whose_parent_was_filtered_out_still_belong_to_the_run():
    assert len(run_of(tool("first", parent="filtered"), agent()).calls) == 1


def test_a_model_call_beside_the_agent_is_counted_and_is_no_run():
    stream = Stream().send(chat(0, "spam: no", parent="http"), agent(parent="http", start=5), span("http", "", 0, 101))
    assert [run.llm_calls for run in stream.wait()] == [0]
    assert stream.counters["spans_outside_runs"] > 0


def test_spans_that_are_each_others_parents_do_not_hang():
    stream = Stream().send(tool("a", id="a", parent="b"), tool("b", id="b", parent="a"), agent("c", "c"))
    assert (stream.wait(IDLE), stream.assembler.open_traces) == ([], 0)


def test_a_very_deep_trace_is_one_run():
    chain = [span(f"s{depth}", f"s{depth - 1}" if depth else "root") for depth in range(3000)]
    assert len(run_of(tool("deep", parent="s2999"), *chain, agent()).calls) == 1


@pytest.mark.parametrize("limits", [Limits(open_traces=10), Limits(open_spans=10)])
def test_a_noisy_agent_makes_room_from_its_own_runs(limits):
    stream = Stream(limits=limits).send(tool("first", service="quiet"))
    for index in range(50):
        stream.send(tool("noise", service="noisy", trace=str(index)))
    assert {run.agent for run in stream.wait(0)} == {AgentKey("noisy")}
    assert (stream.counters["traces_closed_early"], stream.assembler.open_traces) == (41, 10)


def test_a_noisy_agent_cannot_make_anothers_closed_runs_be_forgotten():
    stream = Stream(limits=Limits(closed_traces=10)).send(agent(service="quiet"))
    stream.wait()
    stream.send(*(agent(service="noisy", trace=str(index)) for index in range(50))).wait()
    assert stream.send(agent(service="quiet")).wait() == []
    assert stream.counters["traces_forgotten_early"] == 41


def test_nothing_is_kept_once_the_outcome_window_has_passed():
    stream = Stream().send(chat(attributes={"gen_ai.response.id": "r1"}), agent())
    stream.wait()
    stream.wait(3601)
    saved = msgspec.msgpack.decode(stream.assembler.snapshot())
    assert not any(saved[part] for part in saved.keys() - {"format", "counters"})


@pytest.mark.parametrize(
    ("data", "problem"), [(msgspec.msgpack.encode({"format": 99}), "newer spanwatch"), (b"\x85junk", "damaged")]
)
def test_a_snapshot_that_cannot_be_read_is_refused(data, problem):
    with pytest.raises(UserError, match=problem):
        Stream().assembler.restore(data)


def repeats_announced(stream, results, **fields):
    news = [stream.send(tool("check", at, {"id": 1}, result, **fields)).wait(1) for at, result in enumerate(results)]
    return [(item.tool, item.repeats) for items in news for item in items]


def test_an_open_run_that_repeats_a_call_is_announced_at_every_fifth_repeat():
    assert repeats_announced(Stream(), ["same"] * 12) == [("check", 5), ("check", 10)]


def test_it_is_also_announced_at_a_rules_own_limit():
    stream = Stream(rules("rules: [{name: loop, detector: tool_loop, max_repeats: 7}]"))
    assert repeats_announced(stream, ["same"] * 8) == [("check", 5), ("check", 7)]


def test_polling_is_not_announced():
    assert repeats_announced(Stream(), [f"{percent}% done" for percent in range(12)]) == []


def test_a_call_that_two_libraries_record_is_announced_once():
    stream, news = Stream(), []
    for at in range(6):
        outer = tool("check", at, {}, "same", id=f"outer{at}", scope="framework")
        news += stream.send(tool("check", at, {}, "same", parent=outer.span_id, scope="client"), outer).wait(1)
    assert [item.repeats for item in news] == [5]


def test_the_same_call_in_several_finished_runs_of_a_trace_is_no_loop():
    stream = Stream()
    for index in range(6):
        stream.send(
            tool("config", index, {}, "same", parent=f"r{index}"), agent(f"r{index}", "batch", index, index + 1)
        )
    assert stream.wait(1) == []
