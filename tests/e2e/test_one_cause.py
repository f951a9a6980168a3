"""From spans to pages: an outage that many agents or tenants share."""

import pytest

from spanwatch.edges.notify.outbox import Outbox, Routes
from spanwatch.formatting import rfc3339
from spanwatch.rules.loader import load_rules
from spanwatch.runtime.replay.runtime import Replay
from spanwatch.settings import CoreSettings
from tests.support.agent_spans import Run, attributes, write

START = 1_790_000_000
TOOLS = ["get_order", "refund", "charge", "balance"]
PER_TENANT = """
rules:
  - {name: all-tenants, detector: token_usage, threshold: {above: 2000, runs: 3}}
  - {name: each-tenant, detector: token_usage, threshold: {above: 2000, runs: 3}, split_by: tenant}
"""


def replayed(folder, runs, rules=""):
    (folder / "rules.yaml").write_text(f"version: 1\n{rules}")
    replay = Replay(load_rules(folder / "rules.yaml"), CoreSettings())
    return list(replay.events([write(folder / "spans.jsonl", runs)], pytest.fail))


def paged(events):
    """The titles of the fleet incidents, and how many messages a pager and a webhook get."""
    outbox = Outbox()
    outbox.routes = Routes(lambda alert: ["pager", "hook"], ["pager"])
    outbox.add([event for event in events if event.status == "firing" and event.alert.severity != "info"], START)
    outbox.route()
    outbox.review(START + 60)
    return [each.title for each in outbox.grouping.incidents()], outbox.waiting("pager"), outbox.waiting("hook")


def test_a_host_that_fails_under_twelve_agents_and_four_tool_names_pages_twice(tmp_path):
    def run(turn, number):
        made = Run(START + 30 * turn + number, TOOLS[number % 4], agent=f"agent-{number}")
        made.spans[0]["attributes"] += attributes({"server.address": "pay.internal"})
        if turn >= 110:
            made.spans[0]["status"] = {"code": 2, "message": "503 Service Unavailable"}
        return made

    events = replayed(tmp_path, (run(turn, number) for turn in range(125) for number in range(12)))
    assert paged(events) == (["pay.internal affects 12 agents"], 2, 12)


def tenants():
    for turn in range(8):
        for number in range(40):
            yield Run(START + 40 * turn + number, labels={"tenant": f"t{number}"}, tokens=3000 if turn > 3 else 1000)


def test_an_outage_across_forty_tenants_pages_twice(tmp_path):
    assert paged(replayed(tmp_path, tenants(), PER_TENANT)) == (["token_usage affects support in 40 splits"], 2, 41)


def test_a_replay_marks_the_alerts_of_a_maintenance_window(tmp_path):
    window = f"maintenance: [{{from: {rfc3339(START)}, until: {rfc3339(START + 3600)}}}]\n"
    assert {event.alert.muted for event in replayed(tmp_path, tenants(), PER_TENANT + window)} == {True}
