from random import Random

import pytest

from spanwatch.pipeline.otlp.decode import decode
from spanwatch.rules.loader import load_rules
from spanwatch.runtime.replay.runtime import Replay, read_runs
from spanwatch.settings import CoreSettings
from tests.support.wire import START, agent_run, as_json, json_lines, log_request, pairs, request

RULES = load_rules()
DAY = 86400
STEADY = [agent_run(n + 1, START + 60 * n) for n in range(200)]
END = START + 60 * len(STEADY)
SWAPPED = STEADY + [agent_run(1000 + n, END + 60 * n, model="model-2") for n in range(30)]


def play(requests):
    replay = Replay(RULES, CoreSettings())
    for each in requests:
        replay.add(decode(as_json(each)))
    return list(replay.play()), replay


def transitions(requests):
    return [(event.status, event.alert.detector) for event in play(requests)[0]]


def spans_of(document):
    return document["resourceSpans"][0]["scopeSpans"][0]["spans"]


def test_the_end_of_a_recording_closes_every_run_and_is_not_silence():
    events, replay = play(STEADY)
    assert (events, replay.runs) == ([], len(STEADY))


def test_an_alert_is_dated_when_the_daemon_would_have_fired():
    (event,) = play(SWAPPED)[0]
    ended = [END + 60 * n + 4 for n in range(30)]
    assert event.alert.detector == "model_change"
    assert event.at - CoreSettings().grace - CoreSettings().reorder_window in ended


def test_order_batching_and_repetition_do_not_matter():
    singles = [request(span) for each in SWAPPED for span in spans_of(each)]
    singles += singles[::7]
    Random(0).shuffle(singles)
    events, replay = play(singles)
    assert (events, replay.runs) == (play(SWAPPED)[0], len(SWAPPED))


@pytest.mark.parametrize("at", [0, END + 365 * DAY, 18_000_000_000])
@pytest.mark.parametrize("service", ["support", "other"])
def test_a_lone_run_with_a_wrong_date_changes_no_alert(at, service):
    assert transitions([*SWAPPED, agent_run(9999, at, service=service, model="model-2" if at else "model-1")]) == [
        ("firing", "model_change")
    ]


def test_a_lone_run_dated_tomorrow_makes_nobody_silent():
    assert transitions([*STEADY, agent_run(9999, END + DAY)]) == []


def test_two_recordings_months_apart_keep_their_dates_and_show_no_silence():
    later = [agent_run(1000 + n, END + 90 * DAY + 60 * n, model="model-2") for n in range(30)]
    events, replay = play(STEADY + later)
    assert "silence" not in [event.alert.detector for event in events]
    assert replay.judge.agents()[0].last_run_at == END + 90 * DAY + 60 * 29 + 4


@pytest.mark.parametrize("gap", [3 * 3600, 3 * DAY])
def test_a_real_gap_is_silence(gap):
    events, _ = play(STEADY + [agent_run(1000 + n, END + gap + 60 * n) for n in range(30)])
    assert (events[0].status, events[0].alert.detector) == ("firing", "silence")
    assert END < events[0].at < END + 3 * 3600
    assert events[-1].status == "resolved"


def runs_in(tmp_path, requests):
    (tmp_path / "spans").write_bytes(json_lines(requests))
    return list(read_runs([tmp_path / "spans"], RULES, CoreSettings(), pytest.fail))


def evaluation(at, values=None, **fields):
    score = {"gen_ai.evaluation.name": "helpfulness", "gen_ai.evaluation.score.value": 0.4} | (values or {})
    record = {"eventName": "gen_ai.evaluation.result", "timeUnixNano": at * 10**9, "attributes": pairs(score)}
    return log_request(record | fields)


def test_runs_are_listed_in_order_of_their_end(tmp_path):
    runs = runs_in(tmp_path, [agent_run(1, START + 100), agent_run(3, START + 200), agent_run(2, START)])
    assert [int(run.trace_id, 16) for run in runs] == [2, 1, 3]


def test_a_run_with_a_day_between_its_spans_is_whole(tmp_path):
    early, late = spans_of(agent_run(1, START)), spans_of(agent_run(1, START + DAY))
    (run,) = runs_in(tmp_path, [request(early[0], *late[1:]), STEADY[5]])[1:]
    assert (len(run.calls), run.complete) == (2, True)


@pytest.mark.parametrize(
    "late",
    [
        evaluation(START + 7 * DAY, traceId=f"{1:032x}", spanId=f"{1:016x}"),
        evaluation(START + 7 * DAY, {"gen_ai.response.id": "response-1"}),
    ],
    ids=["by trace", "by response"],
)
def test_a_score_from_a_week_later_joins_its_run(tmp_path, late):
    runs = runs_in(tmp_path, [late, *STEADY[:2]])
    assert [[outcome.score for outcome in run.outcomes] for run in runs] == [[0.4], []]
