"""Keep an upgrade from paging where it corrects how an agent's spans are read.

The reader marks the spans that a new revision may read differently. The first marked run of an agent whose baselines
are older opens a short window. A change that begins in it is taken for the correction: it is recorded and learnt, and
raises no alert. An agent that shows no such change keeps all that it has.
"""

from __future__ import annotations

from spanwatch.pipeline.alerts.condition import Condition
from spanwatch.pipeline.alerts.model import Change
from spanwatch.pipeline.extract.names import is_embedding_model
from spanwatch.pipeline.extract.revisions import READING
from spanwatch.pipeline.judging import history
from spanwatch.pipeline.judging.agent import AgentJudge
from spanwatch.pipeline.judging.plan import RUNS, VERDICTS
from spanwatch.pipeline.judging.state import LearnedState, Rereading, Stream
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.stats import Monitor

ONSET_RUNS, ONSET_SECONDS = 30, 60.0
"""The window lasts until both have passed."""
PROOF_RUNS, PROOF_SECONDS = 300, 3600.0
"""A change that has not shown when both have passed is judged as any other, whenever it began."""
UNMARKED_RUNS = 1000
"""After this many runs without a mark, the agent is taken to be read as before."""


def note_run(learned: LearnedState, run: RunFacts) -> None:
    if learned.reading < READING:
        learned.unmarked_runs += 1
        is_marked = run.reading > learned.reading
        if is_marked or not learned.monitors or learned.unmarked_runs >= UNMARKED_RUNS:
            learned.reading, learned.unmarked_runs = READING, 0
            learned.rereading = Rereading(run.ended, run.ended) if is_marked and learned.monitors else None
        if is_marked:
            # A library that was mistaken for another would keep that one's cures.
            learned.dialects = list(run.dialects)
    if window := learned.rereading:
        window.runs += 1
        age = run.ended - window.since
        if window.runs <= ONSET_RUNS or age <= ONSET_SECONDS:
            window.until = max(window.until, run.ended)
        elif window.runs > PROOF_RUNS and age > PROOF_SECONDS:
            learned.rereading = None


def forget_false_runs(judge: AgentJudge) -> None:
    """Lone embeddings were once runs. No mark tells of their end, which would look like an outage."""
    state = judge.state
    if state.learned.reading >= READING or not any(map(_is_embedding, state.examples.recent)):
        return
    firing = {each.evidence.rule for each in state.incidents.conditions()}
    for bound in judge.plan.sentinel_rules:
        if bound.properties.on_idle and bound.rule.name not in firing:
            state.learned.sentinels.pop(bound.key, None)


def _is_embedding(run: RunFacts) -> bool:
    return not run.calls and bool(run.models) and all(is_embedding_model(use.model) for use in run.models)


def excuse(judge: AgentJudge, at: float) -> None:
    """Take from the new conditions those that the corrected reading explains."""
    learned = judge.state.learned
    if learned.rereading is None or not judge.found:
        return
    until, shifts = learned.rereading.until, judge.shifts()
    excused: list[Condition] = []
    has_moved = False
    for condition in judge.found:
        if condition.key in shifts:
            stream, shift = shifts[condition.key]
            is_read = shift.signal in _read_signals(stream, learned.monitors[stream])
            if is_read and not shift.is_fixed_limit and shift.since <= until:
                learned.monitors[stream].close(shift)
                excused.append(condition)
                has_moved = True
        elif at <= until and _is_renaming(judge, condition, at):
            excused.append(condition)
    if not excused:
        return
    judge.found = [each for each in judge.found if each not in excused]
    if has_moved:
        # Rare signals have changed with the one that showed it, and would prove it only after the window.
        for stream, monitor in learned.monitors.items():
            monitor.relearn(_read_signals(stream, monitor))
    _record(learned, learned.rereading.since, at, excused[0], has_moved)


def _read_signals(stream: Stream, monitor: Monitor) -> set[str]:
    """The signals that come from reading spans. Scores, and shares of verdicts, are what the user reports."""
    layout = monitor.layout
    if stream.channel == VERDICTS:
        return {name for name in layout.names if layout.signal(name).unit != "share"}
    return set(layout.names) if stream.channel == RUNS else set()


def _is_renaming(judge: AgentJudge, condition: Condition, at: float) -> bool:
    """A model, prompt or set of tools seems new when it is read differently, unless a new version came with it."""
    is_deploy = any(change.kind == "version" and change.at == at for change in judge.state.learned.changes)
    return judge.plan.detectors.properties[condition.evidence.detector].marks_change and not is_deploy


def _record(learned: LearnedState, since: float, at: float, condition: Condition, has_moved: bool) -> None:
    learned.changes = [each for each in learned.changes if each.at != at or each.kind in ("version", "reading")]
    trials = learned.rollouts.trials
    learned.rollouts.trials = {name: each for name, each in trials.items() if each.version or each.began != at}
    text = f"spanwatch now reads these spans differently, so this raised no alert: {condition.evidence.statement}"
    if has_moved:
        text += ". The baselines are learnt again"
    learned.changes.append(Change(kind="reading", at=since, old=None, new=str(READING), text=text))
    del learned.changes[: -history.MAX_CHANGES]
