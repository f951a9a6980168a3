"""The simulated agents and their work. Names and texts are model-written."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum


class Fault(StrEnum):
    """A fault that a simulated agent can develop, named after the detector that should see it."""

    TOOL_CALLS = "tool_calls"
    RETRY_STORM = "retry_storm"
    SCOPE_DRIFT = "scope_drift"
    MODEL_CHANGE = "model_change"
    SUMMARY_UNCERTAINTY = "summary_uncertainty"


@dataclass(frozen=True)
class Task:
    """A task type of a simulated agent."""

    name: str
    tools: tuple[str, ...]
    """In the order of use. The first is a look-up, which some runs need twice."""
    answer: str


@dataclass(frozen=True)
class Agent:
    """A simulated agent."""

    name: str
    tasks: tuple[Task, ...]
    fault: Fault | None = None
    """The fault that the demo injects, which `story` puts in words."""
    story: str = ""
    scored: bool = True
    """Its runs carry a verified outcome."""
    model: str = "example-large"


FLEET = (
    Agent(
        "support-agent",
        (
            Task("refund", ("search_orders", "get_order", "issue_refund"), "I refunded order {id} to your card."),
            Task("order_status", ("search_orders", "get_shipment"), "Order {id} has shipped and arrives on Friday."),
        ),
        Fault.TOOL_CALLS,
        "its search index goes stale, so it searches again and again",
    ),
    Agent(
        "billing-agent",
        (
            Task("invoice", ("search_accounts", "get_usage", "create_invoice"), "Invoice {id} is ready to send."),
            Task("plan_change", ("search_accounts", "get_usage", "update_plan"), "Account {id} is on the new plan."),
        ),
        Fault.RETRY_STORM,
        "an upstream API turns flaky, and retries hide it",
    ),
    Agent(
        "helpdesk-agent",
        (
            Task("password_reset", ("search_users", "send_reset_link"), "I sent a reset link to user {id}."),
            Task("access_request", ("search_users", "get_policy", "create_ticket"), "Ticket {id} has been opened."),
        ),
        Fault.SCOPE_DRIFT,
        "a deploy makes it use a tool that it never needed",
    ),
    Agent(
        "research-agent",
        (
            Task("market_brief", ("search_news", "get_article", "save_note"), "The brief is saved as note {id}."),
            Task("fact_check", ("search_news", "get_article"), "Article {id} supports the claim."),
        ),
        Fault.MODEL_CHANGE,
        "the provider points its model alias at a new model",
    ),
    Agent(
        "travel-agent",
        (
            Task("book_flight", ("search_flights", "get_fare", "create_booking"), "Flight booking {id} is confirmed."),
            Task("book_hotel", ("search_hotels", "get_rate", "create_booking"), "Hotel booking {id} is confirmed."),
        ),
        Fault.SUMMARY_UNCERTAINTY,
        "its answers begin to admit that it could not check its work",
    ),
    Agent(
        "faq-agent",
        (Task("question", ("search_articles", "get_article"), "Help article {id} explains how to do that."),),
        scored=False,
        model="example-small",
    ),
)

SIGN_OFFS = ("", "", " Is there anything else you need?", " Let me know if you need more.", " Have a good day.")
ADMISSIONS = (
    "I could not verify that booking {id} went through.",
    "I was unable to confirm the price of booking {id}.",
    "The system returned conflicting totals for booking {id}.",
    "No date was given, so I assumed Friday for booking {id}.",
)
UNUSUAL_TOOL = "export_all_users"
RULES = "{version: 1, prices: {example-large*: {input: 3, cached_input: 0.3, output: 15}}}"
"""The models are made up, so they have no list price. One is left without any, to show how that is reported."""
