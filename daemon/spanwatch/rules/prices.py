"""What a run cost: by the prices in the rules, else by the list prices that `genai-prices` ships."""

from __future__ import annotations

from collections.abc import Mapping

from spanwatch.rules.base import matches
from spanwatch.rules.list_prices import Rates, list_rates
from spanwatch.rules.model import Price
from spanwatch_detectors.facts import ModelUse, RunFacts


def add_costs(prices: Mapping[str, Price], run: RunFacts) -> None:
    """Set `cost` on the run, on each of its models and on each of their calls."""
    for call in run.model_calls:
        call.cost = _cost_of_use(prices, call, run.ended)
    for use in run.models:
        use.cost = _cost_of_calls(prices, use, run)
    run.cost = _total(run, [use.cost for use in run.models])


def cost_of(prices: Mapping[str, Price], run: RunFacts) -> float | None:
    """None unless every model that used tokens has a price."""
    return _total(run, [_cost_of_calls(prices, use, run, afresh=True) for use in run.models])


def _total(run: RunFacts, costs: list[float | None]) -> float | None:
    total = None
    for use, cost in zip(run.models, costs, strict=True):
        if cost is not None:
            total = cost + (total or 0.0)
        elif use.input_tokens or use.output_tokens:
            return None
    return total


def _cost_of_calls(prices: Mapping[str, Price], use: ModelUse, run: RunFacts, afresh: bool = False) -> float | None:
    """Calls are priced one by one where they are known, since a long prompt may fall in a dearer tier."""
    total, key = None, (use.requested, use.resolved, use.sub_agent, use.provider)
    for call in run.model_calls:
        if (call.requested, call.resolved, call.sub_agent, call.provider) == key:
            if (cost := _cost_of_use(prices, call, run.ended) if afresh else call.cost) is not None:
                total = cost + (total or 0.0)
    return _cost_of_use(prices, use, run.ended) if total is None else total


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
    return list_rates(model, use.provider, at, (use.input_tokens or 0) // use.calls if use.calls else 0) if model else None
