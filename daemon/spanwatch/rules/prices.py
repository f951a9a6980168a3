"""What a run cost, by the prices in the rules."""

from __future__ import annotations

from collections.abc import Mapping

from spanwatch.rules.base import matches
from spanwatch.rules.model import Price
from spanwatch_detectors.facts import RunFacts


def cost_of(prices: Mapping[str, Price], run: RunFacts) -> float | None:
    """None unless every model that used tokens has a price."""
    used = [use for use in run.models if use.input_tokens or use.output_tokens] if prices else []
    total = 0.0
    for use in used:
        names = [name for name in (use.resolved, use.requested) if name]
        price = next((p for name in names for pattern, p in prices.items() if matches(name, [pattern])), None)
        if price is None:
            return None
        cached = min(use.cached_tokens or 0, use.input_tokens or 0)
        total += ((use.input_tokens or 0) - cached) * price.input + (use.output_tokens or 0) * price.output
        total += cached * (price.input if price.cached_input is None else price.cached_input)
    return total / 1e6 if used else None
