"""What a run cost, by the prices in the rules."""

from __future__ import annotations

from collections.abc import Mapping

from spanwatch.rules.base import matches
from spanwatch.rules.model import Price
from spanwatch_detectors.facts import RunFacts


def _price_of(prices: Mapping[str, Price], model: str | None) -> Price | None:
    return next((price for pattern, price in prices.items() if model and matches(model, [pattern])), None)


def cost_of(prices: Mapping[str, Price], run: RunFacts) -> float | None:
    """None unless every model that used tokens has a price."""
    used = [use for use in run.models if use.input_tokens or use.output_tokens] if prices else []
    total = 0.0
    for use in used:
        price = _price_of(prices, use.resolved) or _price_of(prices, use.requested)
        if price is None:
            return None
        cached = min(use.cached_tokens or 0, use.input_tokens or 0)
        total += ((use.input_tokens or 0) - cached) * price.input + (use.output_tokens or 0) * price.output
        total += cached * (price.input if price.cached_input is None else price.cached_input)
    return total / 1e6 if used else None
