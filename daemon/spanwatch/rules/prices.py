"""What a run cost: by the prices in the rules, else by the list prices that `genai-prices` ships."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from operator import attrgetter

from msgspec.structs import replace

from spanwatch.rules.base import matches
from spanwatch.rules.list_prices import Rates, list_rates
from spanwatch.rules.model import Price
from spanwatch_detectors.facts import ModelUse, RunFacts

_KEY = attrgetter("requested", "resolved", "sub_agent", "provider")


def add_costs(prices: Mapping[str, Price], run: RunFacts) -> None:
    """Set `cost` on the run, on each of its models and on each of their calls."""
    # Calls are priced one by one where they are known, since a long prompt may fall in a dearer tier.
    sums: dict[object, float] = {}
    for call in run.model_calls:
        call.cost = _cost_of_use(prices, call, run.ended)
        if call.cost is not None:
            key = _KEY(call)
            sums[key] = sums.get(key, 0.0) + call.cost
    total, all_priced = None, True
    for use in run.models:
        use.cost = sums.get(_KEY(use)) or _cost_of_use(prices, use, run.ended)
        if use.cost is not None:
            total = use.cost + (total or 0.0)
        elif use.input_tokens or use.output_tokens:
            all_priced = False
    run.cost = total if all_priced else None


def priced(prices: Mapping[str, Price], run: RunFacts) -> RunFacts:
    """A copy of the run with its costs at these prices."""
    run = replace(run, models=tuple(map(copy, run.models)), model_calls=tuple(map(copy, run.model_calls)))
    add_costs(prices, run)
    return run


def cost_of(prices: Mapping[str, Price], run: RunFacts) -> float | None:
    """None unless every model that used tokens has a price."""
    return priced(prices, run).cost


def _cost_of_use(prices: Mapping[str, Price], use: ModelUse, at: float) -> float | None:
    if not (use.input_tokens or use.output_tokens) or (rates := _rates(prices, use, at)) is None:
        return None
    tokens = use.input_tokens or 0
    read = min(use.cached_tokens or 0, tokens)
    written = min(use.cache_write_tokens or 0, tokens - read)
    cost = (tokens - read - written) * rates.input + read * rates.cache_read + written * rates.cache_write
    return (cost + (use.output_tokens or 0) * rates.output) / 1e6 + rates.request * use.calls


def _rates(prices: Mapping[str, Price], use: ModelUse, at: float) -> Rates | None:
    for model in (use.resolved, use.requested) if prices else ():
        for pattern, price in prices.items():
            if model and matches(model, [pattern]):
                read = price.input if price.cached_input is None else price.cached_input
                write = price.input if price.cache_write is None else price.cache_write
                return Rates(price.input, price.output, read, write)
    # A model that answered in place of the requested one does not have that one's price.
    model = use.model
    # The totals on an agent's span are of an unknown number of calls, which are taken to be in the lowest tier.
    return (
        list_rates(model, use.provider, at, (use.input_tokens or 0) // use.calls if use.calls else 0) if model else None
    )
