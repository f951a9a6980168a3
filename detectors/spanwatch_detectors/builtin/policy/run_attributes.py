"""Check a run's attributes against a policy's limits."""

from __future__ import annotations

from collections.abc import Iterator

from spanwatch_detectors.builtin.policy.checks import Breach
from spanwatch_detectors.builtin.policy.terms import AttributeLimit, Terms
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.features.blame import listed


def breaches(terms: Terms, run: RunFacts) -> Iterator[Breach]:
    for limit in terms.attributes:
        if isinstance(value := limit.attribute.of(run), float | int) and (what := _broken(limit, value, run)):
            yield Breach(f"attributes:{limit.attribute.key}", "", f"a run had {limit.attribute.title} {what}")


def _broken(limit: AttributeLimit, value: float, run: RunFacts) -> str | None:
    """With a list of values, the run's value says whether all spans (if allowed) or any span (if not) had one."""
    if values := limit.attribute.texts:
        if limit.min is not None and value < limit.min:
            last = limit.quoted.of(run) if limit.quoted else None
            text = f"{last:.15g}" if isinstance(last, float) else last
            return (
                f"{text}, which is not allowed" if text and text not in values else "with a value that is not allowed"
            )
        return f"with a forbidden value ({listed(values)})" if limit.max is not None and value > limit.max else None
    if limit.max is not None and value > limit.max:
        return f"{value:.15g}, above the limit of {limit.max:.15g}"
    if limit.min is not None and value < limit.min:
        return f"{value:.15g}, below the limit of {limit.min:.15g}"
    return None
