import pytest

from spanwatch.pipeline.extract.outcomes import langfuse_scores
from spanwatch.pipeline.extract.reduced_span import outcome_span
from spanwatch_detectors.facts import Outcome, OutcomeSource
from tests.pipeline.extract.spans import IDLE, TRACE, Stream, agent, chat, evaluation, run_of, span

HELPFUL = Outcome(OutcomeSource.MODEL_JUDGE, name="helpfulness", score=0.5)
RESPONSE = {"gen_ai.response.id": "r1"}


def closed_run(*spans):
    stream = Stream().send(*spans, agent(attributes={"task.type": "refund"}))
    stream.wait()
    return stream


def test_attributes_give_a_verdict_and_scores():
    attributes = {"task.outcome": "failure", "task.outcome.source": "human", "task.outcome.severity": "major"}
    run = run_of(agent(attributes=attributes | {"task.score.tone": 4}))
    assert sorted(run.outcomes, key=lambda outcome: outcome.name or "") == [
        Outcome(OutcomeSource.HUMAN, False, severity="major"),
        Outcome(OutcomeSource.HUMAN, name="tone", score=4),
    ]


def test_an_outcome_copied_to_every_span_counts_once():
    verdict = {"task.outcome": True}
    assert run_of(chat(attributes=verdict), agent(attributes=verdict)).outcomes == (Outcome(success=True),)


def test_an_evaluation_that_comes_before_the_spans_waits_for_them():
    stream = Stream().send(evaluation())
    assert stream.wait(60) == []
    assert stream.send(agent()).wait()[0].outcomes == (HELPFUL,)


def test_a_late_evaluation_finds_its_run_and_counts_once():
    stream = closed_run()
    (late,) = stream.send(evaluation(), evaluation()).send(evaluation()).wait(0)
    assert (late.outcome, late.task_type, late.span_id) == (HELPFUL, "refund", "root")


def test_an_evaluation_that_the_run_already_had_is_not_late():
    assert closed_run(evaluation()).send(evaluation()).wait(IDLE) == []


def test_an_evaluation_finds_its_run_by_response_id_before_and_after_it_closes():
    by_response = evaluation(trace="", span_id="", attributes=RESPONSE)
    assert run_of(by_response, chat(attributes=RESPONSE), agent()).outcomes == (HELPFUL,)
    (late,) = closed_run(chat(attributes=RESPONSE)).send(by_response).wait(0)
    assert late.trace_id == TRACE


def test_an_evaluation_made_in_a_trace_of_its_own_finds_its_run_by_response_id():
    (late,) = closed_run(chat(attributes=RESPONSE)).send(evaluation(trace="cd" * 16, attributes=RESPONSE)).wait()
    assert late.trace_id == TRACE


def test_an_evaluation_goes_to_the_run_of_its_span():
    runs = Stream().send(agent("one", "batch"), agent("two", "batch"), evaluation(span_id="one")).wait()
    assert {run.span_id: run.outcomes for run in runs} == {"one": (HELPFUL,), "two": ()}


def test_an_outcome_on_a_checker_span_after_the_run_closed_is_late():
    check = span("check", "root", 200, attributes={"task.outcome": "success"})
    assert [late.outcome for late in closed_run().send(check).wait()] == [Outcome(success=True)]


def test_an_outcome_after_the_window_is_counted_as_unmatched():
    stream = closed_run()
    stream.wait(3601)
    stream.assembler.add([outcome_span(TRACE, HELPFUL, 0)], stream.now)
    assert (stream.wait(IDLE), stream.counters["outcomes_unmatched"]) == ([], 1)


def test_an_evaluator_that_failed_gives_no_score():
    assert run_of(evaluation(attributes={"error.type": "timeout"}), agent()).outcomes == ()


def test_only_an_evaluation_named_for_success_is_a_verdict():
    run = run_of(evaluation("task_success", 0), evaluation("toxicity", 0), agent())
    assert {outcome.name: outcome.success for outcome in run.outcomes} == {"task_success": False, "toxicity": None}


def test_openinference_evaluations_name_their_source():
    fields = {"name": "correctness", "label": "correct", "annotator_kind": "HUMAN"}
    attributes = {f"evaluations.0.evaluation.{key}": value for key, value in fields.items()}
    run = run_of(span("root", attributes=attributes | {"openinference.span.kind": "AGENT"}))
    assert run.outcomes == (Outcome(OutcomeSource.HUMAN, name="correctness", score=1),)


SCORE = {"traceId": TRACE.upper(), "name": "helpfulness", "value": 0.5}


@pytest.mark.parametrize("body", [SCORE, [SCORE], {"batch": [{"type": "score-create", "body": SCORE}, {"type": "x"}]}])
def test_langfuse_scores_come_singly_in_lists_and_in_batches(body):
    assert langfuse_scores(body, 5) == [outcome_span(TRACE, HELPFUL, 5)]


def test_a_langfuse_score_without_a_value_is_refused():
    with pytest.raises(ValueError, match="'name' and 'value'"):
        langfuse_scores({"name": "x"}, 5)


def test_outcomes_past_a_runs_limit_are_counted():
    stream = Stream().send(agent(), *(evaluation(f"check{index}") for index in range(70)))
    (run,) = stream.wait()
    assert (len(run.outcomes), stream.counters["outcomes_overflow"]) == (64, 6)
