"""Choose the baseline that a run is compared with: its topic's, or else one that it shares."""

from __future__ import annotations

from itertools import takewhile
from zlib import crc32

from msgspec import Struct

from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.parameters import active
from spanwatch_detectors.stats import takeover
from spanwatch_detectors.stats.baseline import TaskBaseline
from spanwatch_detectors.stats.state import MonitorState
from spanwatch_detectors.stats.topics import UNCOMMON, Match, Topic, later_turns, opening


class Placement(Struct, frozen=True, gc=False):
    """Where a run belongs within its task type. A topic of None is the task type's own baseline."""

    topic: int | None = None
    """The run is compared with this one, and learnt by it."""
    also: tuple[int | None, ...] = ()
    """These are not in use, and learn it too."""
    own: Match | None = None
    """The topic of its request, whether or not that has a baseline."""


_NO_TOPIC = Placement()


def place(state: MonitorState, run: RunFacts) -> Placement:
    """Find a new run's topic, which may found one."""
    topics = state.baseline.topics
    if takeover.is_complete(state, run.task_type):
        _start_afresh(state, run.task_type)
    # What users say later depends on what the agent did, so a chat keeps the topic that it opened with.
    number = state.conversations.topic_of(run.conversation, run.ended)
    topic, fit = None if number is None else topics.find(number), 1.0
    if topic and topic.task_type == run.task_type:
        number = later_turns(topic.number)
    elif run.request and not run.small_talk:
        topic, fit, dropped = topics.assign(run.task_type, run.request)
        number = topic.number
        if dropped:
            _drop(state, dropped)
    else:
        topic = number = None
    if topic and not state.shifts:
        topic.note_tools(call.scope for call in run.calls)
    placement = _placement(state, run, number, fit)
    if placement.topic is not None:
        takeover.note(state, run, placement.topic)
    return placement


def recall(state: MonitorState, run: RunFacts) -> Placement:
    """The same of a run that is looked at again. Nothing is learnt of its request."""
    topics = state.baseline.topics
    if not topics.known:
        return _placement(state, run, None)
    since = takewhile(lambda row: row.at >= run.ended, reversed(state.rows))
    row = next((row for row in since if row.at == run.ended and row.trace_id == run.trace_id), None)
    if row and row.topic and topics.find(row.topic):
        return _placement(state, run, row.topic)
    topic = topics.nearest(run.task_type, run.request) if run.request else None
    return _placement(state, run, topic.number if topic else None)


def _placement(state: MonitorState, run: RunFacts, number: int | None, fit: float = 1.0) -> Placement:
    task = state.baseline.tasks.get(run.task_type)
    if number is None and not (task and task.topics):
        return _NO_TOPIC
    shared = UNCOMMON if number is None or number == opening(number) else later_turns(UNCOMMON)
    stratum = task.topics.get(number) if task and number else None
    strata = (number,) if number and stratum and stratum.runs else (shared, number) if number else (shared,)
    own = None if number is None else Match(number, fit)
    if task and task.runs and not task.by_topic:
        return Placement(None, strata, own)
    is_sampled = task and task.by_topic and _is_sampled(task, run) and not takeover.is_under_way(state, run.task_type)
    return Placement(strata[0], (*strata[1:], None) if is_sampled else strata[1:], own)


def _is_sampled(task: TaskBaseline, run: RunFacts) -> bool:
    """The task type's own baseline is kept for a takeover. Each run is measured again for it, so it takes a sample."""
    p = active()
    return crc32(run.trace_id.encode()) % min(1 + int(task.runs) // p.warm_up_runs, p.refit_max_interval) == 0


def _start_afresh(state: MonitorState, task_type: str) -> None:
    state.drop_topics(task_type)
    for row in state.all_rows():
        if row.task_type == task_type:
            row.topic = None
    state.pack()


def _drop(state: MonitorState, topic: Topic) -> None:
    numbers = topic.number, later_turns(topic.number)
    state.pending.queue = [sample for sample in state.pending.queue if sample.topic not in numbers]
    state.baseline.topics_dropped += topic.runs > 1
    for tests in state.tests.values():
        tests.by_topic.get(topic.task_type, {}).pop(topic.number, None)
    if task := state.baseline.tasks.get(topic.task_type):
        for number in numbers:
            task.topics.pop(number, None)
