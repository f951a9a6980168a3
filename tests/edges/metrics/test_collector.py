import asyncio
from collections import Counter, defaultdict

import pytest
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from spanwatch.edges.metrics import collector
from spanwatch.edges.metrics.breakdowns import BREAKDOWNS
from spanwatch.edges.metrics.caps import OVERFLOW, LabelCaps, MetricsSettings
from spanwatch.edges.metrics.collector import PipelineCollector
from spanwatch.pipeline.alerts.model import Alert, Change
from spanwatch.pipeline.judging.usage import Usage
from spanwatch.pipeline.judging.views import AgentView, ModelView, RuleView, TaskTypeView, Totals
from spanwatch_detectors.facts import AgentKey
from tests.support.prometheus import lint_metrics

MEANS = ("retries", "retry_storm", 0.5, 3.0)


class Shown:
    """Stands for a judge or a reader, and shows what the test puts in it."""

    def __init__(self, *views, **counters):
        self.views, self.counters, self.pending = list(views), counters, 0
        self.usages = defaultdict(Usage)

    def overviews(self, levels, is_shown):
        return iter(self.views)

    def usage(self, agent):
        return self.usages[agent.name]

    def firing(self):
        return [alert for view in self.views for alert in view.firing]

    def drills_passed(self):
        return {}


class Process:
    def __init__(self, *judges, **caps):
        self.owned, self.reader = list(judges), Shown()
        settings = MetricsSettings(**{f"metrics_max_{name}": value for name, value in caps.items()})
        self.collector = PipelineCollector(self, lambda: self.reader, settings, lambda alert: f"http://page/{alert.id}")

    def judges(self):
        return self.owned

    def is_muted(self, alert):
        return alert.id == "muted"

    def assemblers(self):
        return []

    def show(self, *views):
        self.owned = self.owned or [Shown()]
        self.collector.observe()
        self.owned[0].views = list(views)
        return self

    def text(self, is_openmetrics=False):
        return "".join(asyncio.run(self.collector.scrape()).pieces(is_openmetrics))

    def collect(self):
        return text_string_to_metric_families(self.text())

    def scrape(self, name, *labels):
        """Values by these labels."""
        samples = [s for family in self.collect() for s in family.samples if s.name == f"spanwatch_{name}"]
        return {"/".join(sample.labels[label] for label in labels): sample.value for sample in samples}

    def runs(self):
        return self.scrape("runs_total", "agent", "task_type")


def agent(name, runs, **fields):
    task_types = [
        TaskTypeView(name=kind, totals=Totals(runs=count), baseline_runs=count, last_run_at=0, levels=[], means=[MEANS])
        for kind, count in runs.items()
    ]
    empty = {"last_run_at": 100.0, "dialects": [], "rules": [], "models": [], "changes": [], "firing": []}
    return AgentView(agent=AgentKey(name), task_types=task_types, **empty | fields)


def alert(name, shadow=False, **labels):
    return Alert(
        id=name,
        rule="retries",
        detector="retry_storm",
        detectors=("retry_storm",),
        severity="critical",
        agent=AgentKey(name),
        labels={"alertname": "retries", "agent": name, "severity": "critical", **labels},
        task_types=(),
        headline="",
        summary="",
        trace_ids=(),
        since=0,
        fired_at=0,
        shadow=shadow,
    )


def test_task_types_beyond_the_cap_are_summed_under_a_visible_overflow():
    process = Process(task_types_per_agent=2).show(agent("a", {"rare": 1, "busy": 9, "odd": 2, "usual": 5}))
    assert process.runs() == {"a/busy": 9, "a/usual": 5, f"a/{OVERFLOW}": 3}
    assert process.scrape("metrics_overflowed", "label") == {"agent": 0, "task_type": 2, "tool": 0, "model": 0}
    assert process.scrape("signal_current", "task_type") == {"busy": 3, "usual": 3}


def test_agents_beyond_the_cap_are_summed_but_keep_their_alerts():
    process = Process(agents=1).show(
        agent("a", {"x": 9}), agent("b", {"x": 2}, firing=[alert("b")]), agent("c", {"y": 1})
    )
    assert process.runs() == {"a/x": 9, f"{OVERFLOW}/{OVERFLOW}": 3}
    assert process.scrape("alert_firing", "agent") == {"b": 1}


def test_the_cap_on_all_task_types_is_shared_evenly_between_agents():
    views = [agent(f"agent-{a}", {f"type-{t}": 1 for t in range(100)}) for a in range(100)]
    runs = Process().show(*views).runs()
    labelled = Counter(name.split("/")[0] for name in runs if not name.endswith(OVERFLOW))
    assert list(labelled.values()) == [10] * 100
    assert sum(runs.values()) == 10_000


def test_levels_are_worked_out_for_a_bounded_number_of_task_types():
    views = [agent("a", {f"type-{t}": t for t in range(100)})]
    caps = LabelCaps(MetricsSettings(metrics_max_task_types=3))

    def chosen():
        wanted = caps.level_filter()
        return [kind.name for kind in views[0].task_types if wanted(views[0].agent, kind.name)]

    assert len(chosen()) == 3
    caps.update({each: each.rows((view, Usage()) for view in views) for each in BREAKDOWNS})
    assert chosen() == ["type-97", "type-98", "type-99"]


def test_a_busier_newcomer_displaces_nobody():
    process = Process(task_types_per_agent=1)
    process.show(agent("a", {"old": 1})).runs()
    assert process.show(agent("a", {"old": 1, "new": 50})).runs() == {"a/old": 1, f"a/{OVERFLOW}": 50}


def test_the_overflow_does_not_fall_when_its_task_types_are_evicted_reset_or_promoted():
    process = Process(task_types_per_agent=1)
    timeline = [{"x": 9, "y": 5, "z": 4}, {"x": 9, "y": 6}, {"x": 9, "y": 1}, {"y": 3}]
    assert [process.show(agent("a", runs)).runs()[f"a/{OVERFLOW}"] for runs in timeline] == [9, 10, 11, 11]


def test_restored_history_is_no_burst_in_the_overflow():
    process = Process(Shown(agent("a", {"x": 900, "y": 500})), task_types_per_agent=1)
    assert process.show(agent("a", {"x": 900, "y": 502})).runs() == {"a/x": 900, f"a/{OVERFLOW}": 2}


def test_an_agent_that_moved_to_another_worker_leaves_no_series():
    process = Process(task_types_per_agent=1).show(agent("a", {"x": 2, "y": 1}))
    assert process.runs()
    process.owned.clear()
    assert process.runs() == {}


async def test_a_scrape_gives_others_their_turns_and_follows_a_partition_that_moves_meanwhile(monkeypatch):
    monkeypatch.setattr(collector, "TURN_SECONDS", 0)
    process = Process(Shown(agent("a", {"x": 1}), agent("b", {"x": 1})), task_types_per_agent=1)
    scraping = asyncio.create_task(process.collector.scrape())
    await asyncio.sleep(0)
    assert not scraping.done()

    process.owned = [Shown(agent("c", {"x": 900, "y": 500}))]

    families = text_string_to_metric_families("".join((await scraping).pieces(False)))
    [runs] = [family.samples for family in families if family.name == "spanwatch_runs"]
    assert [(s.labels["agent"], s.labels["task_type"], s.value) for s in runs] == [("c", "x", 900), ("c", OVERFLOW, 0)]


def test_event_counters_neither_jump_nor_fall_as_partitions_move():
    first = Shown(dropped=100)
    process = Process(first)
    first.counters["dropped"] += 2
    process.collector.observe()
    process.owned = [Shown(dropped=700)]
    assert process.scrape("pipeline_events_total", "stage", "event") == {"judge/dropped": 2}


def test_a_blind_detector_names_its_missing_input_and_the_dialect():
    rule = RuleView(rule="models", detector="model_change", state="blind", missing="resolved_model")
    process = Process().show(agent("a", {}, rules=[rule], dialects=["strands"]))
    blind = process.scrape("detector_blind", "detector", "missing", "dialect")
    assert blind == {"model_change/resolved_model/strands": 1}


def test_a_firing_alert_carries_its_labels_and_a_shadow_alert_has_no_series():
    process = Process().show(agent("a", {}, firing=[alert("a", team="payments"), alert("b", shadow=True)]))
    assert process.scrape("alert_firing", "alert", "severity", "team") == {"retries/critical/payments": 1}


def test_a_model_unused_for_a_day_is_no_longer_listed():
    models = [
        ModelView(requested="m", resolved=name, first_seen=0, last_seen=at) for name, at in [("v1", 0), ("v2", 9e4)]
    ]
    process = Process().show(agent("a", {}, models=models, last_run_at=9e4))
    assert process.scrape("model_info", "resolved_model") == {"v2": 1}


def test_a_repeated_change_is_one_series_with_the_later_time():
    changes = [Change(kind="version", at=at, old="1", new="2", text="") for at in (70.0, 30.0)]
    assert Process().show(agent("a", {}, changes=changes)).scrape("change_timestamp_seconds", "new") == {"2": 70}


@pytest.mark.parametrize("number", [1.5e-9, 0.1 + 0.2, 2.0**70, float("inf")])
def test_a_number_of_any_size_is_written_exactly(number):
    changes = [Change(kind="version", at=at, old="1", new=new, text="") for new, at in (("2", 7.0), ("3", number))]
    process = Process().show(agent("a", {}, changes=changes))
    assert process.scrape("change_timestamp_seconds", "new") == {"2": 7, "3": number}


@pytest.mark.real
def test_hostile_names_stay_label_values():
    name = 'a"} 1\nforged_total{x="\\'
    text = Process().show(agent(name, {name: 1, OVERFLOW: 1}, firing=[alert(name)])).text()
    assert "\nforged" not in text
    assert lint_metrics(text) == ""


def test_a_muted_alert_cannot_be_pulled_but_is_listed_with_its_cause_and_page():
    muted = replace(alert("muted"), dependency="pay.internal")
    process = Process().show(agent("a", {}, firing=[alert("a"), muted]))
    assert process.scrape("alert_firing", "agent") == {"a": 1}
    assert list(process.scrape("alert_info", "cause", "state", "url")) == [
        "retry_storm/firing/http://page/a",
        "retry_storm: pay.internal/muted/http://page/muted",
    ]
