import pytest

from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.pipeline.otlp.decode import decode
from spanwatch.rules.loader import load_rules
from spanwatch.runtime.replay.whole_runs import whole_runs
from spanwatch.tools.drill.injections import FAULTS
from spanwatch.tools.drill.plan import Plan
from spanwatch.tools.drill.simulated import simulated_pool
from spanwatch.tools.drill.spans import export_request

RULES = load_rules()
PLAN = Plan(simulated_pool(), 10, RULES.summaries, ends_at=1.8e9)


def essentials(run):
    calls = [(call.tool, call.error, call.effect, round(call.seconds, 3)) for call in run.calls]
    models = [(use.requested, use.resolved) for use in run.models]
    endings = [(call.finish, call.cached_tokens, round(call.seconds, 3)) for call in run.model_calls]
    shapes = [(call.empty, call.result_fields) for call in run.calls if not call.error]
    said = bool(run.answer.admissions), run.answer.flaw
    return run.agent, run.task_type, calls, shapes, models, endings, run.tokens, run.failed, said


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_sent_spans_read_back_as_the_same_runs_marked_as_a_drill(fault):
    runs = PLAN.faulty(fault)
    batch = decode(export_request(runs, "d-1"), "traces", "protobuf")
    read = list(whole_runs([batch], SpanReader(RULES), RULES))
    assert list(map(essentials, read)) == list(map(essentials, runs))
    assert {run.drill for run in read} == {"d-1"}
