"""Bounds on what correlated runs can prove: those of one second, and those of one conversation."""

from __future__ import annotations

import numpy as np
from msgspec import Struct, field

from spanwatch_detectors.arrays import Array
from spanwatch_detectors.parameters import active

DAY = 86400
YEAR = 365.25 * DAY
MAX_CONVERSATIONS = 500


class Traffic(Struct):
    """A token bucket that picks the runs to test, and the rate at which it has picked them."""

    allowance: float = 2000.0
    last_at: float | None = None
    tested: float = 0.0
    seconds: float = 0.0
    counted_until: float = 0.0
    """The date from which runs last jumped back. Coming back to it is no pause."""

    def takes(self, at: float, task_tested_at: float | None) -> bool:
        p = active()
        elapsed = min(self._advance(at), p.rate_max_gap_seconds)
        self.allowance = min(p.burst_runs, self.allowance + elapsed * p.runs_per_second)
        self.seconds += elapsed
        if self.allowance >= 1:
            self.allowance -= 1
        elif task_tested_at is not None and abs(at - task_tested_at) < p.quiet_seconds:
            return False
        self.tested += 1
        if self.seconds > p.rate_memory_seconds and self.tested > p.rate_min_runs:
            self.tested, self.seconds = self.tested / 2, self.seconds / 2
        return True

    def _advance(self, at: float) -> float:
        """The time since the last run. A wrong date must add none, or the agent would seem to run seldom."""
        last_at = at if self.last_at is None else self.last_at
        if at < last_at - DAY:
            self.last_at, self.counted_until = at, max(last_at, self.counted_until)
            return 0.0
        self.last_at, gap = max(at, last_at), max(at - last_at, 0.0)
        if gap <= DAY:
            return gap
        # No earlier run vouches for the date of an agent's first, and no agent is remembered through a year's pause.
        return 0.0 if self.tested <= 1 or gap > YEAR else min(gap, max(at - self.counted_until, 0.0))

    @property
    def runs_per_year(self) -> float:
        return (self.tested + 1) / (self.seconds + active().rate_prior_seconds) * YEAR


class Conversation(Struct, array_like=True):
    """The turns of one conversation so far."""

    began: float
    turns: int = 1
    log_return: Array | None = None
    """The log of its turns' mean return."""
    topic: int | None = None


class Conversations(Struct):
    """The open conversations. Turns are correlated, so together they count as one run, with their mean return."""

    open: dict[int, Conversation] = field(default_factory=dict)
    majority_id: int | None = field(default=None, name="favourite")
    lead: int = 0
    runs: int = 0
    has_chats: bool = False
    """Many libraries give every run an id of its own, and then no returns need be kept."""

    def discount_repeated_turns(self, conversation: int | None, at: float, log_returns: Array) -> Array:
        """What this run adds to the log return of its conversation."""
        if self.runs < active().vote_runs:
            self._vote(conversation)
        # An id that nearly every run has carried from the start, or that never ends, names a process and no chat.
        if conversation is None or self._is_process(conversation):
            return log_returns
        known = self.open.pop(conversation, None)
        if known is None or at - known.began > active().conversation_seconds:
            known = Conversation(at, log_return=log_returns if self.has_chats else None)
        elif known.turns >= active().max_turns:
            known.began = at
        else:
            before = np.zeros_like(log_returns) if known.log_return is None else known.log_return
            known.log_return = np.log((np.exp(before) * known.turns + np.exp(log_returns)) / (known.turns + 1))
            known.turns, self.has_chats = known.turns + 1, True
            log_returns = known.log_return - before
        self.open[conversation] = known
        if len(self.open) > MAX_CONVERSATIONS:
            del self.open[next(iter(self.open))]
        return log_returns

    def topic_of(self, conversation: int | None, at: float) -> int | None:
        """The topic of the chat that a run continues."""
        chat = self._chat(conversation, at)
        return chat.topic if chat else None

    def turn(self, conversation: int | None, at: float) -> int:
        """Which turn of its chat a new run is, counted from 1."""
        chat = self._chat(conversation, at)
        return chat.turns + 1 if chat else 1

    def note_topic(self, conversation: int | None, topic: int | None) -> None:
        if conversation in self.open and topic is not None:
            self.open[conversation].topic = topic

    def may_learn(self, conversation: int | None) -> bool:
        """Whether its latest turn may be learnt. One long chat must not become what is normal."""
        known = None if conversation is None else self.open.get(conversation)
        if known is None or self._is_process(conversation):
            return True
        return known.turns <= active().first_turns_learnt or known.turns % active().later_turn_interval == 0

    def _chat(self, conversation: int | None, at: float) -> Conversation | None:
        known = None if conversation is None or self._is_process(conversation) else self.open.get(conversation)
        is_chat = known and at - known.began <= active().conversation_seconds and known.turns < active().max_turns
        return known if is_chat else None

    def _is_process(self, conversation: int | None) -> bool:
        return conversation == self.majority_id and self.lead >= active().vote_lead

    def _vote(self, conversation: int | None) -> None:
        """One step of the Boyer-Moore majority vote."""
        self.runs += 1
        if self.lead == 0:
            self.majority_id = conversation
        self.lead += 1 if conversation == self.majority_id else -1
