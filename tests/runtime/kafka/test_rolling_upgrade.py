"""Workers of this version and of the last release in one group, and what the release makes of this one's records."""

import json
import time
from collections import Counter
from itertools import count

import msgspec
import pytest

from spanwatch.pipeline.extract.revisions import READING
from spanwatch.pipeline.judging.inputs import Act
from spanwatch.runtime.kafka.messages import Command, partition_of_agent
from spanwatch.runtime.kafka.stages import JudgingStage
from spanwatch.settings import CoreSettings
from spanwatch_detectors.facts import AgentKey
from tests.pipeline.judging.test_rereading import corrections, learnt
from tests.state.schema import DECLARED, RELEASED
from tests.state.schema_changes import changes
from tests.state.schema_text import from_text
from tests.support.alertmanager import alertmanager
from tests.support.cluster import PARTITIONS
from tests.support.daemon import fetch
from tests.support.judging import AGENT, STORM, changed, more_tokens, warm
from tests.support.kafka_load import CALLS_PER_RUN, Load, tally, wiping_run
from tests.support.on_call import OnCall, post
from tests.support.release import as_release, run_in_release
from tests.support.wire import agent_run, as_protobuf

KEPT_FROM_THE_RELEASE = {
    # An action is refused while an older worker runs, and a snapshot holds it apart from the timeline.
    "a record by name, type 'act'",
    # An older worker skips these queries, and nobody waits for its reply.
    *(f"'{subject}'" for subject in ("group", "incidents", "mutes", "put_mute", "unwritten")),
}


def test_the_release_can_decode_all_that_is_stored_now():
    """It ignores a field that it does not know, but a new value in a field that it knows stops it."""
    found = changes(from_text(DECLARED.read_text()), from_text(RELEASED[-1].read_text()))
    ignored = ("is gone", "is no longer read")
    in_kafka = [each for each in found if not each.place.startswith(("STATE_FILE", "RECORDING"))]
    refused = [each for each in in_kafka if each.breaks and not each.text.startswith(ignored)]
    assert [str(each) for each in refused if each.text.split(" takes ")[-1] not in KEPT_FROM_THE_RELEASE] == []


CARRY_ON = """
import json, msgspec
from spanwatch.rules.loader import load_rules
from spanwatch.runtime.kafka.stages import JudgingStage
from spanwatch.settings import CoreSettings
from spanwatch_detectors.runs import RunFacts

outcomes = []
for snapshot, runs in msgspec.msgpack.decode(sys.stdin.buffer.read(), type=list[tuple[bytes, list[RunFacts]]]):
    stage = JudgingStage(load_rules(), CoreSettings())
    stage.restore(snapshot)
    judge, events = stage.judge, []
    baseline = sum(each.baseline_runs for each in judge.agents()[0].task_types)
    for run in runs:
        judge.add(run, run.ended)
        events += judge.tick(run.ended)
    events = [(each.status, each.alert.detector) for each in events + judge.flush() if each.status != "updated"]
    errors = [rule.error for rule in judge.agents()[0].rules if rule.error]
    outcomes.append([baseline, events, [alert.id for alert in judge.firing()], errors])
print(json.dumps(outcomes))
"""


def stage_of(world):
    stage = JudgingStage(world.rules, CoreSettings())
    stage.judge.restore(world.judge.snapshot())
    return stage


def test_the_release_carries_on_from_a_snapshot_with_its_baselines_and_firing_alerts():
    reread = changed(reading=READING)
    healthy, failing, breaking = learnt(more_tokens(0.3)).play(90, reread), warm().play(40, STORM), warm()
    assert corrections(healthy)
    assert any(stream.rule for stream in next(iter(failing.judge._agents.values())).state.learned.monitors)
    [firing] = failing.firing
    handed_over, baselines = [], []
    for world, change in ((healthy, reread), (failing, STORM), (breaking, STORM)):
        stage = stage_of(world)
        list(stage.apply(Command(Act(agent=AGENT, alert_id=firing.id, kind="acknowledge"))))
        baselines.append(sum(each.baseline_runs for each in world.view.task_types))
        handed_over.append((stage.snapshot(), world.play(100, change).runs[-100:]))

    outcomes = json.loads(run_in_release(CARRY_ON, msgspec.msgpack.encode(handed_over)))
    assert outcomes[0] == [baselines[0], [], [], []]
    assert outcomes[1] == [baselines[1], [], [firing.id], []]
    assert outcomes[2][:2] == [baselines[2], [["firing", "retry_storm"]]]


def test_an_action_keeps_its_place_in_the_timeline_through_a_snapshot():
    world = warm()
    stage, restored = stage_of(world), stage_of(world)
    action = Act(agent=AGENT, alert_id="a", kind="acknowledge")
    for each in (action, world.facts(), action, world.facts()):
        list(stage.apply(Command(each)))
    restored.restore(stage.snapshot())
    assert restored.timeline == stage.timeline


AWAITS_ITS_TURN = """
import os, time
import spanwatch.runtime.kafka.runtime, spanwatch.runtime.service
while not os.path.exists({path!r}):
    time.sleep(0.05)
"""
FORGETS_OLDER_WORKERS_SOON = """
from spanwatch.runtime.kafka import older_workers
older_workers.GONE_AFTER = 2
"""


def prepared(cluster, path, prelude):
    """A worker that does its slow imports now, and joins when the result is called."""
    cluster.workers.remove(worker := cluster.add_worker(prelude + AWAITS_ITS_TURN.format(path=str(path))))

    def start():
        path.touch()
        cluster.workers.append(worker)
        return worker

    return start


@pytest.mark.kafka
def test_a_rolling_upgrade_and_a_rollback_lose_nothing_and_page_nothing_twice(broker, cluster, tmp_path):
    release, traces = as_release(), count(10**9)
    team, receiver = cluster.enter_context(OnCall()), cluster.enter_context(alertmanager(tmp_path))
    cluster.settings |= team.settings | {"alertmanager_urls": receiver.url}
    cluster.create_span_topic()

    def offend(phase):
        """A new agent in each partition breaks the policy."""
        names = {partition_of_agent(AgentKey(f"{phase}-{n}"), PARTITIONS): f"{phase}-{n}" for n in range(40)}.values()
        broker.produce(cluster.spans, [as_protobuf(wiping_run(next(traces), time.time() - 10, n)) for n in names])
        load.offenders.update(names)
        load.sent.update(names)
        cluster.wait(lambda: len(team.keys("trigger")) >= len(load.offenders), f"the pages of {phase}")

    def baseline():
        return cluster.metric("spanwatch_baseline_runs", agent="learner")

    def firing(worker):
        alerts = worker.json("/api/v1/alerts")["alerts"]
        return {f"spanwatch-{each['id']}" for each in alerts if each["status"] != "resolved"}

    def mute(worker):
        body = json.dumps({"agent": "nobody", "for": "1h"}).encode()
        return fetch(f"{worker.web_url}/api/v1/mutes", body, {"Content-Type": "application/json"})[0]

    history = [agent_run(next(traces), time.time() - 60 * n, service="learner", calls=CALLS_PER_RUN) for n in range(80)]
    broker.produce(cluster.spans, [b"".join(map(as_protobuf, history[1:]))])
    first, second = cluster.add_worker(release), cluster.add_worker(release)
    with Load(cluster, runs_per_second=10, offence_every=3600) as load:
        load.sent["learner"] = len(history) - 1
        first.wait_until_ready()
        start_new = prepared(cluster, tmp_path / "upgrade", FORGETS_OLDER_WORKERS_SOON)
        cluster.wait(lambda: team.keys("trigger"), "the first page")
        cluster.wait_for_runs(load.sent["learner"], agent="learner")
        learnt_before = cluster.wait(baseline, "the baseline")
        new = start_new()
        cluster.settle()
        assert cluster.terminate(first) == 0
        cluster.settle()
        start_release = prepared(cluster, tmp_path / "rollback", release)
        offend("upgrading")
        assert (mute(new), fetch(new.web_url)[0], fetch(second.web_url)[0]) == (503, 200, 200)

        assert cluster.terminate(second) == 0
        cluster.wait(lambda: mute(new) == 201, "the end of the upgrade")
        assert (baseline(), firing(new)) == (learnt_before, team.keys("trigger"))
        accepted, acknowledged, *_ = (body["id"] for body in team.webhook)
        post(new, f"/api/v1/alerts/{accepted}/accept")
        post(new, f"/api/v1/alerts/{acknowledged}/ack", by="kim")
        cluster.wait(lambda: team.keys("resolve") and team.keys("acknowledge"), "the actions")

        back = start_release()
        cluster.settle()
        offend("rolling-back")
        assert cluster.terminate(new) == 0
    outcome = tally(cluster, load, receiver, keeps_runs=False)

    assert outcome == dict.fromkeys(outcome, 0)
    assert (baseline(), firing(back)) == (learnt_before, team.keys("trigger") - team.keys("resolve"))
    ids = Counter({body["id"] for body in team.webhook})
    assert len(ids) == len(load.offenders)
    assert Counter(body["id"] for body in team.webhook if body["status"] == "firing") == ids
    triggers = [event["dedup_key"] for event in team.pagerduty if event["event_action"] == "trigger"]
    assert Counter(key.removeprefix("spanwatch-") for key in triggers) == ids
    assert len(receiver.notified("firing")) == len(ids)
    assert (team.keys("resolve"), cluster.documents("dead-letters")) == ({f"spanwatch-{accepted}"}, [])
