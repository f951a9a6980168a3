"""Decide which of a run's outcomes to believe."""

from __future__ import annotations

from collections.abc import Iterable

from spanwatch_detectors.facts import Outcome, OutcomeSource

TRUST = {source: -rank for rank, source in enumerate(OutcomeSource)}


def verdict(outcomes: Iterable[Outcome]) -> Outcome | None:
    """The most trusted source's word on success. Where one source says both, failure wins."""
    said = (outcome for outcome in outcomes if outcome.success is not None)
    return max(said, key=lambda outcome: (TRUST[outcome.source], not outcome.success), default=None)


def verified(outcomes: Iterable[Outcome]) -> bool | None:
    """Whether the run succeeded, or None where only the agent has spoken."""
    best = verdict(outcomes)
    return None if best is None or best.source is OutcomeSource.AGENT_CLAIM else best.success
