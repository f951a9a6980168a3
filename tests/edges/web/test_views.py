"""What the views choose to show, and how plots are laid out."""

import re

import pytest
from msgspec.structs import replace

from spanwatch.edges.web import alert_page, page_models, plots
from spanwatch.edges.web.runbook import render_markdown, runbook_html
from spanwatch.pipeline.judging.views import AlertDetail, AlertPlot
from spanwatch_detectors.facts import AgentKey
from spanwatch_detectors.registry import detector_names
from tests.edges.web.fleet import NOW, SWAP, alert, level, past_alert, run, task_type, view


def dots(plot):
    return [(float(x), float(y)) for x, y in re.findall(r"M(\S+) ([\d.]+)h0", plot.dots)]


def test_a_change_is_marked_between_the_last_run_before_it_and_the_first_after():
    plot = plots.plot(level(values=[1, 1, 2, 2]), [replace(SWAP, at=NOW - 75), replace(SWAP, at=NOW - 9999)])
    (mark,) = plot.marks
    assert dots(plot)[1][0] < mark.x < dots(plot)[2][0]


def test_a_run_at_the_baseline_lies_on_its_line():
    plot = plots.plot(level(values=[4, 8], baseline=4.0, low=2.0, high=6.0), [])
    assert [y for _, y in dots(plot)] == [plot.baseline, plots.TOP]


@pytest.mark.parametrize("runs", [40, 900])
def test_the_onset_stays_in_the_plot_however_many_runs_follow(runs):
    plot = plots.plot(level(values=[1] * 20 + [3] * runs), [], onset=NOW - 30 * runs)
    low, high = dots(plot)[0][1], dots(plot)[-1][1]
    assert low > high
    assert all(y == (low if x < plot.onset else high) for x, y in dots(plot))
    assert len(dots(plot)) <= plots.MAX_POINTS


def test_one_runaway_run_does_not_flatten_the_rest():
    assert plots.plot(level(values=[3] * 59 + [5000]), []).ceiling == "6+"


@pytest.mark.parametrize("values", [[0], [-3, 2], [float("nan"), 1], [1e308] * 9 + [1], [5e-324]])
def test_odd_values_stay_inside_the_plot(values):
    shown = dots(plots.plot(level(values=values, baseline=0.0, high=0.0), []))
    assert shown
    assert all(0 <= x <= 100 and plots.TOP <= y <= plots.BOTTOM for x, y in shown)


def test_the_most_severe_real_alert_comes_first():
    alerts = [alert(id="shadow", shadow=True), alert(id="new", severity="warning", fired_at=NOW), alert(id="bad")]
    assert [shown.id for shown in page_models.by_urgency(alerts)] == ["bad", "new", "shadow"]


def test_one_cause_behind_several_agents_is_named_once():
    alerts = [alert(), alert(id="again"), alert(AgentKey("billing")), alert(AgentKey("quiet"), shadow=True)]
    assert page_models.overview([], alerts, 50)["shared"] == [(("retry_storm", None), 2)]
    assert page_models.overview([], alerts[:2], 50)["shared"] == []


def test_a_firing_task_type_and_its_signal_come_before_busier_ones():
    agent = view(task_types=[task_type("busy", runs=9000), task_type(runs=5)], firing=[alert()])
    (panel,) = page_models.agent(agent, [], panels=1, size=50)["panels"]
    assert (panel.task_type.name, panel.levels[0].signal) == ("refund", "retries")


def test_an_old_alert_is_not_illustrated_with_later_runs():
    assert alert_page.content(alert(), view())["moved"]
    assert not alert_page.content(past_alert(), view())["moved"]


def test_the_runbook_has_an_anchor_for_every_detector():
    assert set(detector_names()) - set(re.findall(r'<h\d id="([^"]+)"', runbook_html())) == set()


def test_a_runbook_link_to_a_page_that_is_not_installed_becomes_text():
    assert render_markdown("[tuning](tuning.md), [below](#x)") == '<p>tuning, <a href="#x">below</a></p>\n'


def test_a_shadow_alert_is_shown_but_not_counted_as_firing(port, runtime):
    runtime.history = [alert(shadow=True)]
    runtime.views = [view(firing=runtime.history)]
    page = port.get("/").text
    assert "No alert is firing" in page
    assert runtime.history[0].headline in page


def test_a_daemon_that_takes_no_spans_says_so_above_its_verdict(port, runtime):
    runtime.not_ready = "the disk is full"
    assert "the disk is full" in port.get("/").text


def test_an_empty_daemon_says_how_to_send_spans(port, runtime):
    runtime.views = runtime.history = []
    assert "OTEL_EXPORTER_OTLP_ENDPOINT=http://localhost:14318" in port.get("/", {"Host": "localhost:9464"}).text


def test_spans_that_form_no_run_are_told_of_whether_or_not_other_agents_are_known(port, runtime):
    port.arrivals = port.arrivals._replace(spans=12, notices=["<shop> has sent 12 spans"])
    assert "&lt;shop&gt; has sent 12 spans" in port.get("/").text
    assert port.get("/api/v1/status").json["notices"] == port.arrivals.notices
    runtime.views = runtime.history = []
    assert "12 spans arrived, but no run" in port.get("/").text


@pytest.mark.parametrize("path", ["/agent?agent=support", "/api/v1/agent?agent=support", "/alerts/a1"])
def test_levels_are_computed_only_for_the_task_types_that_are_shown(port, runtime, path):
    levels = [level()]
    runtime.views[0].task_types += [task_type(f"type-{number}", levels=levels) for number in range(500)]
    assert port.get(path).status == 200
    assert 0 < runtime.levels_asked <= 100


def test_a_blind_signal_is_not_measured_and_never_zero(port, runtime):
    unseen = run(calls=(), calls_known=False)
    runtime.views = [view(not_measured=["tool_calls"], task_types=[task_type(levels=[])], examples=[unseen])]
    page = port.get("/agent?agent=support").text
    assert "Not measured:</b> tool calls" in page
    assert not re.search("0 tool calls|Too few runs|Zero in", page)
    assert port.get("/api/v1/agents").json["agents"][0]["not_measured"] == ["tool_calls"]


@pytest.mark.parametrize("fields", [{"resolution": "accepted"}, {"recovered": True}], ids=["now", "as released"])
def test_an_accepted_alert_has_not_recovered(port, runtime, fields):
    runtime.history = [past_alert(resolution="accepted", evidence=(replace(alert().evidence[0], **fields),))]
    assert "recovered" not in port.get("/alerts/a0").text


@pytest.mark.parametrize(
    ("fields", "caption"),
    [
        ({"signal": "retries"}, "0.1 → 1.4"),
        ({"signal": "retries", "task_types": ("refund", "other")}, "0.1 → 1.4 over 2 task types"),
        ({"signal": "retries", "recovered": True}, "0.1 → 1.4 at its worst"),
        ({"signal": "another"}, "0.2 → 1.1"),
    ],
)
def test_a_plot_carries_the_figures_of_the_evidence_about_its_signal(port, runtime, fields, caption):
    runtime.history = [alert(evidence=(replace(alert().evidence[0], **fields),))]
    kept = AlertPlot(rule="retry_storm", task_type="refund", level=level(baseline=0.2, current=1.1))
    runtime.views = [view(alert_details={"a1": AlertDetail(plots=[kept])})]
    assert re.sub("<.*?>", "", re.search('class="values">(.*)', port.get("/alerts/a1").text)[1]) == caption


def test_an_alert_outlives_its_agent(port, runtime):
    runtime.views = []
    assert runtime.history[1].headline in port.get("/alerts/a0").text


@pytest.mark.parametrize("path", ["/agent?agent=support", "/alerts/a1"])
def test_a_page_with_evidence_links_to_what_nats_are(port, path):
    assert 'runbook#nats"' in port.get(path).text
    assert 'id="nats"' in port.get("/runbook").text


@pytest.mark.parametrize(("detector", "said"), [("retry_storm", True), ("model_change", False), ("uninstalled", True)])
def test_an_alert_about_a_change_never_says_that_none_was_seen(port, runtime, detector, said):
    runtime.history = [alert(detector=detector, changes=(), evidence=())]
    assert ("No change of model" in port.get("/alerts/a1").text) == said


def test_a_task_type_without_a_plot_has_its_first_signal_in_a_row(port, runtime):
    runtime.views[0].task_types += [task_type(f"t{n}", levels=[level(baseline=7.25)], runs=1) for n in range(5)]
    assert "7.25 →" in port.get("/agent?agent=support").text.partition('class="task-types"')[2]
