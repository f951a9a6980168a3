"""Bounds on what correlated runs can prove: those of one second, and those of one conversation."""

from __future__ import annotations

import numpy as np
from msgspec import Struct, field

from spanwatch_detectors.arrays import Array

YEAR = 365.25 * 86400
BURST_RUNS = 2000.0
RUNS_PER_SECOND = 2.0
QUIET_SECONDS = 30.0

CONVERSATION_SECONDS = 6 * 3600.0
MAX_CONVERSATIONS = 500
MAX_TURNS = 300
_TURNS_LEARNT = 5
_SOLE_LEAD = 15
_ELECTION_RUNS = 30


class Traffic(Struct):
    """Picks the runs to test. Past two a second, more say nothing new within the minutes that a shift must last."""

    allowance: float = BURST_RUNS
    last_at: float | None = None
    tested: float = 0.0
    seconds: float = 0.0

    def takes(self, at: float, task_tested_at: float | None) -> bool:
        elapsed = 0.0 if self.last_at is None else min(max(at - self.last_at, 0.0), 7 * 86400)
        self.last_at = at if self.last_at is None or at < self.last_at - 86400 else max(at, self.last_at)
        self.allowance = min(BURST_RUNS, self.allowance + elapsed * RUNS_PER_SECOND)
        self.seconds += elapsed
        if self.allowance >= 1:
            self.allowance -= 1
        elif task_tested_at is not None and abs(at - task_tested_at) < QUIET_SECONDS:
            return False
        self.tested += 1
        if self.seconds > 14 * 86400 and self.tested > 100:
            self.tested, self.seconds = self.tested / 2, self.seconds / 2
        return True

    @property
    def runs_per_year(self) -> float:
        return (self.tested + 1) / (self.seconds + 60) * YEAR


class Conversation(Struct, array_like=True):
    began: float
    turns: int = 1
    worth: Array | None = None
    """The log of its turns' mean return."""


class Conversations(Struct):
    """A conversation is worth the mean of its turns' returns: one run's evidence, and fair however alike they are."""

    open: dict[int, Conversation] = field(default_factory=dict)
    favourite: int | None = None
    lead: int = 0
    runs: int = 0
    has_chats: bool = False
    """Many libraries give every run an id of its own, and then no returns need be kept."""

    def temper(self, conversation: int | None, at: float, gains: Array) -> Array:
        if self.runs < _ELECTION_RUNS:
            self._elect(conversation)
        # An id that nearly every run has carried from the start, or that never ends, names a process and no chat.
        if conversation is None or self._is_process(conversation):
            return gains
        known = self.open.pop(conversation, None)
        if known is None or at - known.began > CONVERSATION_SECONDS:
            known = Conversation(at, worth=gains if self.has_chats else None)
        elif known.turns >= MAX_TURNS:
            known.began = at
        else:
            before = np.zeros_like(gains) if known.worth is None else known.worth
            known.worth = np.log((np.exp(before) * known.turns + np.exp(gains)) / (known.turns + 1))
            known.turns, self.has_chats, gains = known.turns + 1, True, known.worth - before
        self.open[conversation] = known
        if len(self.open) > MAX_CONVERSATIONS:
            del self.open[next(iter(self.open))]
        return gains

    def teaches(self, conversation: int | None) -> bool:
        """Whether its latest turn may be learnt. One long chat must not become what is normal."""
        known = None if conversation is None else self.open.get(conversation)
        if known is None or self._is_process(conversation):
            return True
        return known.turns <= _TURNS_LEARNT or known.turns % (2 * _TURNS_LEARNT) == 0

    def _is_process(self, conversation: int | None) -> bool:
        return conversation == self.favourite and self.lead >= _SOLE_LEAD

    def _elect(self, conversation: int | None) -> None:
        self.runs += 1
        if self.lead == 0:
            self.favourite = conversation
        self.lead += 1 if conversation == self.favourite else -1
