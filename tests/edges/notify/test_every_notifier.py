"""The checks that every notifier passes. A new notifier joins them with one line in `SETUPS`."""

import json
from dataclasses import dataclass, field

import pytest
from structlog.testing import capture_logs

from spanwatch.edges.notify.links import Links
from spanwatch.edges.notify.receivers import load_receivers
from spanwatch.edges.notify.registry import NOTIFIERS
from spanwatch.edges.notify.settings import NotifySettings, setting_names
from spanwatch.errors import UserError
from tests.edges.notify import stand_ins
from tests.edges.notify.alerts import alert, firing, hostile, resolved
from tests.edges.notify.stand_ins import HANG_UP, ROUTING_KEY, SIGNING_KEY


@dataclass
class Setup:
    """A stand-in for the service, the key that takes its URL, and the values of the other keys."""

    stand_in: type
    url_key: str
    keys: dict = field(default_factory=dict)


SETUPS = {
    "alertmanager": Setup(stand_ins.StandIn, "urls", {"token": "s3cr3t-token"}),
    "slack": Setup(stand_ins.Slack, "url"),
    "pagerduty": Setup(stand_ins.PagerDuty, "url", {"routing_key": ROUTING_KEY}),
    "webhook": Setup(stand_ins.Webhook, "url", {"secret": SIGNING_KEY}),
}


@pytest.fixture(params=NOTIFIERS, ids=lambda config: config.kind)
def config(request):
    return request.param


@pytest.fixture
async def service(config, listen):
    return await listen(SETUPS[config.kind].stand_in)


@pytest.fixture
def settings(config, service):
    setup, names = SETUPS[config.kind], setting_names(config)
    keys = setup.keys | {setup.url_key: f"http://127.0.0.1:{service.port}/s3cr3t-path"}
    return {names[key]: value for key, value in keys.items()}


def is_secret(name):
    return f"{name}_file" in NotifySettings.model_fields


def assert_no_secret_in(text):
    assert "s3cr3t" not in text
    assert ROUTING_KEY not in text


async def test_a_passing_failure_loses_no_transition(config, service, settings, delivery):
    service.fail(503)
    sender = delivery(**settings)
    await sender.deliver(firing(alert()), resolved(alert()))
    await sender.wait(400, step=400)
    assert sender.metric("notifications_sent_total", receiver=config.kind) == 2
    assert sender.metric("notification_failures_total", receiver=config.kind) == 1


async def test_a_shadow_alert_is_never_sent(service, settings, delivery):
    await delivery(**settings).deliver(firing(alert(shadow=True)))
    assert service.attempts == []


async def test_a_drill_is_marked(service, settings, delivery):
    await delivery(**settings).deliver(firing(alert(drill="d1")))
    body = json.dumps(service.accepted[0])
    assert "[DRILL]" in body or '"drill": "d1"' in body


async def test_an_alert_full_of_odd_text_is_accepted(config, settings, delivery):
    sender = delivery(**settings)
    await sender.deliver(firing(hostile("<!channel> \x1b[2J\n\N{BELL}" * 200)))
    assert sender.metric("notifications_sent_total", receiver=config.kind) == 1


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_failure_logs_neither_a_secret_nor_an_echo_of_it(service, settings, delivery, scheme):
    service.fail(HANG_UP)
    service.fail(404, f"Cannot POST {settings}")
    settings = {name: value.replace("http:", f"{scheme}:") for name, value in settings.items()}
    with capture_logs() as logs:
        await delivery(**settings).deliver(firing(alert()), attempts=2)
    assert sum("reason" in entry for entry in logs) == 2
    assert_no_secret_in(repr(logs))


async def test_a_secret_is_not_shown_by_the_objects_that_hold_it(settings):
    loaded = NotifySettings(**settings)
    assert_no_secret_in(repr(loaded) + repr(load_receivers(loaded, Links())))


async def test_a_secret_put_in_place_of_its_file_is_named_and_not_repeated(settings):
    for name in filter(is_secret, settings):
        mistaken = settings | {name: None, f"{name}_file": settings[name]}
        with pytest.raises(UserError, match=f"SPANWATCH_{name.upper()}_FILE: cannot read") as caught:
            load_receivers(NotifySettings(**mistaken), Links())
        assert_no_secret_in(str(caught.value))


async def test_the_receivers_file_sends_what_the_environment_sends(config, service, settings, delivery, tmp_path):
    keys = {}
    for key, name in setting_names(config).items():
        if name in settings:
            # A secret file may be saved with a byte order mark and a Windows line break.
            (tmp_path / key).write_bytes(f"{settings[name]}\r\n".encode("utf-8-sig"))
            keys[key] = {"file": key} if is_secret(name) else settings[name]
    file = tmp_path / "receivers.yaml"
    file.write_text(json.dumps({"version": 1, "receivers": [{"name": "one", config.kind: keys}]}))
    start = service.clock.now
    for source in (settings, {"receivers": file}):
        service.clock.now = start
        service.attempts.clear()
        await delivery(**source).deliver(firing(alert()), attempts=1)
    assert service.accepted[0] == service.accepted[1]
    assert service.headers[0] == service.headers[1]
    assert service.targets[0] == service.targets[1]
