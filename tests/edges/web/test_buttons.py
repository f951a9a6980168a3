"""The buttons, in a real browser."""

import pytest

from spanwatch.pipeline.alerts.mutes import new_mute
from spanwatch_detectors.facts import AgentKey
from tests.edges.web.browser import REMOTE_NAME
from tests.edges.web.fleet import NOW, alert, outage

pytestmark = pytest.mark.real


@pytest.fixture
def page(browser):
    with browser.new_context(java_script_enabled=False) as context:
        yield context.new_page()


def press(page, name):
    with page.expect_navigation() as navigation:
        page.get_by_role("button", name=name, exact=True).click()
    return navigation.value


def lines(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


def test_each_button_works_without_scripts_and_the_page_says_who_did_what(page, port, runtime):
    page.goto(f"{port.url}/alerts/a1")
    page.get_by_label("Your name").fill("Zoë; on call")
    page.get_by_label("Comment").fill("looking")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    press(page, "False alarm")
    assert "1 false alarm" in page.inner_text(".suggestion")
    press(page, "Accept as normal")
    page.reload()
    assert [act.kind for act in runtime.told] == ["acknowledge", "false_alarm", "accept"]
    assert lines(page, ".action") == ["by Zoë; on call 0 s ago · looking"] + ["by Zoë; on call 0 s ago"] * 2
    assert "accepted after" in page.inner_text(".lead")
    assert "recovered" not in page.inner_text("main")


def test_a_mute_is_made_on_an_alert_shown_everywhere_and_removed(page, port, runtime):
    page.goto(f"{port.url}/alerts/a1")
    page.get_by_label("For how long").select_option("8h")
    press(page, "Mute")
    (mute,) = runtime.muting
    assert (mute.agent, mute.environment, mute.rule) == ("support", "production", "retry_storm")
    assert page.inner_text(".lead .pill.muted") == "muted"
    for path in ("/alerts/a1", "/", "/agent?agent=support"):
        page.goto(port.url + path)
        assert "until 2026-03-01 16:00 UTC (8 h left) by a local caller" in page.inner_text(".banner")
    page.get_by_role("link", name="Mutes and maintenance").click()
    press(page, "Remove")
    assert "Nothing is muted" in page.inner_text("main")
    page.get_by_label("Agent or pattern").fill("pay-*")
    press(page, "Mute")
    assert [(each.agent, each.rule, each.ends_at) for each in runtime.muting] == [("pay-*", None, NOW + 7200)]


def test_muting_an_agent_whose_name_is_a_pattern_mutes_no_other(page, port, runtime):
    runtime.history.append(alert(AgentKey("*", "production"), id="star"))
    page.goto(f"{port.url}/alerts/star")
    press(page, "Mute")
    assert [each.id for each in runtime.history if runtime.muting[0].covers(each)] == ["star"]


def test_one_button_acknowledges_a_fleet_incident(page, port, runtime):
    outage(runtime)
    page.goto(f"{port.url}/incidents/f1")
    press(page, "Acknowledge all")
    assert page.get_by_text("acknowledged", exact=True).count() == 3
    assert lines(page, ".action") == ["by a local caller 0 s ago"]
    page.goto(port.url)
    assert "acknowledged" in page.inner_text(".fleet")


@pytest.mark.parametrize(("password", "done_by"), [("touch", ["kim"]), ("look", [])])
def test_a_remote_browser_needs_the_write_token_as_its_password(browser, serve, runtime, password, done_by):
    port = serve(web_read_token="look", web_token="touch")
    credentials = {"username": "kim", "password": password}
    with browser.new_context(http_credentials=credentials) as context:
        page = context.new_page()
        page.goto(f"{port.url}/alerts/a1".replace("127.0.0.1", REMOTE_NAME))
        assert press(page, "Acknowledge").status == (200 if done_by else 401)
    assert [act.by for act in runtime.told] == done_by


def test_a_page_of_another_origin_can_neither_press_a_button_nor_frame_one(
    browser, serve, runtime, other_site, tmp_path
):
    port = serve(web_read_token="look", web_token="touch")
    runtime.muting = [mute := new_mute("billing", 60, NOW)]
    paths = ["alerts/a1/accept", "mutes", f"mutes/{mute.id}/remove"]
    urls = port.url, port.url, port.url.replace("127.0.0.1", REMOTE_NAME)
    buttons = "".join(
        f'<button formaction="{url}/{path}">{path}</button>' for url, path in zip(urls, paths, strict=True)
    )
    (tmp_path / "index.html").write_text(
        f'<form method="post"><input name="agent" value="*"><input name="for" value="1h">{buttons}</form>'
        f'<iframe src="{port.url}/alerts/a1"></iframe>'
    )
    with browser.new_context(http_credentials={"username": "kim", "password": "touch"}) as context:
        page = context.new_page()
        assert page.goto(port.url).ok
        # These are another site, another port of the same one, and the latter where a browser sends only `Origin`.
        for path, host in zip(paths, ("localhost", "127.0.0.1", REMOTE_NAME), strict=True):
            page.goto(other_site.replace("localhost", host))
            assert page.frames[1].locator("form.respond").count() == 0
            assert press(page, path).status == 403
    assert (runtime.told, runtime.muting) == ([], [mute])
