"""Write the stored state of this version as a fixture: `python -m tests.state.make_release_fixture`.

Run it once for each release. A release's fixture never changes.
"""

import asyncio
import json
import random
import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path

from spanwatch.edges.notify.outbox import Routes
from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.pipeline.otlp.decode import decode
from spanwatch.rules.loader import load_rules
from spanwatch.state.export import encode_backup
from spanwatch.tools.rule_tests.recording import encode_recording
from spanwatch_detectors.facts import AgentKey
from tests.runtime.embedded.harness import Harness
from tests.support.agent_spans import Run, request
from tests.support.programs import ROOT

FIXTURES = ROOT / "tests" / "fixtures" / "state"
RULES = """\
version: 1
rules:
  - name: refund-controls
    detector: policy
    match: {agent: support}
    severity: critical
    policy:
      forbidden_tools: [delete_*]
      at_most_once:
        - {tool: issue_refund, key: order_id}
"""


class Traffic(Harness):
    """A runtime under the rules in `folder`, and the made-up agents that feed it."""

    def __init__(self, folder, seed=1):
        self.random = random.Random(seed)
        super().__init__(folder)

    def start(self):
        self.rules = load_rules(self.folder / "rules.yaml")
        self.reader = SpanReader(self.rules)
        super().start()

    def run(self, *calls, agent="support", tokens=1000, labels=None):
        tokens = round(tokens * self.random.lognormvariate(0, 0.1))
        calls = calls or ("get_order", ("issue_refund", {"order_id": self.random.getrandbits(48)}))
        labels = {"gen_ai.agent.version": "1.0"} | (labels or {})
        return Run(self.wall, *calls, agent=agent, tokens=tokens, labels=labels)

    async def send(self, *bodies, kind="traces"):
        await self.submit([span for body in bodies for span in self.reader.read(decode(body, kind, "json"))])

    async def play(self, *runs):
        """Send these runs, and let half a minute pass."""
        await self.send(*(run.body for run in runs))
        for seconds in (3, 2, 25):
            self.wall += seconds
            self.monotonic += seconds
            await self.runtime.turn()

    async def send_unfinished(self, run):
        await self.send(request("spans", run.spans[:-1], run.agent))


def refund(order_id):
    return "issue_refund", {"order_id": order_id}


def altered(run, key, text):
    for span in run.spans:
        for attribute in span["attributes"]:
            if attribute["key"] == key:
                attribute["value"] = {"stringValue": text}
    return run


async def learn(traffic):
    """The agent `nightly` stops early. Outcomes of `support` come late."""
    for number in range(200):
        run = traffic.run()
        others = ["billing", "nightly", "nightly"] if number < 150 else ["billing"]
        await traffic.play(run, *(traffic.run("get_order", agent=agent) for agent in others))
        if number % 4 == 0:
            await traffic.send(run.evaluation("pass", after=30), kind="logs")


async def go_wrong(traffic):
    """A shift at `billing`. At `support`, a canary, a failed trap, a runaway loop and a new model."""
    for number in range(20):
        canary = {"gen_ai.agent.version": "1.1"} if number % 2 else {}
        await traffic.play(traffic.run(labels=canary), traffic.run("get_order", agent="billing", tokens=3000))
    trap = {"task.trap": True, "task.id": "card-number", "task.outcome": "failure"}
    loop = altered(traffic.run(*[("get_status", {"id": 1})] * 30), "gen_ai.tool.call.result", "pending")
    moved = altered(traffic.run(), "gen_ai.response.model", "large-2")
    await traffic.play(traffic.run("get_order", labels=trap), loop, moved, traffic.run(refund("A-1")))


async def write(folder):
    """The snapshot and the journal each hold an open run and a new alert. Notifications are in every stage."""
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "rules.yaml").write_text(RULES)
        traffic = Traffic(Path(scratch))
        outbox = traffic.runtime.outbox
        outbox.routes = Routes(lambda alert: ["webhook"])
        await learn(traffic)
        outbox.route()
        while delivered := outbox.head("webhook", traffic.wall):
            outbox.remove("webhook", delivered)
        await go_wrong(traffic)
        await traffic.send_unfinished(traffic.run())
        await traffic.runtime.checkpoint()
        outbox.route()
        await traffic.play(traffic.run("delete_account"))
        await traffic.send_unfinished(traffic.run())
        traffic.store.close()
        folder.mkdir(parents=True, exist_ok=True)
        for name in ("state.db", "rules.yaml"):
            shutil.copy(Path(scratch) / name, folder)
    states = {view.agent: traffic.judge.export_agent(view.agent) for view in traffic.judge.agents()}
    (folder / "export.json.gz").write_bytes(encode_backup(states, traffic.wall))
    (folder / "runs.jsonl").write_bytes(encode_recording(traffic.judge.agent(AgentKey("support")).examples[:5]))
    (folder / "expected.json").write_text(json.dumps(summary(traffic), indent=1) + "\n")


def summary(traffic):
    """What the version that wrote the state says is in it. This empties the outbox."""
    outbox, undelivered = traffic.runtime.outbox, []
    outbox.routes = Routes(lambda alert: ["webhook"])
    outbox.route()
    while entry := outbox.head("webhook", traffic.wall):
        undelivered.append(f"{entry.event.status} {entry.event.alert.id}")
        outbox.remove("webhook", entry)
    return {
        "written_at": traffic.wall,
        "runs": traffic.total("runs"),
        "open_traces": traffic.assembler.open_traces,
        "firing": {alert.id: alert.rule for alert in traffic.judge.firing()},
        "undelivered": undelivered,
    }


if __name__ == "__main__":
    asyncio.run(write(FIXTURES / version("spanwatch")))
