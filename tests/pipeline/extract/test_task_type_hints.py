from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.pipeline.extract.task_type_hints import SAMPLE
from spanwatch.pipeline.otlp.model import Batch
from tests.pipeline.extract.spans import NO_RULES, agent, span


def read(spans, on_advice=None):
    reader = SpanReader(NO_RULES, on_advice=on_advice)
    reader.read(Batch(list(spans)))
    return reader


def attributes(index):
    return {"app.intent": ("refund", "track", "cancel")[index % 3], "request.id": f"r{index}", "region": "eu"}


def test_one_type_for_everything_is_said_with_the_attributes_that_would_serve():
    (advice,) = read(agent(attributes=attributes(index)) for index in range(30)).advice()
    assert "every run has the task type 'support'" in advice
    assert advice.endswith("mapping.task_type: app.intent (3 values).")


def test_an_id_in_the_name_is_said():
    (advice,) = read(agent(name=f"ticket {index}", attributes=attributes(index)) for index in range(30)).advice()
    assert "leaked" in advice
    assert "app.intent" in advice


def test_labelled_runs_and_services_without_an_agent_get_no_advice():
    assert read([agent(attributes={"task.type": "refund"}), span("GET /", service="web")] * 30).advice() == []


def test_a_live_reader_advises_once():
    said = []
    read([agent()] * 3 * SAMPLE, said.append)
    assert len(said) == 1
