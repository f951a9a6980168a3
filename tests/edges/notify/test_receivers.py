import pytest

from spanwatch.edges.notify.links import Links, LinkSettings
from spanwatch.edges.notify.receivers import load_receivers
from spanwatch.edges.notify.settings import NotifySettings
from spanwatch.errors import UserError
from spanwatch.settings import HostPort, load_settings
from tests.edges.notify.alerts import alert
from tests.edges.notify.stand_ins import ROUTING_KEY

FILE = """\
version: 1
receivers:
  - name: payments
    match: {team: payments, environment: [prod*, live]}
    pagerduty: {routing_key: {file: key}, url: "http://127.0.0.1:1/"}
  - name: urgent
    min_severity: critical
    slack: {url: {env: URGENT}}
  - name: audit
    webhook: {url: {env: URGENT}, secret: {file: key}}
  - name: central
    match: {team: search}
    alertmanager: {urls: "http://127.0.0.1:1", token: {file: key}, resend_interval: 30s}
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(text=None, **variables):
        (tmp_path / "key").write_text(ROUTING_KEY + "\n")
        monkeypatch.setenv("URGENT", "http://127.0.0.1:1/s3cr3t")
        if text is not None:
            (tmp_path / "receivers.yaml").write_text(text)
            variables["receivers"] = tmp_path / "receivers.yaml"
        for name, value in variables.items():
            monkeypatch.setenv(f"SPANWATCH_{name.upper()}", str(value))
        return load_receivers(load_settings(NotifySettings), Links())

    return load


@pytest.mark.parametrize(
    ("severity", "labels", "chosen"),
    [
        ("warning", {"team": "payments", "environment": "production"}, ["payments", "audit"]),
        ("info", {"team": "payments", "environment": "production"}, ["audit"]),
        ("critical", {"team": "payments"}, ["urgent", "audit"]),
        ("info", {"team": "search"}, ["audit", "central"]),
    ],
)
def test_receivers_are_chosen_by_severity_and_labels(load, severity, labels, chosen):
    assert [each.name for each in load(FILE) if each.wants(alert(severity=severity, labels=labels))] == chosen


def test_receivers_do_not_show_their_secrets(load):
    shown = repr(load(FILE, alertmanager_urls="http://me:s3cr3t@127.0.0.1:1")) + repr(NotifySettings())
    assert "s3cr3t" not in shown
    assert ROUTING_KEY not in shown


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ("slack: {url: 'http://127.0.0.1:1/s3cr3t'}", r":4: url: a secret is written as \{env: NAME\}"),
        ("slack: {url: {env: s3cr3t}}", ":4: url: the environment variable that it names is not set"),
        ("slack: {url: {file: s3cr3t}}", ":4: url: cannot read the file: No such file"),
        ("slack: {url: {file: key}}", ":4: url: expected a URL"),
        ("slak: {url: {env: URGENT}}", ":4: unknown key 'slak'; did you mean 'slack'"),
        ("min_severity: info", ":3: receivers: a receiver needs exactly one of"),
        ("alertmanager: {urls: 'me:s3cr3t@host'}", ":4: urls: expected a URL"),
    ],
)
def test_a_bad_file_names_the_line_and_no_secret(load, entry, complaint):
    with pytest.raises(UserError, match=complaint) as caught:
        load(f"version: 1\nreceivers:\n  - name: one\n    {entry}\n")
    assert "s3cr3t" not in str(caught.value)


def test_a_name_belongs_to_one_receiver(load):
    with pytest.raises(UserError, match=":3: the name 'slack' is taken"):
        load(FILE.replace("name: payments", "name: slack"), slack_webhook_url="http://127.0.0.1:1/")


@pytest.mark.parametrize(
    ("variables", "complaint"),
    [
        ({"slack_webhook_url": "hooks.example.com/s3cr3t"}, "SPANWATCH_SLACK_WEBHOOK_URL: expected a URL"),
        ({"slack_webhook_url": "http://s3cr3t", "slack_webhook_url_file": "x"}, "not both"),
        ({"pagerduty_routing_key": "s3cr3t"}, "has 32 characters, not 6"),
        ({"alertmanager_urls": "http://127.0.0.1:1,me:s3cr3t@host:9093"}, "URLS, item 2: expected a URL"),
        ({"alertmanager_urls": "http://127.0.0.1:1", "alertmanager_password": "s3cr3t"}, "USERNAME with"),
        ({"webhook_url": "http://127.0.0.1:1", "webhook_secret": "whsec_s3cr3t!"}, "expected base64"),
        ({"trace_url_template": "https://t.example.com/"}, r"TEMPLATE: needs \{trace_id\}"),
    ],
)
def test_a_bad_setting_is_named_and_not_repeated(load, variables, complaint):
    with pytest.raises(UserError, match=complaint) as caught:
        load(**variables)
    assert "s3cr3t" not in str(caught.value)


@pytest.mark.parametrize(
    ("template", "link"),
    [
        ("https://j.example.com/trace/{trace_id}", "https://j.example.com/trace/ab12"),
        ('https://g.example.com/?q={"query":"{trace_id}"}', "https://g.example.com/?q=%7B%22query%22:%22ab12%22%7D"),
        ("https://g.example.com/?q=%22%7Btrace_id%7D%22", "https://g.example.com/?q=%22ab12%22"),
    ],
)
def test_a_trace_link_follows_the_template(template, link):
    assert Links.of(LinkSettings(trace_url_template=template)).trace("ab12") == link


def test_the_runbook_is_on_the_web_server_unless_an_external_url_is_set():
    address = HostPort("127.0.0.1", 9464)
    external = LinkSettings(external_url="https://example.com/watch/")
    assert Links.of(LinkSettings(), address).runbook(alert()) == "http://127.0.0.1:9464/runbook#retry_storm"
    assert Links.of(external, address).runbook(alert()) == "https://example.com/watch/runbook#retry_storm"


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("0.5", 0.5), ("2m", 120)])
def test_an_interval_in_the_environment_needs_no_unit(load, text, seconds):
    [receiver] = load(alertmanager_urls="http://127.0.0.1:1", alertmanager_resend_interval=text)
    assert receiver.notifier.resend_interval == seconds
