"""Views built by hand, and a runtime that serves them and records what it is told."""

import random

from msgspec.structs import replace

from spanwatch.pipeline.alerts.fleet import FleetIncident, Member
from spanwatch.pipeline.alerts.incidents import with_action
from spanwatch.pipeline.alerts.model import Action, Alert, AnswerPair, Change, Evidence
from spanwatch.pipeline.judging.inputs import Act
from spanwatch.pipeline.judging.views import (
    AgentView,
    AlertDetail,
    FindingView,
    Level,
    ModelView,
    RuleView,
    RunPair,
    TaskTypeView,
    Totals,
)
from spanwatch_detectors.facts import (
    Admission,
    AdmissionKind,
    AgentKey,
    Answer,
    AnswerForm,
    ErrorKind,
    ModelUse,
    RunFacts,
    ToolCall,
)

NOW = 1_772_352_000.0  # 2026-03-01T08:00:00Z
SUPPORT = AgentKey("support", "production")
TRACE = "5b8efff798038103d269b633813fc60c"
SENTENCE = "I could not confirm that the refund went through."
CURE = "Record the answers."
SWAP = Change(kind="model", at=NOW - 900, old="m-1", new="m-2", text="The alias m now resolves to m-2 (was m-1).")


def run(agent=SUPPORT, **fields):
    usual = {
        "task_type": "refund",
        "trace_id": TRACE,
        "started": NOW - 310,
        "ended": NOW - 300,
        "calls": (
            ToolCall("get_order", "get_order", 0.12),
            ToolCall("refund", "payments:write", 2.0, error=ErrorKind.TRANSIENT, error_excerpt="503 from payments"),
            ToolCall("refund", "payments:write", 0.4, retry=True),
        ),
        "models": (ModelUse("m", "m-2"),),
        "input_tokens": 5200,
        "output_tokens": 310,
        "answer": Answer(AnswerForm(80), f"I sent it. {SENTENCE}", (Admission(AdmissionKind.UNVERIFIED, SENTENCE),)),
    }
    return RunFacts(agent=agent, **usual | fields)


def healthy_run(agent=SUPPORT, **fields):
    usual = {
        "trace_id": "1" * 32,
        "started": NOW - 2003,
        "ended": NOW - 2000,
        "calls": (ToolCall("get_order", "get_order", 0.11), ToolCall("refund", "payments:write", 0.4)),
        "answer": Answer(AnswerForm(40), "Your refund of $20 is on its way."),
    }
    return run(agent, **usual | fields)


def alert(agent=SUPPORT, **fields):
    text = "Retries per run rose from 0.1 to 1.4, mostly of refund."
    evidence = Evidence(
        rule="retry_storm",
        detector="retry_storm",
        text=text,
        since=NOW - 800,
        baseline=0.1,
        current=1.4,
        at_firing=0.6,
        nats=21.0,
        threshold=14.0,
        runs=12,
        task_types=("refund",),
        trace_ids=(TRACE,),
    )
    usual = {
        "id": "a1",
        "rule": "retry_storm",
        "detector": "retry_storm",
        "detectors": ("retry_storm",),
        "severity": "critical",
        "labels": {"alertname": "retry_storm"},
        "task_types": ("refund",),
        "headline": text,
        "summary": text,
        "trace_ids": (TRACE,),
        "since": NOW - 800,
        "fired_at": NOW - 240,
        "evidence": (evidence,),
        "changes": (SWAP,),
    }
    return Alert(agent=agent, **usual | fields)


def past_alert(agent=SUPPORT, **fields):
    usual = {"id": "a0", "fired_at": NOW - 7200, "resolved_at": NOW - 3600, "resolution": "recovered"}
    return alert(agent, **usual | {"since": NOW - 7300, "severity": "warning", "changes": ()} | fields)


def level(signal="retries", detector="retry_storm", values=None, **fields):
    dice = random.Random(signal)
    values = [dice.randint(0, 1 if i < 30 else 3) for i in range(60)] if values is None else values
    points = [(NOW - 30 * (len(values) - i), float(value)) for i, value in enumerate(values)]
    usual = {"unit": "", "baseline": 0.1, "low": 0.0, "high": 1.0, "current": 1.4, "points": points}
    return Level(signal=signal, detector=detector, **usual | fields)


def task_type(name="refund", runs=500, levels=None):
    levels = [level("tool_calls", "tool_calls"), level()] if levels is None else levels
    return TaskTypeView(name=name, totals=Totals(runs=runs), baseline_runs=300, last_run_at=NOW - 30, levels=levels)


def view(agent=SUPPORT, **fields):
    firing = "firing" if fields.get("firing") else "watching"
    usual = {
        "last_run_at": NOW - 30,
        "dialects": ["genai"],
        "task_types": [task_type()],
        "rules": [
            RuleView(rule="retry_storm", detector="retry_storm", state=firing, evaluated_at=NOW - 30, threshold=14),
            RuleView(rule="tool_calls", detector="tool_calls", state="watching", evaluated_at=NOW - 30),
            RuleView(rule="token_usage", detector="token_usage", state="learning", progress=0.4),
            RuleView(
                rule="summary_uncertainty", detector="summary_uncertainty", state="blind", missing="answer", cure=CURE
            ),
        ],
        "models": [ModelView(requested="m", resolved="m-2", first_seen=NOW - 900, last_seen=NOW - 30)],
        "changes": [SWAP],
        "firing": [],
        "examples": [run(agent), healthy_run(agent)],
        "alert_details": {"a1": AlertDetail(runs=[RunPair(bad=run(agent), healthy=healthy_run(agent))])},
    }
    return AgentView(agent=agent, **usual | fields)


def hostile(text):
    """A view and an alert with `text` wherever an agent can put text."""
    key = AgentKey(text, text, text)
    call = ToolCall(text, text + "!", 1.0, error=ErrorKind.OTHER, error_excerpt=text, sub_agent=text)
    answer = Answer(AnswerForm(9), text, (Admission(AdmissionKind.GUESSED, text),))
    odd = run(key, task_type=text, trace_id=text, calls=(call,), answer=answer, models=(ModelUse(text, text),))
    change = replace(SWAP, old=text, new=text, text=text)
    evidence = replace(alert().evidence[0], text=text, quotes=(text,), task_types=(text,), trace_ids=(text,))
    answers = AnswerPair(task_type=text, earlier=text, recent=text, earlier_trace_id=text, recent_trace_id=text)
    evidence = replace(evidence, answers=answers)
    fired = alert(
        key,
        dependency=text,
        segment={text: text},
        actions=(Action(kind="acknowledge", by=text, at=NOW, comment=text),),
        headline=text,
        task_types=(text,),
        trace_ids=(text,),
        evidence=(evidence,),
        changes=(change,),
    )
    shown = view(
        key,
        task_types=[task_type(text, levels=[level(text)])],
        rules=[RuleView(rule="own", detector="own", state="failed", error=text)],
        models=[ModelView(requested=text, resolved=text, first_seen=NOW, last_seen=NOW)],
        changes=[change],
        firing=[fired],
        examples=[odd],
        alert_details={
            "a1": AlertDetail(runs=[RunPair(bad=odd, healthy=replace(odd, calls=(replace(call, error=None),)))])
        },
        findings=[FindingView(detector="own", text=text, run=odd)],
    )
    return shown, fired


def outage(runtime, agents=3, dependency="db.internal"):
    """Make the runtime's only alerts those of one fleet incident, `f1`."""
    keys = [AgentKey(f"agent-{number}", "production") for number in range(agents)]
    runtime.history = [alert(key, id=f"m{number}", dependency=dependency) for number, key in enumerate(keys)]
    runtime.views = [view(each.agent, firing=[each]) for each in runtime.history]
    runtime.incidents = [FleetIncident(id="f1", members=list(map(Member.of, runtime.history)))]


class CannedRuntime:
    def __init__(self):
        self.history = [alert(), past_alert()]
        self.views = [view(firing=self.history[:1]), view(AgentKey("billing"))]
        self.levels_asked = 0
        self.told = []
        self.submitted = []
        self.incidents = []
        self.muting = []
        self.is_behind = False
        self.not_ready = self.wedged = self.failure = None

    def _answer(self, value):
        if self.failure:
            raise self.failure
        return value

    async def agents(self):
        return self._answer(self.views)

    async def agent(self, key, task_types=None):
        found = self._answer(next((known for known in self.views if known.agent == key), None))
        if found is None:
            return None
        shown = [t if task_types is None or t.name in task_types else replace(t, levels=[]) for t in found.task_types]
        self.levels_asked += sum(bool(task_type.levels) for task_type in shown)
        return replace(found, task_types=shown)

    async def alerts(self):
        return [replace(a, muted=any(mute.covers(a) for mute in self.muting)) for a in self._answer(self.history)]

    async def fleet_incidents(self):
        return self.incidents

    async def mutes(self):
        return self.muting

    async def add_mute(self, mute):
        self.muting.insert(0, self._answer(mute))

    async def remove_mute(self, mute_id, by=""):
        before, self.muting = self.muting, [mute for mute in self.muting if mute.id != mute_id]
        self.told.append((mute_id, by))
        return before != self.muting

    async def export_agent(self, key):
        return f"state of {key}".encode() if await self.agent(key) else None

    async def submit(self, steps):
        self.submitted += self._answer(steps)

    async def send_command(self, message):
        self.told.append(self._answer(message))
        if isinstance(message, Act) and not self.is_behind:
            self.history = [_after(a, message) if a.id == message.alert_id else a for a in self.history]

    def unready(self):
        return self.not_ready

    def stuck(self):
        return self.wedged


def _after(before, act):
    after = with_action(before, Action(kind=act.kind, by=act.by, at=NOW, comment=act.comment))
    return replace(after, resolved_at=NOW, resolution="accepted") if act.kind == "accept" else after


class CannedJudge:
    def __init__(self, runtime):
        self.agents = lambda **_: runtime.views
        self.agent = lambda key, **_: next(known for known in runtime.views if known.agent == key)
        self.alerts = lambda: runtime.history
