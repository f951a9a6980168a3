"""Kinds of request within a task type, found by leader clustering (Hartigan, 1975) of TF-IDF vectors.

A request joins the most similar topic, or founds one. Only what the user asked counts: if what the agent did had a
say, a fault would become a topic and be learnt.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from msgspec import Struct, field

from spanwatch_detectors.arrays import FLOAT, Array, zeros
from spanwatch_detectors.features.request_words import BUCKETS, buckets_of
from spanwatch_detectors.parameters import active

MAX_TOPICS = 128
_MAX_COUNT = 255
_MAX_TOOLS, _TOOLS_SHOWN = 12, 3
UNCOMMON = 0
"""Stands for the requests of a task type whose topics have no baseline yet. They share one."""


class Topic(Struct):
    """One kind of request. Its number is even, and the next one stands for the later turns of its chats."""

    number: int
    task_type: str
    runs: int = 0
    weight: float = 0.0
    """Its runs, faded, as of the run numbered `seen`."""
    seen: int = 0
    tools: dict[str, int] = field(default_factory=dict)
    """How many of its runs called each tool. This only describes it."""
    counts: bytearray = field(default_factory=bytearray)
    """How many of its first requests had each bucket. The direction of this vector is its centre."""

    def note_tools(self, tools: Iterable[str]) -> None:
        for tool in dict.fromkeys(tools):
            if tool not in self.tools and len(self.tools) >= _MAX_TOOLS:
                del self.tools[min(self.tools, key=self.tools.__getitem__)]
            self.tools[tool] = self.tools.get(tool, 0) + 1

    def usual_tools(self) -> tuple[str, ...]:
        ranked = sorted(self.tools, key=lambda tool: -self.tools[tool])[:_TOOLS_SHOWN]
        return tuple(tool for tool in ranked if self.tools[tool] * 3 >= self.tools[ranked[0]])


class Match(Struct, frozen=True, gc=False):
    """The topic that a request belongs to."""

    number: int
    fit: float = 1.0
    """From 0 for a request that is barely similar enough to the topic, to 1 for one that is as similar as usual."""


class Topics(Struct):
    """The topics of one stream."""

    known: list[Topic] = field(default_factory=list)
    shares: Array = field(default_factory=lambda: zeros(1, BUCKETS), name="centres")
    """One row, with the share of all requests that have each bucket."""
    runs: int = 0
    founded: int = 0
    usual_closeness: float = 0.0
    """The moving mean of how far requests' similarity to their topics exceeds the least that will do."""

    def __post_init__(self) -> None:
        # Stored state may have each topic's centre as a further row of shares, which takes four times the memory.
        for topic, centre in zip(self.known, self.shares[1:], strict=False):
            topic.counts = bytearray(np.rint(centre * min(topic.runs, _settling_runs())).astype(np.uint8).data)
        self.shares = self.shares[:1].copy()

    def is_whole(self) -> bool:
        return self.shares.shape == (1, BUCKETS) and all(len(topic.counts) == BUCKETS for topic in self.known)

    def find(self, number: int) -> Topic | None:
        return next((topic for topic in self.known if topic.number == opening(number)), None)

    def nearest(self, task_type: str, sketch: bytes) -> Topic | None:
        place, _ = self._nearest(task_type, buckets_of(sketch))
        return None if place is None else self.known[place]

    def assign(self, task_type: str, sketch: bytes) -> tuple[Topic, float, Topic | None]:
        """The request's topic, its `Match.fit`, and the topic that was dropped to make room."""
        p, buckets, dropped = active(), buckets_of(sketch), None
        self.runs += 1
        _move(self.shares[0], buckets, min(self.runs, p.agent_max_runs))
        place, similarity = self._nearest(task_type, buckets)
        fit = 1.0 if place is None else self._fit(similarity - p.topic_similarity)
        if place is None:
            self.founded += 1
            new = Topic(2 * self.founded, task_type, counts=bytearray(BUCKETS))
            if len(self.known) < MAX_TOPICS:
                place = len(self.known)
                self.known.append(new)
            else:
                place = min(range(len(self.known)), key=lambda place: self._weight(self.known[place]))
                dropped, self.known[place] = self.known[place], new
        topic = self.known[place]
        topic.runs, topic.weight, topic.seen = topic.runs + 1, self._weight(topic) + 1, self.runs
        # The centre settles, so that a topic cannot wander off from the baseline that was learnt for it.
        if topic.runs <= _settling_runs():
            np.frombuffer(topic.counts, np.uint8)[buckets] += 1
        return topic, fit, dropped

    def evict(self, task_type: str) -> None:
        self.known = [topic for topic in self.known if topic.task_type != task_type]

    def _fit(self, closeness: float) -> float:
        joined = min(self.runs - self.founded, active().agent_min_runs)
        self.usual_closeness += (closeness - self.usual_closeness) / max(joined, 1)
        return min(closeness / max(self.usual_closeness, 1e-6), 1.0) ** 2

    def _weight(self, topic: Topic) -> float:
        return float(topic.weight * (1 - 1 / active().agent_max_runs) ** (self.runs - topic.seen))

    def _nearest(self, task_type: str, buckets: Array) -> tuple[int | None, float]:
        """The place of the topic that a request would join, and their similarity."""
        p = active()
        places = [place for place, topic in enumerate(self.known) if topic.task_type == task_type]
        if not places:
            return None, 0.0
        runs = min(self.runs, p.agent_max_runs)
        squared_idf = np.square(np.log(self.shares[0] * (runs / (runs + 1)) + 0.5 / (runs + 1)))
        counts = np.frombuffer(b"".join([self.known[place].counts for place in places]), np.uint8)
        centres, own = counts.reshape(-1, BUCKETS).astype(FLOAT), squared_idf[buckets]
        products = centres.take(buckets, 1).dot(own)
        squares = np.square(centres, out=centres).dot(squared_idf)
        cosines = (products / np.sqrt(squares * sum(own.tolist()) + 1e-20)).tolist()
        # Of topics that fit about as well, the commonest wins. Twins that chance has founded then die out.
        least = max(p.topic_similarity, max(cosines) - p.topic_similarity / 2)
        close = [each for each, cosine in enumerate(cosines) if cosine >= least]
        best = max(close, key=lambda each: self.known[places[each]].runs, default=None)
        return (None, 0.0) if best is None else (places[best], max(float(cosines[best]), p.topic_similarity))


def opening(number: int) -> int:
    return number - number % 2


def later_turns(number: int) -> int:
    return opening(number) + 1


def _settling_runs() -> int:
    return min(active().warm_up_runs, _MAX_COUNT)


def _move(centre: Array, buckets: Array, runs: float) -> None:
    centre *= 1 - 1 / runs
    centre[buckets] += 1 / runs
