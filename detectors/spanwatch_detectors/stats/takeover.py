"""Tell a rewording of all requests from a new kind of request.

A new request template, or the loss of requests from the spans, looks like a new topic, and a change that came with it
would be learnt as that topic's nature. It differs in that the established topics stop. Once they have stopped for
longer than a batch job would displace them, the task type's own baseline is used again, and topics are learnt afresh.
"""

from __future__ import annotations

from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.parameters import active
from spanwatch_detectors.stats.baseline import TaskBaseline
from spanwatch_detectors.stats.sampling import YEAR
from spanwatch_detectors.stats.state import MonitorState
from spanwatch_detectors.stats.topics import UNCOMMON, opening


def note(state: MonitorState, run: RunFacts, topic: int) -> None:
    """Keep count of the runs that established topics would usually have had by now, and have not."""
    p, baseline = active(), state.baseline
    task, rows = baseline.task(run.task_type), state.task_rows.get(run.task_type)
    # While an alert holds the baseline, every topic is soon outnumbered.
    if not (rows and opening(topic) in task.topics) or task.runs < p.task_test_runs or _is_held(state, run.task_type):
        return
    missing = state.missing_runs.pop(run.task_type, 0.0)
    # A chat's turns all have the topic of its first, so each says less than the one before.
    turn = state.conversations.turn(run.conversation, run.ended)
    if _is_established(state, task, opening(topic)):
        missing -= p.takeover_setback / turn
    else:
        # Time is what counts, as a batch that comes on top of the usual traffic stops nothing.
        rate = state.traffic.runs_per_year / YEAR * min(task.all_runs / max(baseline.runs, 1), 1)
        missing += min(max(run.ended - rows[-1].at, 0.0) * rate, p.takeover_setback) / turn
    if missing > 0:
        state.missing_runs[run.task_type] = missing


def is_under_way(state: MonitorState, task_type: str) -> bool:
    """Whether the task type's runs should wait to be learnt, until it is clear what they are."""
    return state.missing_runs.get(task_type, 0.0) > active().takeover_setback


def is_complete(state: MonitorState, task_type: str) -> bool:
    if state.missing_runs.get(task_type, 0.0) < active().takeover_runs:
        return False
    # An alert would end with its topic, and the same change would page again.
    return not any(shift.subset.topic and shift.subset.task_type == task_type for shift in state.shifts)


def _is_established(state: MonitorState, task: TaskBaseline, topic: int) -> bool:
    stratum = task.topics[topic]
    if topic == UNCOMMON:
        # A request like no other is the usual thing only where most requests are.
        repeats = sum(
            max(each.runs - 1, 0) for number, each in task.topics.items() if UNCOMMON < number == opening(number)
        )
        return stratum.runs > repeats
    # Under suspicion the runs of all topics wait, so a new one must have far more than its share of those that do.
    usual_backlog = len(state.pending.queue) / max(state.baseline.runs, 1)
    return stratum.runs > 1 and stratum.backlog <= stratum.runs * max(active().takeover_setback * usual_backlog, 1)


def _is_held(state: MonitorState, task_type: str) -> bool:
    subsets = (shift.subset for shift in state.shifts if shift.holds_baseline)
    return any(each.task_type in (None, task_type) and not (each.topic or each.segment) for each in subsets)
