from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data import providers

from spanwatch.rules.list_prices import list_rates
from spanwatch.rules.prices import cost_of
from spanwatch.tools.reports.runs_json import run_as_json
from tests.pipeline.extract.spans import NO_RULES, agent, chat, rules, run_of

AT = 1_790_000_000
HAIKU = "claude-haiku-4-5-20251001"


def call(model, provider=None, tokens=10_000, read=6000, written=1000, requested="default"):
    usage = {"input": tokens, "cache_read.input": read, "cache_creation.input": written, "output": 500}
    attributes = {f"gen_ai.usage.{name}_tokens": count for name, count in usage.items()}
    names = {"gen_ai.request.model": requested, "gen_ai.response.model": model, "gen_ai.provider.name": provider}
    return chat(AT + 1, attributes=attributes | {key: name for key, name in names.items() if name})


def run(*calls, rules=NO_RULES):
    return run_of(*calls, agent(start=AT, end=AT + 9), rules=rules)


def by_library(model, provider, tokens=10_000):
    usage = Usage(input_tokens=tokens, cache_read_tokens=6000, cache_write_tokens=1000, output_tokens=500)
    price = calc_price(usage, model, provider_id=provider, genai_request_timestamp=datetime.fromtimestamp(AT, UTC))
    return float(price.total_price)


@pytest.mark.parametrize(
    ("model", "provider", "seller"),
    [
        (HAIKU, None, "anthropic"),
        (HAIKU, "gateway", "anthropic"),
        (f"anthropic/{HAIKU}", "openai", "anthropic"),
        ("gpt-4o-2024-08-06", "openai.chat", "openai"),
        ("gpt-4.1-mini", "azure.ai.openai", "azure"),
        ("models/gemini-2.5-flash", "gcp.gemini", "google"),
        ("us.anthropic.claude-sonnet-4-20250514-v1:0", "aws.bedrock", "aws"),
        ("us.anthropic.claude-sonnet-4-20250514-v1:0", None, "aws"),
    ],
)
def test_a_model_has_its_list_price_however_it_is_named(model, provider, seller):
    assert run(call(model, provider)).cost == pytest.approx(by_library(model.rpartition("/")[2], seller))


def test_a_model_on_ones_own_server_has_no_list_price():
    assert run(call("deepseek-chat")).cost and run(call("deepseek-chat", "ollama")).cost is None


def test_each_call_is_priced_in_its_own_tier():
    sizes = (150_000, 150_000, 250_000)
    expected = [by_library("gemini-2.5-pro", "google", size) for size in sizes]
    assert expected[2] > 2.5 * expected[0]
    assert run(*(call("gemini-2.5-pro", tokens=size) for size in sizes)).cost == pytest.approx(sum(expected))


def test_the_rates_agree_with_the_library_for_every_model_of_the_large_providers():
    compared = 0
    for provider in (each for each in providers if each.id in ("openai", "anthropic", "google", "aws")):
        for model in provider.models:
            if model.is_match(model.id) and (rates := list_rates(model.id, provider.id, AT, 10_000)):
                ours = (
                    3000 * rates.input + 6000 * rates.cache_read + 1000 * rates.cache_write + 500 * rates.output
                ) / 1e6
                assert ours + rates.request == pytest.approx(by_library(model.id, provider.id)), model.id
                compared += 1
    assert compared > 100


def test_the_users_price_wins_and_prices_cache_reads_and_writes_apart():
    own = rules("prices: {claude-*: {input: 10, output: 100, cached_input: 1, cache_write: 20}}")
    expected = (3000 * 10 + 6000 * 1 + 1000 * 20 + 500 * 100) / 1e6
    assert run(call(HAIKU), rules=own).cost == pytest.approx(expected)
    listed = run(call(HAIKU))
    assert cost_of(own.prices, listed) == pytest.approx(expected) != listed.cost


@pytest.mark.parametrize("requested", ["default", "gpt-4o"])
def test_a_model_without_a_price_is_reported_and_is_not_free(requested):
    mixed = run(call(HAIKU), call("acme-7b", requested=requested))
    assert [use.cost is None for use in mixed.models] == [False, True]
    assert {key: run_as_json(mixed)[key] for key in ("cost", "unpriced_models")} == {
        "cost": None,
        "unpriced_models": ["acme-7b"],
    }
