"""Choose the baseline that a run is compared with: its topic's, or else one that it shares."""

from __future__ import annotations

from itertools import takewhile

from msgspec import Struct

from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.stats.state import MonitorState
from spanwatch_detectors.stats.topics import UNCOMMON, Topic, later_turns, opening


class Placement(Struct, frozen=True, gc=False):
    """Where a run belongs within its task type. A topic of None is the task type's own baseline."""

    topic: int | None = None
    """The run is compared with this one, and learnt by it."""
    also: tuple[int, ...] = ()
    """These are not yet in use, and learn it too."""
    own: int | None = None
    """The topic of its request, whether or not that has a baseline."""


_NO_TOPIC = Placement()


def place(state: MonitorState, run: RunFacts) -> Placement:
    """Find a new run's topic, which may found one."""
    topics = state.baseline.topics
    # What users say later depends on what the agent did, so a chat keeps the topic that it opened with.
    number = state.conversations.topic_of(run.conversation, run.ended)
    topic = None if number is None else topics.find(number)
    if topic and topic.task_type == run.task_type:
        number = later_turns(topic.number)
    elif run.request and not run.small_talk:
        topic, dropped = topics.assign(run.task_type, run.request)
        number = topic.number
        if dropped:
            _drop(state, dropped)
    else:
        topic = number = None
    if topic and not state.shifts:
        topic.note_tools(call.scope for call in run.calls)
    return _placement(state, run.task_type, number)


def recall(state: MonitorState, run: RunFacts) -> Placement:
    """The same of a run that is looked at again. Nothing is learnt of its request."""
    topics = state.baseline.topics
    if not topics.known:
        return _placement(state, run.task_type, None)
    since = takewhile(lambda row: row.at >= run.ended, reversed(state.rows))
    row = next((row for row in since if row.at == run.ended and row.trace_id == run.trace_id), None)
    if row and row.topic and topics.find(row.topic):
        return _placement(state, run.task_type, row.topic)
    topic = topics.nearest(run.task_type, run.request) if run.request else None
    return _placement(state, run.task_type, topic.number if topic else None)


def _placement(state: MonitorState, task_type: str, number: int | None) -> Placement:
    task = state.baseline.tasks.get(task_type)
    if number is None and not (task and task.topics):
        return _NO_TOPIC
    shared = UNCOMMON if number is None or number == opening(number) else later_turns(UNCOMMON)
    stratum = task.topics.get(number) if task and number else None
    strata = (number,) if number and stratum and stratum.runs else (shared, number) if number else (shared,)
    if task and task.runs and not task.by_topic:
        return Placement(None, strata, number)
    return Placement(strata[0], strata[1:], number)


def _drop(state: MonitorState, topic: Topic) -> None:
    numbers = topic.number, later_turns(topic.number)
    state.pending.queue = [sample for sample in state.pending.queue if sample.topic not in numbers]
    state.baseline.topics_dropped += topic.runs > 1
    for tests in state.tests.values():
        tests.by_topic.get(topic.task_type, {}).pop(topic.number, None)
    if task := state.baseline.tasks.get(topic.task_type):
        for number in numbers:
            task.topics.pop(number, None)
