import gzip
import socket

import pytest
from prometheus_client import Gauge
from structlog.testing import capture_logs

from spanwatch.edges.web import server
from spanwatch.errors import UserError
from spanwatch.interfaces import Overloaded
from tests.edges.web.fleet import alert
from tests.support.programs import wait_for


def connect(port):
    return socket.create_connection(port.server.address, timeout=30)


def dropped(port, reason):
    return port.registry.get_sample_value("spanwatch_web_dropped_connections_total", {"reason": reason})


def test_readiness_fails_with_the_reason_while_liveness_holds(port, runtime):
    assert port.get("/readyz").status == 200
    runtime.not_ready = "the disk is full"
    answer = port.get("/readyz")
    assert (answer.status, answer.text, port.get("/healthz").status) == (503, "the disk is full\n", 200)


def test_liveness_fails_when_the_runtime_is_stuck(port, runtime):
    runtime.wedged = "nothing was consumed for 5 minutes"
    assert port.get("/healthz").status == 503


def test_metrics_come_from_the_registry_in_the_form_that_the_scraper_asks_for(port):
    Gauge("spanwatch_example", "An example.", registry=port.registry).set(7)
    assert "spanwatch_example 7.0" in port.get("/metrics").text
    asked = {"Accept": "application/openmetrics-text; version=1.0.0", "Accept-Encoding": "gzip"}
    assert gzip.decompress(port.get("/metrics", asked).data).endswith(b"# EOF\n")


def test_a_port_in_use_names_the_address_and_the_setting(port, serve):
    with pytest.raises(UserError, match=rf"{port.server.address}: Address already in use.*SPANWATCH_WEB_ADDRESS"):
        serve(web_address=str(port.server.address))


@pytest.mark.parametrize("path", ["/", "/api/v1/alerts"])
def test_an_overloaded_runtime_asks_the_caller_to_return(port, runtime, path):
    runtime.failure = Overloaded("partition 3 has no owner", retry_after=2)
    answer = port.get(path, {"Accept": "text/html"})
    assert (answer.status, answer.headers["Retry-After"]) == (503, "2")
    assert "partition 3 has no owner" in answer.text


def test_a_failure_is_a_500_that_keeps_its_cause_to_the_log(port, runtime):
    runtime.failure = RuntimeError("internal detail")
    with capture_logs() as logs:
        answer = port.get("/api/v1/agents")
    assert (answer.status, [entry["event"] for entry in logs]) == (500, ["web request failed"])
    assert "internal detail" not in answer.text


def test_spans_sent_to_the_web_port_are_pointed_to_the_right_one(port):
    answer = port.post("/v1/traces", b"")
    assert answer.status == 404
    assert "OTLP port" in answer.json["error"]


def test_a_wrong_method_names_the_right_one(port):
    answer = port.get("/api/v1/baseline/reset")
    assert (answer.status, answer.headers["Allow"]) == (405, "POST")


@pytest.mark.parametrize("sent", [b"", b"GET / HTTP/1.1\r\nHost: loc"])
def test_a_client_that_never_finishes_its_headers_is_cut_off(serve, sent):
    with connect(serve(web_timeout=0.2)) as client:
        client.sendall(sent)
        assert client.recv(1) == b""


def test_a_body_that_never_arrives_gets_408(serve):
    with connect(serve(web_timeout=0.3)) as client:
        client.sendall(
            b"POST /api/v1/outcomes HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
            b"Content-Length: 50\r\n\r\n{"
        )
        assert client.recv(100).startswith(b"HTTP/1.1 408")


def test_a_client_that_does_not_read_is_cut_off_and_counted(serve, runtime):
    runtime.history = [alert(summary="x" * 20_000_000)]
    port = serve(web_timeout=0.5)
    with connect(port) as client:
        client.sendall(b"GET /api/v1/alerts HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert wait_for(lambda: dropped(port, "slow"), "the cut") == 1


def test_idle_connections_make_room_for_a_probe(port, monkeypatch):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 2)
    with connect(port) as oldest, connect(port) as newer:
        for client in (oldest, newer):
            client.sendall(b"HEAD /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
            client.recv(4096)
        assert port.get("/healthz").status == 200
        assert oldest.recv(1) == b""
    assert dropped(port, "too_many") == 1
