"""Today's code on what each release stored."""

import json
import shutil
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from msgspec import convert, msgpack

from spanwatch.edges.notify.outbox import Outbox
from spanwatch.pipeline.assembly.assembler import Assembler
from spanwatch.pipeline.judging.judge import Judge
from spanwatch.pipeline.judging.saving import check_export
from spanwatch.rules.loader import load_rules
from spanwatch.runtime.embedded.pipeline import decode_record
from spanwatch.runtime.embedded.recovery import corrections
from spanwatch.runtime.embedded.store import Store
from spanwatch.state.export import decode_backup
from spanwatch.tools.rule_tests.recording import encode_recording, read_recording
from spanwatch_detectors import arrays
from spanwatch_detectors.registry import GIVE_WAY, detectors, sentinel_of
from tests.runtime.embedded.harness import SETTINGS
from tests.state.make_release_fixture import FIXTURES, Traffic, refund, summary
from tests.support.daemon import Daemon
from tests.support.judging import load_snapshot
from tests.support.programs import wait_for

SENTINELS = {"config_change", "model_change", "policy", "silence", "tool_loop", "trap"}


@pytest.fixture(params=sorted(path.parent.name for path in FIXTURES.glob("*/expected.json")))
def folder(request, tmp_path):
    return shutil.copytree(FIXTURES / request.param, tmp_path / "data")


@pytest.fixture
def expected(folder):
    return json.loads((folder / "expected.json").read_text())


@pytest.fixture
def store(folder):
    with closing(Store(folder, 2**30)) as opened:
        yield opened


@pytest.fixture
def traffic(folder, expected):
    """It starts a minute after the release stopped."""
    started = Traffic(folder, seed=2)
    started.wall = expected["written_at"]
    started.crash(down_for=60)
    yield started
    started.store.close()


def lost(old, new, place=""):
    """Each place where a stored value is missing or altered. Records may have gained fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        keys = {key: next((k for k in new if not lost(key, k)), None) for key in old if key not in new}
        return [
            each
            for key, value in old.items()
            for each in lost(value, new.get(keys.get(key, key), "missing"), f"{place}.{key}")
        ]
    if isinstance(old, list | tuple) and isinstance(new, list | tuple) and len(old) <= len(new):
        return [each for n, value in enumerate(old) for each in lost(value, new[n], f"{place}[{n}]")]
    return [] if old == new or repr(old) == repr(new) == "nan" else [place]


def test_a_lost_value_is_noticed():
    old = {"kept": 1, "gone": 2, "rows": {(1, 2): [3, 4]}, "short": [5]}
    new = {"kept": 1, "added": 6, "rows": {(1, 2, 0): [3, 0, 7]}, "short": []}
    assert lost(old, new) == [".gone", ".rows.(1, 2)[1]", ".short"]


def test_every_value_of_the_judge_survives_a_load_and_a_save(store):
    stored = store.part("judge")
    snapshot, found = load_snapshot(stored), set()
    for state in snapshot.agents:
        memories = state.learned.sentinels
        for key, plain in memories.items():
            kind = sentinel_of(detectors()[name := key.split()[0]]).state_type
            memories[key] = convert(plain, kind)
            if memories[key] != kind():
                found.add(name)
    assert found == SENTINELS
    assert lost(msgpack.decode(stored), msgpack.decode(arrays.encode(snapshot))) == []


def test_a_restored_judge_keeps_its_rollout_outcomes_and_alerts(store, folder):
    judge = Judge(load_rules(folder / "rules.yaml"))
    judge.restore(store.part("judge"))
    old, new = msgpack.decode(store.part("judge")), msgpack.decode(judge.snapshot())
    [support] = [state for state in old["agents"] if state["agent"][0] == "support"]
    assert list(support["knowledge"]["rollouts"]["trials"]) == ["1.1"]
    assert support["briefs"]
    for state in old["agents"]:
        # A restore fits the arrays to today's signals, so only the size of each baseline has to stay.
        for monitor in state["knowledge"]["monitors"].values():
            runs = monitor["baseline"]["runs"]
            monitor.clear()
            monitor["baseline"] = {"runs": runs}
    assert lost(old, new) == []


def test_every_value_of_the_other_parts_survives_a_load_and_a_save(store, folder):
    for name, holder in {"assembler": Assembler(load_rules(folder / "rules.yaml")), "outbox": Outbox()}.items():
        holder.restore(store.part(name))
        assert lost(msgpack.decode(store.part(name)), msgpack.decode(holder.snapshot())) == []
    records = list(store.journal())
    assert records
    for record in records:
        assert lost(msgpack.decode(record), msgpack.decode(msgpack.encode(decode_record(record)))) == []


def test_every_value_of_an_export_and_a_recording_survives(folder):
    states = decode_backup((folder / "export.json.gz").read_bytes(), "export")
    assert [key.name for key in states] == ["billing", "nightly", "support"]
    for state in states.values():
        assert lost(msgpack.decode(state)["knowledge"], msgpack.decode(arrays.encode(check_export(state)))) == []
    files = (folder / "runs.jsonl").read_bytes(), encode_recording(read_recording(folder / "runs.jsonl"))
    old, new = ({run["trace_id"]: run for run in map(json.loads, text.splitlines()[1:])} for text in files)
    assert old
    assert lost(old, new) == []


async def test_alerts_fire_under_the_same_ids_and_notifications_wait(traffic, expected):
    assert corrections(traffic.judge, traffic.runtime.outbox, traffic.wall) == []
    await traffic.runtime.checkpoint()
    traffic.crash()
    assert summary(traffic) == expected | {"written_at": traffic.wall}


async def test_healthy_traffic_pages_nobody_and_ends_the_shift(traffic, expected):
    summary(traffic)
    for number in range(150):
        version = {"gen_ai.agent.version": "1.1"} if number % 2 else {}
        others = (traffic.run("get_order", agent=agent) for agent in ("billing", "nightly"))
        await traffic.play(traffic.run(labels=version), *others)
    events = traffic.runtime.outbox.route()
    assert [event.alert.headline for event in events if event.status == "firing"] == []
    resolved = {event.alert.id for event in events if event.alert.resolution == "recovered"}
    assert {"token_usage", "silence"} <= {expected["firing"][alert_id] for alert_id in resolved}
    assert traffic.total("runs") == expected["runs"] + expected["open_traces"] + 3 * 150


async def test_new_detectors_warm_up_quietly_beside_the_old_baselines(traffic):
    def states():
        view = next(view for view in traffic.judge.agents() if view.agent.name == "nightly")
        return [next(rule.state for rule in view.rules if rule.rule == name) for name in ("tool_calls", "failed_runs")]

    await traffic.play(traffic.run("get_order", agent="nightly"))
    assert states() == ["watching", "learning"]
    for _ in range(35):
        await traffic.play(traffic.run("get_order", agent="nightly"))
    assert states() == ["watching", "watching"]
    assert [alert for alert in traffic.judge.firing() if GIVE_WAY.intersection(alert.detectors)] == []


async def test_what_was_learnt_still_catches_faults(traffic):
    """Only the policy's notes know of the first refund, and a new baseline would take the tokens for normal."""
    await traffic.play(traffic.run(refund("A-1")))
    for _ in range(15):
        await traffic.play(traffic.run("get_order", agent="nightly", tokens=3000))
    texts = [each.text for alert in traffic.judge.firing() for each in alert.evidence if each.detector == "policy"]
    assert any("issue_refund" in text for text in texts)
    assert ("nightly", "token_usage") in {(alert.agent.name, alert.rule) for alert in traffic.judge.firing()}


@contextmanager
def webhook():
    """Gives its URL, and a list that grows by `"<status> <alert id>"` with each post."""
    posts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            posts.append(f"{body['status']} {body['id']}")
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", posts
        server.shutdown()


def test_a_real_daemon_carries_on_and_sends_each_waiting_notification_once(folder, expected):
    with webhook() as (url, posts):
        timing = {name: getattr(SETTINGS, name) for name in ("grace", "reorder_window", "idle_timeout")}
        daemon = Daemon(folder.parent, rules=folder / "rules.yaml", webhook_url=url, **timing)
        for _ in range(2):
            with daemon.running():
                wait_for(lambda: len(posts) >= len(expected["undelivered"]), "the waiting notifications")
                firing = {alert["id"]: alert["rule"] for alert in daemon.json("/api/v1/alerts")["alerts"]}
                assert firing == expected["firing"]
    assert posts == expected["undelivered"]
