import sys
from base64 import b64encode

import pytest

from spanwatch.edges.web.access import Access
from spanwatch.edges.web.settings import WebSettings
from spanwatch.errors import UserError

RESET = "/api/v1/baseline/reset", {"agent": "support"}
FORWARDED = {"X-Forwarded-For": "192.0.2.7"}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def basic(token):
    return {"Authorization": "Basic " + b64encode(f"anyone:{token}".encode()).decode()}


@pytest.mark.parametrize("path", ["/", "/alerts/a1", "/runbook", "/metrics", "/api/v1/alerts", "/api/v1/state"])
def test_a_read_token_closes_everything_that_tells_about_agents(serve, path):
    answer = serve(web_read_token="look").get(path)
    assert answer.status == 401
    assert answer.headers["WWW-Authenticate"].startswith("Basic")


def test_probes_stay_open(serve):
    port = serve(web_read_token="look")
    assert [port.get(path).status for path in ("/healthz", "/readyz")] == [200, 200]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (bearer("look"), 200),
        (basic("look"), 200),
        (bearer("touch"), 200),
        (bearer("loo"), 401),
        (bearer("lö"), 401),
        (basic(""), 401),
        ({"Authorization": "Basic ?not base64"}, 401),
    ],
)
def test_either_token_reads_and_nothing_else_does(serve, headers, status):
    assert serve(web_read_token="look", web_token="touch").get("/api/v1/alerts", headers).status == status


def test_a_local_caller_changes_without_a_token(serve):
    assert serve(web_token="touch").post(*RESET).status == 202


def test_a_local_caller_who_may_not_read_may_not_change(serve):
    port = serve(web_read_token="look")
    assert [port.post(*RESET).status, port.post(*RESET, bearer("look")).status] == [401, 202]


@pytest.mark.parametrize(
    "headers",
    [FORWARDED, {"Forwarded": "for=192.0.2.7"}, {"X-Real-IP": "127.0.0.1"}, {"Via": "1.1 p"}, {"Host": "a.example"}],
)
def test_a_forwarded_request_is_not_local(port, runtime, headers):
    answer = port.post(*RESET, headers)
    assert (answer.status, runtime.told) == (403, [])
    assert "SPANWATCH_WEB_TOKEN" in answer.json["error"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux answers on all of 127/8")
def test_a_caller_from_another_address_is_not_local(port):
    assert port.call("POST", *RESET, source="127.0.0.6").status == 403


@pytest.mark.parametrize(
    ("headers", "status"), [(bearer("touch"), 202), ({}, 401), (bearer("look"), 401), (basic("touch"), 401)]
)
def test_a_remote_change_needs_the_change_token_as_a_bearer(serve, headers, status):
    assert serve(web_read_token="look", web_token="touch").post(*RESET, FORWARDED | headers).status == status


@pytest.mark.parametrize(
    "headers", [{"Origin": "https://a.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}]
)
def test_a_web_page_changes_nothing(port, runtime, headers):
    assert (port.post(*RESET, headers).status, runtime.told) == (403, [])


def test_what_a_form_can_send_is_refused_even_without_an_origin(port):
    assert port.post(RESET[0], '{"agent": "support"}', {"Content-Type": "text/plain"}).status == 415


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("rebound.example:9464", 403),
        ("localhost.rebound.example", 403),
        ("localhost:9464", 200),
        ("[::1]:9464", 200),
        ("Watch.example:443", 200),
    ],
)
def test_a_loopback_port_is_read_only_under_names_that_it_knows(serve, host, status):
    assert serve(web_allowed_hosts="watch.example").get("/api/v1/alerts", {"Host": host}).status == status


def test_a_scraper_may_use_any_name(port):
    assert port.get("/metrics", {"Host": "host.docker.internal:9464"}).status == 200


def test_a_token_file_may_end_in_a_line_break(serve, tmp_path):
    (tmp_path / "token").write_text("look\n")
    assert serve(web_read_token_file=tmp_path / "token").get("/api/v1/alerts", bearer("look")).status == 200


@pytest.mark.parametrize(("content", "cause"), [("\n", "not empty"), (None, "No such file")])
def test_an_unusable_token_file_stops_the_start(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "token").write_text(content)
    with pytest.raises(UserError, match=f"SPANWATCH_WEB_READ_TOKEN_FILE.*{cause}"):
        Access(WebSettings(web_read_token_file=tmp_path / "token"))
