import html
import re

import pytest
from msgspec.structs import replace

from spanwatch_detectors.facts import AgentKey
from tests.edges.web.fleet import TRACE, alert, outage, past_alert, view


def listed(page):
    return re.findall(r'class="plain" href="\./alerts/(\w+)"', page.text)


@pytest.mark.parametrize(
    ("words", "found"),
    [
        ("own-limit", ["a1"]),
        ("C0FFEE", ["c0ffee"]),
        ("warning", ["c0ffee"]),
        ("refund+++billing", ["c0ffee"]),
        ("billing+critical", []),
        ("payments", ["c0ffee"]),
        ("c0ff", ["c0ffee"]),
        ("0ff", []),
        (TRACE, ["a1", "c0ffee"]),
    ],
)
def test_a_search_covers_joined_rules_ids_severities_labels_and_several_words(port, runtime, words, found):
    first = alert().evidence[0]
    joined = alert(evidence=(first, replace(first, rule="own-limit")))
    runtime.history = [joined, past_alert(AgentKey("billing"), id="c0ffee", labels={"team": "payments"})]
    assert listed(port.get(f"/alerts?q={words}")) == found


def test_a_fleet_incident_is_found_by_its_id_and_tells_its_tenants_apart(port, runtime):
    outage(runtime, agents=2)
    runtime.history = [replace(each, labels={"split": f"tenant-{each.id}"}) for each in runtime.history] + [alert()]
    assert listed(port.get("/alerts?q=f1+db.internal")) == ["m0", "m1"]
    assert re.findall(r"tenant-\w+", port.get("/incidents/f1").text) == ["tenant-m0", "tenant-m1"]


def test_each_active_filter_is_shown_kept_by_a_search_and_can_be_removed(port):
    page = port.get("/alerts?rule=retry_storm&severity=warning&q=refund&status=all").text
    filters = re.findall(r'class="filter" href="([^"]*)".*?<bdi>(.*?)</bdi>', page)
    assert [value for _, value in filters] == ["refund", "warning", "retry_storm"]
    assert listed(port.get("/alerts" + html.unescape(filters[1][0]))) == ["a1", "a0"]
    assert 'type="hidden" name="severity" value="warning"' in page


def test_the_rules_view_leads_to_every_agent_in_a_state(port, runtime):
    runtime.views += [view(AgentKey(f"more-{number}")) for number in range(4)]
    row = next(row for row in port.get("/rules").text.split("<tr>") if "<b>retry_storm</b>" in row)
    assert re.findall(r"agent\?agent=([\w-]+)", row) == ["support"]
    rest = port.get(html.unescape(re.search(r'href="\.([^"]+)">5 watching', row)[1])).text
    assert re.findall(r"agent\?agent=([\w-]+)", rest) == ["billing", "more-0", "more-1", "more-2", "more-3"]
