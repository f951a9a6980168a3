"""The status page and the report in a real browser."""

import re

import pytest
from msgspec.structs import replace

from spanwatch.edges.web import pages
from spanwatch.edges.web.static_report import write_report
from spanwatch.pipeline.alerts.model import AnswerPair
from spanwatch.pipeline.alerts.mutes import new_mute
from spanwatch_detectors.facts import AgentKey
from tests.edges.web.fleet import (
    CURE,
    NOW,
    SENTENCE,
    SWAP,
    TRACE,
    CannedJudge,
    alert,
    hostile,
    level,
    outage,
    task_type,
    view,
)

pytestmark = pytest.mark.real

HOSTILE = "\"'></title></style></svg><img id=injected src=x onerror=alert(1)><script>alert(1)</script>{{7*7}}\u202e"
FITS = "document.documentElement.scrollWidth <= innerWidth"
CUT_OFF = """[...document.querySelectorAll('main *:not(.unseen, input, select, svg *)')]
    .filter(e => e.checkVisibility() && e.clientWidth && e.scrollWidth > e.clientWidth + 1).map(e => e.outerHTML)"""


@pytest.fixture(params=["served", "report"])
def visit(request, page, runtime, serve, tmp_path):
    """Opens the overview, and fails the test if any view breaks its policy or fetches anything."""
    trouble = []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda sent: sent.is_navigation_request() or trouble.append(sent.url))

    def visit():
        if request.param == "served":
            page.goto(serve().url)
        else:
            path = tmp_path / "report.html"
            write_report(path, CannedJudge(runtime), trace_link=lambda trace: f"https://traces.example/{trace}")
            page.goto(path.as_uri())

    yield visit
    assert trouble == []


def shown(page, selector):
    return page.locator(selector).filter(visible=True)


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()
    page.wait_for_load_state()


def two_hundred_agents(runtime):
    keys = [AgentKey(f"agent-{number:03}", "production") for number in range(200)]
    runtime.history = [alert(keys[150], id="late")]
    runtime.views = [view(key, firing=[a for a in runtime.history if a.agent == key]) for key in keys]


def test_the_first_screen_says_what_changed_even_among_two_hundred_agents(page, visit, runtime):
    two_hundred_agents(runtime)
    visit()
    card = shown(page, ".alert")
    box = card.bounding_box()
    assert box["y"] + box["height"] < 720
    for expected in ("agent-150", "Retries per run rose from 0.1 to 1.4", SWAP.text, "refund"):
        assert expected in card.inner_text()
    assert "agent-150" in shown(page, ".agents tbody tr").first.inner_text()


def test_an_alert_leads_to_its_plot_steps_flagged_sentence_trace_and_runbook(page, visit):
    visit()
    follow(page, "Evidence and runs")
    assert shown(page, ".plot .mark text").all_text_contents() == ["model"]
    assert shown(page, ".cited .steps code").all_inner_texts() == ["get_order", "refund", "refund"]
    assert shown(page, ".healthy .steps code").all_inner_texts() == ["get_order", "refund"]
    assert shown(page, ".differs").count() == 1
    assert "503 from payments" in shown(page, ".cited .differs").inner_text()
    assert shown(page, ".cited").bounding_box()["y"] == shown(page, ".healthy").bounding_box()["y"]
    assert shown(page, "mark").inner_text() == SENTENCE
    assert shown(page, ".cited a.trace").get_attribute("href") == f"https://traces.example/{TRACE}"
    shown(page, ".actions a").first.click()
    page.wait_for_url("**/*#retry_storm")
    assert 0 <= shown(page, "#retry_storm").bounding_box()["y"] < 720
    assert shown(page, ".alert").count() == 0


def test_an_alert_shows_its_figure_at_firing_and_now_and_its_onset(page, visit):
    visit()
    follow(page, "Evidence and runs")
    assert shown(page, ".figures").inner_text().split() == ["Baseline", "0.1", "At", "firing", "0.6", "Now", "1.4"]
    assert shown(page, ".evidence td.number").all_inner_texts()[:3] == ["0.1", "0.6", "1.4"]
    assert shown(page, ".plot .values b").inner_text() == "1.4"
    assert shown(page, ".onset-label").text_content() == "began 07:46"


def test_drifted_answers_stand_side_by_side(page, visit, runtime):
    pair = AnswerPair(task_type="refund", earlier="Done.", recent="Sure!", earlier_trace_id="1", recent_trace_id="2")
    runtime.history = [alert(evidence=(replace(alert().evidence[0], answers=pair),))]
    visit()
    follow(page, "Evidence and runs")
    earlier, recent = shown(page, ".answers blockquote").all()
    assert (earlier.inner_text(), recent.inner_text()) == ("Done.", "Sure!")
    assert earlier.bounding_box()["y"] == recent.bounding_box()["y"]


def test_a_fleet_incident_is_one_card_that_names_the_dependency_and_who_is_affected(page, port, runtime):
    outage(runtime, agents=14)
    page.goto(port.url)
    assert page.locator(".card.alert").count() == 1
    assert page.inner_text(".fleet h3") == "db.internal affects 14 agents"
    page.locator(".member").nth(3).click()
    assert "agent-3" in page.inner_text(".lead")
    follow(page, "and 2 more")
    assert page.locator("tbody a.agent").all_inner_texts() == [f"agent-{number}" for number in range(14)]


def test_an_agent_shows_the_state_of_each_rule(page, visit):
    visit()
    follow(page, "support")
    rows = [" ".join(row.split()) for row in shown(page, ".rules tbody tr").all_inner_texts()]
    assert [row.split()[1] for row in rows] == ["firing", "learning", "watching", "blind"]
    assert re.search("(30 s ago|2026-03-01 07:59)$", rows[0])
    assert "40% of its warm-up" in rows[1]
    assert CURE in rows[3]


def test_a_note_turns_nothing_red(page, visit, runtime):
    runtime.history = [alert(severity="info")]
    runtime.views = [view(firing=runtime.history)]
    visit()
    assert "No alert" in shown(page, "h1").inner_text()
    assert "1 note" in shown(page, ".title").inner_text()
    for link in ("support", "Rules", "Overview"):
        follow(page, link)
        assert shown(page, ".firing, .alerting, .dot.critical, .status.critical").count() == 0


def test_agent_text_stays_text_in_every_view(page, visit, runtime):
    agent, fired = hostile(HOSTILE + "w" * 300)
    runtime.views, runtime.history = [agent], [fired]
    visit()
    for link in ("Alerts", "Overview", "Evidence and runs", "Open the agent"):
        follow(page, link)
        text = page.inner_text("main")
        assert HOSTILE.replace("\u202e", r"\u202e") in text
        assert "\u202e" not in text
        assert page.locator("#injected, script").count() == 0
        assert page.evaluate(FITS)


def test_the_policy_would_stop_a_script_that_got_in(page, port):
    page.goto(port.url)
    page.evaluate("document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = 1'}))")
    assert page.evaluate("window.ran") is None


def test_colours_follow_the_system(page, visit):
    visit()
    brightness = "s => +getComputedStyle(document.querySelector('.card'))[s].match(/\\d+/)[0]"
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        contrast = page.evaluate(brightness, "backgroundColor") - page.evaluate(brightness, "color")
        assert (contrast if scheme == "light" else -contrast) > 180


def test_nothing_scrolls_sideways_or_is_cut_off_on_a_phone(page, port, runtime):
    agent, fired = hostile("W" * 300)
    usual = runtime.views, runtime.history
    outage(runtime, dependency="W" * 300)
    runtime.views += [*usual[0], replace(agent, alert_details={"long": agent.alert_details["a1"]})]
    runtime.history += [*usual[1], replace(fired, id="long")]
    runtime.muting = [new_mute("W" * 250 + "*", 60, NOW, comment="W" * 900, by="W" * 100)]
    page.set_viewport_size({"width": 380, "height": 740})
    long = ("/alerts/long", f"/agent?agent={'W' * 300}", f"/alerts?q={'W' * 300}")
    for path in (
        "/",
        "/alerts",
        "/agent?agent=support",
        "/rules",
        "/runbook",
        "/mutes",
        "/incidents/f1",
        *long,
        "/alerts/a1",
    ):
        assert page.goto(port.url + path).ok
        assert page.evaluate(FITS), path
        assert page.evaluate(CUT_OFF) == [], path
    assert page.locator(".plot text").last.bounding_box()["height"] >= 11


def test_the_overview_reloads_until_someone_starts_a_search(page, port, runtime, monkeypatch):
    two_hundred_agents(runtime)
    monkeypatch.setattr(pages, "RELOAD_SECONDS", 1)
    page.goto(port.url)
    runtime.history = []
    page.get_by_text("No alert is firing").wait_for()
    follow(page, "Find an agent")
    page.get_by_label("Find an agent").fill("production")
    page.wait_for_timeout(1500)
    page.keyboard.type(" 042")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert page.locator(".agents a.agent").all_inner_texts() == ["agent-042"]
    assert "production 042" in page.inner_text(".filters")


def test_one_of_thousands_of_task_types_can_be_found(page, port, runtime):
    levels = [level()]
    runtime.views = [view(task_types=[task_type(f"type-{n:04}", levels=levels) for n in range(5000)])]
    assert len(page.goto(f"{port.url}/agent?agent=support").body()) < 100_000
    follow(page, "Next")
    assert page.locator(".panel").first.inner_text().startswith("type-0050")
    page.get_by_label("Find a task type").fill("4321")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert page.locator(".panel .agent").all_inner_texts() == ["type-4321"]


def test_a_browser_signs_in_with_the_read_token(browser, serve):
    port = serve(web_read_token="look")
    with browser.new_context(http_credentials={"username": "me", "password": "look"}) as context:
        page = context.new_page()
        page.goto(port.url)
        assert page.inner_text("h1") == "1 alert firing"


def test_a_page_of_another_origin_cannot_reset_a_baseline(page, port, runtime, other_site):
    page.goto(other_site)
    page.evaluate(
        """url => Promise.allSettled([
            fetch(url, {method: 'POST', mode: 'no-cors', body: '{"agent": "support"}'}),
            fetch(url, {method: 'POST', headers: {'Content-Type': 'application/json'}, body: '{"agent": "support"}'}),
        ])""",
        f"{port.url}/api/v1/baseline/reset",
    )
    assert port.registry.get_sample_value("spanwatch_web_requests_total", {"code": "403"}) == 1
    assert runtime.told == []
