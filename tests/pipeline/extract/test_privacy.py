import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanwatch import privacy
from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.pipeline.otlp.model import Batch
from spanwatch.privacy import EXCERPT_LENGTH, excerpt, redact, safe_name
from tests.pipeline.extract.spans import NO_RULES, agent, chat, message, run_of, tool

KEY = "sk-" + "a1B2" * 6


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Write to ann.lee+x@mail.example.com.", "Write to [email]."),
        ("GET /u?mail=ann%40example.com", "GET /u?mail=[email]"),
        ("Card 4111 1111 1111 1111 failed", "Card [card] failed"),
        ("Card 4111-1111-1111-1112.", "Card [card]."),
        ("card-378282246310005", "card-[card]"),
        ("To GB29NWBK60161331926819", "To [account]"),
        ("Call +44 (0)20 7946 0958 or +14155550123.", "Call [phone] or [phone]."),
        ("On (415) 555-0123, 415.555.0123 or 1-800-555-0123", "On [phone], [phone] or [phone]"),
        ("London 020 7946 0958, Paris 01 99 00 12 34", "London [phone], Paris [phone]"),
        ('{"phone_number": "4155550123"}', '{"phone_number": "[phone]"}'),
        ("tel: " + "\uff10\uff13" * 5, "tel: [phone]"),
        ("+20 " + "\u0661\u0662" * 5, "[phone]"),
        (" ".join(["\uff14\uff11" * 2] * 4), "[card]"),
        ("S\u0130GNATURE=abc123 credent\u0131al=abc123", "S\u0130GNATURE=[key] credent\u0131al=[key]"),
        (f"Key {KEY} is bad", "Key [key] is bad"),
        ("AKIA" + "ABCDEFGHIJKLMNOP", "[key]"),
        ("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl", "[key]"),
        ("secret wJalrXUtnF3MI/K7MDENG/bPxRfiCYEXAMPLEKEY", "secret [key]"),
        ("Authorization: Bearer abc.def-ghi", "Authorization: Bearer [key]"),
        ('{"password": "hunter2", "n": 1}', '{"password": "[key]", "n": 1}'),
        ("postgres://app:hunter2@db/x", "postgres://[key]@db/x"),
        ("postgres://app:hun@ter2@db/x", "postgres://[key]@db/x"),
        ('{"password": "correct horse battery"}', '{"password": "[key]"}'),
        ("OPENAI_KEY=abc123def456 AccountKey=abcd1234==;", "OPENAI_KEY=[key] AccountKey=[key];"),
        ("Cookie: session=abc123", "Cookie: [key]"),
        ("mysql --password hunter2 db", "mysql --password [key] db"),
        ("gsk_" + "a1B2" * 5, "[key]"),
        ("https://hooks.example/services/T0AB1/B0CD2/" + "a1B2" * 6, "https://hooks.[key]"),
        ("card_4111111111111111", "card_[card]"),
        ("4111\xa01111\xa01111\xa01111", "[card]"),
        ("-----BEGIN RSA PRIVATE KEY-----\nMIIB\n", "[key]"),
    ],
)
def test_secrets_are_redacted(text, expected):
    assert redact(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Order A-1001 for $42.50 shipped on 2026-01-05 12:30.",
        "The token is expired; pk is the primary key.",
        "Order 4155550123 of 2026-01-05T12:30:00+01:00, sent on 05 01 2026 from 192.168.100.200",
        "Item AB-415-555-0123 in build 1.4.0+20260105 costs 1 234 567 890, up +1,234,567.89",
        "get_rating_reviews_for_car_rental",
        "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "GET /api/v2/organisations/12/invoices/34/lines",
        "claude-sonnet-4-5@20250929",
        "3f2b8c1e-9d4a-4c7b-8e21-5a6f7d8c9b0e",
    ],
)
def test_ordinary_text_and_names_are_kept(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    "secret", ["ann.lee@example.com", "4111 1111 1111 1111", "+44 20 7946 0958", "(415) 555-0123", KEY]
)
def test_no_part_of_a_secret_survives_wherever_the_excerpt_ends(secret):
    for lead in range(EXCERPT_LENGTH - 30, EXCERPT_LENGTH + 160):
        kept = excerpt(f"{KEY * 5} {'.' * lead} {secret} and more" + " text" * 50)
        assert secret[:4] not in kept
        assert len(kept) <= EXCERPT_LENGTH


def test_redacted_names_stay_distinct():
    assert safe_name("for ann@example.com") != safe_name("for bob@example.com")


def stored(excerpts):
    spans = [
        tool("find", 1, {"email": "ann@example.com", "note": "ARGUMENT"}, {"address": "RESULT"}),
        tool("pay", 2, error=f"FAULT with {KEY}"),
        chat(
            says="ANSWER: I could not verify the card 4111111111111111 of ann@example.com.",
            heard=[message("system", "PROMPT"), message("user", "QUESTION")],
        ),
        agent(attributes={"session.id": "SESSION", "task.id": "ann@example.com"}),
    ]
    return msgspec.json.encode(SpanReader(NO_RULES, excerpts).read(Batch(spans))).decode()


def test_steps_hold_only_redacted_excerpts_of_answers_and_errors():
    text = stored(excerpts=True)
    assert "ANSWER" in text
    assert "FAULT" in text
    assert not [
        word for word in ("ARGUMENT", "RESULT", "PROMPT", "QUESTION", "SESSION", "ann@", KEY, "41111") if word in text
    ]


def test_without_excerpts_steps_hold_no_text_but_keep_the_facts():
    text = stored(excerpts=False)
    assert not [word for word in ("ANSWER", "FAULT", "verify the") if word in text]
    assert "unverified" in text


@pytest.mark.timeout(60)
@pytest.mark.parametrize(
    "unit", ["a", "1", "1 ", "a@", "a.", "a/", '"', "[", "token:", "://a:", "-----BEGIN PRIVATE KEY-"]
)
def test_huge_repetitive_text_in_every_place_still_gives_the_run(unit):
    text = unit * (200_000 // len(unit))
    run = run_of(
        tool("bash", 1, {"command": text}, text, error=text),
        tool(text, 3, {"url": text, "method": "GET"}, text),
        chat(says=text, attributes={"gen_ai.system_instructions": text, "gen_ai.tool.definitions": text}),
        agent(name=text),
    )
    assert len(run.calls) == 2
    assert len(msgspec.json.encode(run)) < 5000
    assert len(redact(text)) <= 2 * len(text)


_SCRAPS = (
    "+44 |20 |7946 |0958|(415) |555-0123|0|12|415.555.|phone number is: |Tel |-|.|/|\xa0|(|)| |\n|é|GB29|NWBK|4111 |"
    "\uff14\uff11\uff11\uff11|\u0663\u0664\u0665|mob\u0131le |"
    "token=|API key: |_KEY=|Bearer |--password |x@y.com|://u:p@|%40|abcdefgh|A1b2C3d4|sk-|-----BEGIN PRIVATE KEY-----"
)


@settings(max_examples=500, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(_SCRAPS.split("|")), max_size=12).map("".join))
def test_no_redaction_is_skipped_for_want_of_a_hint(text):
    every_one_applied = text
    for _, apply in privacy._REDACTIONS:
        every_one_applied = apply(every_one_applied)
    assert redact(text) == every_one_applied
