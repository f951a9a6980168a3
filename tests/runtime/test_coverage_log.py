import pytest
from structlog.testing import capture_logs

from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.pipeline.extract.unread import Arrivals, UnreadSpans
from spanwatch.pipeline.otlp.model import Batch
from spanwatch.runtime.coverage_log import CoverageLog
from tests.pipeline.extract.spans import NO_RULES, chat, span
from tests.support.judging import World, changed

URL = "http://127.0.0.1:9318"


def lines(log, *times):
    with capture_logs() as written:
        for now in times:
            list(log.poll(now))
    return written


def watching(*spans):
    reader = SpanReader(NO_RULES)
    reader.read(Batch(list(spans)))
    return reader, CoverageLog(reader.unread, list, URL)


def test_spans_that_form_no_run_are_told_once_with_their_library_and_the_address():
    reader, log = watching(span("flow", attributes={"acme.llmModel": "large"}, scope="acme.tracing"))
    (line,) = lines(log, 0, 3, 6, 100)
    assert (line["service"], line["library"], line["otlp_address"]) == ("shop", "acme.tracing", URL)
    assert "1 span from the library acme.tracing" in reader.unread.notices()[0]


def test_a_first_model_call_that_is_still_running_is_waited_for():
    reader, log = watching(span("prompt", "root", scope="acme"))
    assert not lines(log, 0, 30)
    reader.read(Batch([chat()]))
    assert not lines(log, 100) and not reader.unread.notices()


def test_a_web_services_spans_are_not_taken_for_an_agents():
    attributes = {"user_agent.original": "curl", "http.user_agent": "curl", "email.domain": "x", "auth.token": "t"}
    reader, log = watching(span("a", name="GET /tools/agent", attributes=attributes, scope="werkzeug.toolkit"))
    assert not lines(log, 0, 100) and not reader.unread.notices()


def test_a_service_that_only_embeds_is_not_told_to_map_its_spans():
    reader, _ = watching(span("a", attributes={"gen_ai.operation.name": "embeddings"}, scope="openai"))
    assert not reader.unread.notices()


def test_a_rule_that_goes_blind_is_told_once_and_so_is_its_cure():
    world = World().play(3)
    log = CoverageLog(UnreadSpans(), lambda: [world.judge], URL)
    lines(log, 0)
    world.play(20, changed(answer=None))
    (line,) = lines(log, 3)
    assert line["missing"] == "answer" and "answer_drift" in line["rules"] and line["cure"]
    world.play(1, changed(answer=None))
    assert not lines(log, 6)
    world.play(1)
    assert [line["input"] for line in lines(log, 9)] == ["answer"]


@pytest.mark.parametrize(("host", "shown"), [("0.0.0.0", "watch.example"), ("::1", "[::1]"), ("10.0.0.7", "10.0.0.7")])
def test_the_address_is_one_that_a_sender_can_use(host, shown):
    assert Arrivals("https", host, 9318, 0, []).otlp_url("watch.example") == f"https://{shown}:9318"
