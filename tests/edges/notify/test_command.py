import asyncio

import pytest
from typer.testing import CliRunner

from spanwatch.cli.main import build_app
from spanwatch.errors import UserError
from tests.edges.notify.stand_ins import ROUTING_KEY, PagerDuty
from tests.support.programs import free_port


async def notify_test(*arguments, **settings):
    env = {f"SPANWATCH_{name.upper()}": value for name, value in settings.items()}
    invoke = CliRunner().invoke
    app = build_app(["notify"])
    return await asyncio.to_thread(invoke, app, ["notify", "test", *arguments], env=env, catch_exceptions=False)


async def test_a_marked_alert_pages_and_is_resolved(listen):
    pagerduty = await listen(PagerDuty)
    result = await notify_test(pagerduty_url=pagerduty.url, pagerduty_routing_key=ROUTING_KEY)
    assert (result.exit_code, result.stdout) == (0, "pagerduty: delivered\n")
    assert (pagerduty.pages, pagerduty.open) == (1, set())
    assert pagerduty.accepted[0]["payload"]["summary"].startswith("[DRILL]")


async def test_one_dead_member_of_a_cluster_fails_the_test(listen):
    manager, hook, dead = await listen(), await listen(), f"127.0.0.1:{free_port()}"
    result = await notify_test(alertmanager_urls=f"{manager.url},http://{dead}", webhook_url=hook.url)
    assert result.stdout == f"alertmanager: failed: {dead}: connection refused\nwebhook: delivered\n"
    assert result.exit_code == 1


async def test_a_severity_follows_the_routing(listen):
    pagerduty, hook = await listen(PagerDuty), await listen()
    result = await notify_test(
        "--severity=info", pagerduty_url=pagerduty.url, pagerduty_routing_key=ROUTING_KEY, webhook_url=hook.url
    )
    assert (result.stdout, pagerduty.attempts) == ("webhook: delivered\n", [])


async def test_without_receivers_it_names_the_settings():
    with pytest.raises(UserError, match="SPANWATCH_ALERTMANAGER_URLS"):
        await notify_test()
