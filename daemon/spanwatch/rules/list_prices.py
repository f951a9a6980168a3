"""Providers' list prices in US dollars, from the data in the `genai-prices` package. Nothing is fetched."""

from __future__ import annotations

import re
from bisect import bisect_left
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_CACHE_SIZE = 4096
# Some providers' prices change with the time of day, on the hour or the half hour.
_PERIOD = 1800
_LATEST = 2.0**35
_BEDROCK_ID = re.compile(r"(?:[a-z-]+\.){1,2}[a-z]")
_OWN_SERVERS = re.compile(r"ollama|vllm|sglang|lm.?studio|llama.?cpp", re.I)


class Rates(NamedTuple):
    """The prices of a million tokens, and of one request."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    request: float = 0.0


def list_rates(model: str, provider: str | None, at: float, input_tokens: int) -> Rates | None:
    """The prices at that time, for a call with so long a prompt."""
    starts, tiers = _tiers(model, provider, int(min(max(at, 0.0), _LATEST) // _PERIOD))
    return tiers[bisect_left(starts, input_tokens)] if tiers else None


@lru_cache(_CACHE_SIZE)
def _tiers(model: str, provider: str | None, period: int) -> tuple[list[int], list[Rates]]:
    """The prompt lengths above which prices change, and the prices below, between and above them."""
    if (known := _find(model.lower(), provider)) is None:
        return [], []
    price = known.get_prices(datetime.fromtimestamp(period * _PERIOD, UTC))
    plain, output = price.input_mtok, price.output_mtok
    if plain is None and output is None:
        # An entry without prices is a model whose price is not known, unless its name says that it is free.
        return [], [Rates(0.0, 0.0, 0.0, 0.0)] if model.endswith(":free") else []
    cached = [plain if each is None else each for each in (price.cache_read_mtok, price.cache_write_mtok)]
    parts = (plain, output, *cached)
    starts = sorted({tier.start for part in parts for tier in getattr(part, "tiers", ())})
    request = _in_tier(price.requests_kcount, 0) / 1000
    return starts, [Rates._make([*(_in_tier(part, start) for part in parts), request]) for start in (-1, *starts)]


def _in_tier(price: Any, start: int) -> float:
    reached = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(price, "base", price) or 0)


@lru_cache(_CACHE_SIZE)
def _find(model: str, provider: str | None) -> ModelInfo | None:
    """Try the span's provider, then one that the id names as `openai/gpt-5` does, then the model's maker.

    A model on one's own server does not cost what its maker charges.

    The library's own lookup remembers every name that it is asked for, without a limit, so it is not used.
    """
    if _OWN_SERVERS.search(f"{provider} {model.rpartition('/')[0]}"):
        return None
    # The import takes a fifth of a second, which commands that price nothing are spared.
    from genai_prices.data import providers
    from genai_prices.data_snapshot import find_provider_by_id

    prefix, _, bare = model.rpartition("/")
    named = (provider, provider and provider.partition(".")[0], prefix.partition("/")[0])
    sellers = [find_provider_by_id(providers, name) for name in named if name]
    sellers += [each for each in providers if each.model_match and each.model_match.is_match(bare)]
    if _BEDROCK_ID.match(bare):
        sellers.append(find_provider_by_id(providers, "aws"))
    for seller in filter(None, sellers):
        for name in dict.fromkeys((model, model.partition("/")[2] or model, bare)):
            if found := seller.find_model(name, all_providers=providers):
                return found
    return None
