"""A run's rank among the earlier runs of a task type that has had only a few.

If nothing has changed, every order of a type's runs is as likely as any other, so the rank's mean is one half with
nothing to estimate (Vovk, "Testing randomness online", 2021). Fifty types of one run each then prove a shift that
their baselines could only guess at.
"""

from __future__ import annotations

from collections.abc import Sequence

from spanwatch_detectors.arrays import Array
from spanwatch_detectors.stats.effect_size import Row
from spanwatch_detectors.stats.layout import Layout


def with_ranks(layout: Layout, scores: Array, values: Array, earlier: Sequence[Row]) -> Array:
    """The scores, with the ranks in their places. Elsewhere those stay at one half, which is no evidence."""
    if not (layout.ranks and earlier):
        return scores
    scores = scores.copy()
    for place, score in layout.ranks:
        own = values.item(score.signal)
        others = [other for row in earlier if (other := row.values.item(score.signal)) == other]
        if others and own == own:
            lead = sum((own > other) - (own < other) for other in others) / len(others)
            scores[place] = (1 + lead if score.up else 1 - lead) / 2
    return scores
