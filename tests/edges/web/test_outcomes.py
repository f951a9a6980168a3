import pytest

from spanwatch.interfaces import Overloaded
from spanwatch.pipeline.extract.reduced_span import outcome_span
from spanwatch_detectors.facts import LateOutcome, Outcome, OutcomeSource
from tests.edges.web.fleet import NOW, SUPPORT, TRACE, task_type

PATH = "/api/v1/outcomes"
FAILED = {"source": "state_check", "success": False}
REFUND = {"agent": "support", "task_type": "refund"}


def test_a_trace_id_sends_the_outcome_after_its_run(port, runtime):
    answer = port.post(PATH, {"trace_id": TRACE.upper()} | FAILED)
    assert (answer.status, answer.json) == (202, {"matched_by": "trace_id"})
    assert runtime.submitted == [outcome_span(TRACE, Outcome(OutcomeSource.STATE_CHECK, False), NOW)]


def test_an_agent_and_task_type_send_it_straight_to_the_judge(port, runtime):
    port.post(PATH, REFUND | {"source": "human", "name": "tone", "score": 0.5, "at": "2026-03-01T07:00:00Z"})
    outcome = Outcome(OutcomeSource.HUMAN, name="tone", score=0.5)
    assert runtime.told == [LateOutcome(agent=SUPPORT, task_type="refund", at=NOW - 3600, outcome=outcome)]


def test_an_outcome_from_the_future_is_dated_now(port, runtime):
    port.post(PATH, REFUND | FAILED | {"at": "2030-01-01T00:00:00Z"})
    assert runtime.told[0].at == NOW


def test_a_task_type_is_refused_until_it_has_had_a_run(port, runtime):
    body = REFUND | FAILED | {"task_type": "refunds"}
    assert port.post(PATH, body).json["error"] == "unknown task type 'refunds'; did you mean 'refund'?"
    runtime.views[0].task_types.append(task_type("refunds"))
    port.now += 1
    assert port.post(PATH, body).status == 202


def test_the_first_run_of_an_agent_is_found_by_its_trace(port):
    assert port.post(PATH, REFUND | FAILED | {"agent": "new", "trace_id": TRACE}).json == {"matched_by": "trace_id"}


def test_an_outcome_that_was_not_stored_is_not_acknowledged(port, runtime):
    runtime.failure = Overloaded("the disk is full")
    assert port.post(PATH, {"trace_id": TRACE} | FAILED).status == 503


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (FAILED, "name the run by 'trace_id'"),
        (FAILED | {"agent": "support"}, "both 'agent' and 'task_type'"),
        (FAILED | {"trace_id": "abc"}, "trace_id: a trace id is 32 hexadecimal digits"),
        (REFUND | {"success": True}, "source: Field required"),
        (REFUND | {"success": True, "source": "guess"}, "'model_judge'"),
        (REFUND | {"source": "human"}, "give 'success'"),
        (REFUND | {"source": "human", "score": 1}, "needs a 'name'"),
        (REFUND | {"source": "human", "name": "tone", "score": float("inf")}, "score: "),
        (REFUND | FAILED | {"sucess": True}, "unknown field 'sucess'; did you mean 'success'?"),
    ],
)
def test_a_bad_outcome_names_the_field(port, runtime, body, message):
    answer = port.post(PATH, body)
    assert (answer.status, runtime.told, runtime.submitted) == (400, [], [])
    assert message in answer.json["error"]


@pytest.mark.parametrize(
    ("body", "status"),
    [(b"{", 400), (b"[]", 400), (b"\xff", 400), (b"[" * 9000, 400), (b" " * 70_000, 413)],
    ids=["cut", "list", "binary", "deep", "large"],
)
def test_a_body_that_is_no_small_json_object_is_refused(port, body, status):
    assert port.post(PATH, body, {"Content-Type": "application/json"}).status == status
