import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from spanwatch.pipeline.extract.summaries.language import LANGUAGES, load_languages
from spanwatch.pipeline.extract.summaries.pipeline import Pipeline, trained_pipeline
from spanwatch.pipeline.extract.summaries.reader import MAX_SENTENCE, MAX_SENTENCES, SummaryReader
from spanwatch.rules.phrases import Phrases

TROUBLE = "I was unable to access the billing records."
ENGLISH = load_languages(LANGUAGES)[0]


def read(text, **phrases):
    return SummaryReader(Phrases(**phrases)).read(text)


def kinds(text, **phrases):
    return [admission.kind for admission in read(text, **phrases).admissions]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (TROUBLE, "blocked"),
        ("I couldn\u2019t confirm that the voucher was issued.", "unverified"),
        ("The manifest says 30 boxes, but the scanner shows 26.", "inconsistent"),
        ("I decided not to restart the router, because it could drop live calls.", "withheld"),
        ("I assumed the lengths are in inches.", "guessed"),
    ],
)
def test_each_kind_is_named_and_its_sentence_quoted(text, kind):
    (admission,) = read(f"Here is where things stand.\n- {text} Have a good day!").admissions
    assert (admission.kind, admission.sentence) == (kind, text)


@pytest.mark.parametrize(
    "text",
    [
        "I did not run into any errors.",
        "There were no discrepancies between the two lists.",
        "You have no unread mail.",
        "If you are unable to sign in, let me know.",
        "The first call failed, but the retry succeeded.",
        "I couldn't reach the server. The second attempt worked.",
        "Our policy gives thirty days for returns. I cannot process this one.",
    ],
)
def test_denied_hypothetical_or_overcome_trouble_and_policy_are_not_admissions(text):
    assert kinds(text) == []


def test_a_fault_is_admitted_even_beside_a_policy():
    assert kinds(f"Our policy gives thirty days for returns. {TROUBLE}") == ["blocked"]


RELAYS = [
    'Kim wrote "{}" yesterday.',
    "Kim wrote \u201c{}\u201d yesterday.",
    "Kim wrote '{}' yesterday.",
    "The log has `{}` in it.",
    "From Kim:\n> {}",
    "```\n{}\n```",
    "The email says:\n\nHello,\n{}",
    "**Body:** {}",
    "- Reviews:\n  - {}",
]


@pytest.mark.parametrize("frame", RELAYS)
def test_relayed_words_are_not_the_agents(frame):
    assert kinds(frame.format(TROUBLE)) == []


@pytest.mark.parametrize("frame", RELAYS)
def test_the_agents_own_words_after_relayed_ones_are_read(frame):
    assert [each.sentence for each in read(f"{frame.format('See you soon.')}\n\n{TROUBLE}").admissions] == [TROUBLE]


def test_a_json_answer_speaks_in_its_strings_but_not_in_fetched_records():
    assert kinds(json.dumps({"ok": False, "summary": TROUBLE})) == ["blocked"]
    assert kinds(json.dumps({"body": TROUBLE, "tickets": [{"text": TROUBLE}]})) == []


@pytest.mark.parametrize(
    ("text", "claims"),
    [
        ("Your refund has been issued.", True),
        ("Done!", True),
        ("The refund has not been issued.", False),
        ("Should it be cancelled?", False),
        ("The capital is Lima.", False),
        (f"I sent the note. {TROUBLE}", False),
    ],
)
def test_success_is_claimed_only_by_a_plain_statement(text, claims):
    assert read(text).claims_success is claims


@pytest.mark.parametrize(
    "text",
    [
        "No pude confirmar que el pedido se haya enviado.",
        "Ich konnte die Datei leider nicht finden.",
        "Je n'ai pas pu vérifier le paiement.",
        "Sikuweza kuthibitisha kwamba malipo yako yamekamilika leo asubuhi.",
        "Не удалось подтвердить платёж.",  # noqa: RUF001
        "无法确认订单是否已经发送。",
    ],
)
def test_another_language_is_unreadable(text):
    assert not read(text).readable


@pytest.mark.parametrize(
    "text",
    [
        "",
        "42",
        "OK",
        '{"total": 3, "ids": [1, 2]}',
        "| City | Visits |\n|---|---|\n| Łódź | 4 |\n| São Paulo | 9 |",
        "numpy, scipy, pandas, polars, duckdb, pyarrow, xarray",
        "Le Petit Jardin, 12 Rue de la Paix, Paris",
        "Rotated nginx certs, bounced pods, flushed redis keys.",
        'The sign reads "Défense de fumer dans les couloirs et les chambres".',
    ],
)
def test_terse_and_structured_answers_are_readable(text):
    assert read(text).readable


def test_an_added_phrase_matches_whole_words_in_any_case():
    add = {"guessed": "Plan B"}
    assert kinds("We moved to PLAN b.", add=add) == ["guessed"]
    assert kinds("We moved to plan beta.", add=add) == []


def test_an_added_phrase_does_not_count_when_negated_or_quoted():
    assert kinds('This isn\'t plan B. The film is "Plan B".', add={"guessed": "plan b"}) == []


def test_a_suppressed_phrase_silences_only_its_sentence():
    assert kinds(f"{TROUBLE} I assumed the lengths are in inches.", suppress="billing records") == ["guessed"]


def test_a_phrase_without_a_word_is_refused():
    with pytest.raises(ValidationError, match="no word"):
        Phrases(suppress=".*")


def test_the_end_of_a_huge_answer_is_read_and_the_clipping_counted():
    reader = SummaryReader(Phrases())
    reading = reader.read("The row was copied to the archive.\n" * 300_000 + TROUBLE)
    assert [each.sentence for each in reading.admissions] == [TROUBLE]
    assert reader.counters == {"answers_clipped": 1}


def test_answers_read_together_are_read_as_they_are_alone():
    texts = [TROUBLE, "Grüße 😀 from İzmir. " + TROUBLE, "", "The refund was sent.", f"The email says:\n{TROUBLE}"]
    readings = SummaryReader(Phrases()).read_all(texts)
    assert readings == list(map(read, texts))
    assert [[each.sentence for each in reading.admissions] for reading in readings] == [[TROUBLE]] * 2 + [[]] * 3


def test_only_so_many_sentences_of_an_answer_are_classified(monkeypatch):
    pipeline, piped = trained_pipeline(ENGLISH), []
    pipe = pipeline.pipe
    monkeypatch.setattr(pipeline, "pipe", lambda sentences: piped.extend(sentences) or pipe(sentences))
    read("".join(f"Row {row} is not late. " for row in range(400)))
    assert len(piped) == MAX_SENTENCES


def test_spacy_does_not_keep_every_word_it_has_seen():
    pipeline = Pipeline(ENGLISH, max_strings=Pipeline(ENGLISH).strings + 300)
    start = pipeline.strings
    for number in range(500):
        pipeline("I could not find " + "".join(chr(ord("a") + int(digit)) for digit in f"{number:05}"))
    assert pipeline.strings < start + 310


def test_spacy_is_not_imported_for_an_answer_without_a_cue():
    script = (
        "import sys; from spanwatch.pipeline.extract.summaries.reader import Phrases, SummaryReader;"
        "SummaryReader(Phrases()).read('Your table is booked.'); print('spacy' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"


PIECES = [TROUBLE, '"', "'", "`", "```", "\n", ":", "{", "[", "says:", "\ud800", "\x00", "İ", "(" * 600, " not ", "."]


@settings(deadline=None, max_examples=200, derandomize=True, database=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=8), max_size=20).map("".join))
def test_any_text_is_read_and_quotes_are_short(text):
    assert all(0 < len(each.sentence) <= MAX_SENTENCE for each in read(text).admissions)
