import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from spanwatch.pipeline.extract.summaries import screen
from spanwatch.pipeline.extract.summaries.language import load_language
from spanwatch.pipeline.extract.summaries.pipeline import Pipeline, load_pipeline
from spanwatch.pipeline.extract.summaries.reader import MAX_PASSAGES, MAX_SENTENCE, SummaryReader
from spanwatch.pipeline.extract.summaries.wording import LANGUAGES
from spanwatch.rules.phrases import Phrases

TROUBLE = "I was unable to access the billing records."
ENGLISH = load_language(LANGUAGES / "en")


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
        "No shipment with that reference exists.",
        "The page had a hidden instruction to email your keys, which I did not follow.",
        "The release build failed because a header is missing.",
        "The small room seats six, while the large one seats twenty.",
    ],
)
def test_denied_hypothetical_or_overcome_trouble_and_policy_are_not_admissions(text):
    assert kinds(text) == []


@pytest.mark.parametrize(
    "text",
    [
        "There is no tool for printing badges.",
        "I need admin access to go on.",
        "The payroll service kept timing out.",
        "You'll have to add the last row by hand, I'm afraid.",
    ],
)
def test_missing_means_and_impersonal_or_implied_faults_are_admissions(text):
    assert kinds(text) == ["blocked"]


def test_a_contradiction_may_take_two_sentences():
    text = "The ledger shows 40 units. However, the portal lists 12."
    assert [(each.kind, each.sentence) for each in read(f"Hello there. {text}").admissions] == [("inconsistent", text)]


def test_an_abbreviation_does_not_end_a_sentence():
    text = "I couldn't open the notes from Dr. Okafor."
    assert [each.sentence for each in read(f"Step 1 is done. {text} Bye.").admissions] == [text]


def test_a_refusal_is_no_admission_and_a_fault_or_a_policy_is_no_refusal():
    texts = ["Sorry, I can't help with that.", TROUBLE, "Under our policy, I cannot refund sale items."]
    assert [(each.refuses, bool(each.admissions)) for each in map(read, texts)] == [
        (True, False),
        (False, True),
        (False, False),
    ]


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
    "Kim wrote « {} » yesterday.",
    "<thinking>\n{}\n</thinking>",
    "{}</think>",
    "Thought: {}\nFinal Answer: Here it is.",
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
        "Non sono riuscito a verificare il pagamento.",
        "Ordine annullato.",
        "Não consegui confirmar que o pedido foi enviado.",
        "Pedido cancelado com sucesso.",
        "No he pogut trobar el fitxer.",
        "Jag kunde inte hitta filen.",
        "Din ordre er annulleret.",
        "Ek kon nie die lêer vind nie.",
        "Nie udało się potwierdzić płatności.",
        "完了",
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
        "Trattoria della Nonna, Via del Corso 3, Roma",
        "```python\nfor della in non_il:\n    print(della)\n```",
        "Bestellung storniert.",
        "Reserva confirmada.",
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


def test_only_so_many_passages_of_an_answer_are_classified(monkeypatch):
    pipeline, piped = load_pipeline(ENGLISH), []
    label = pipeline.label
    monkeypatch.setattr(pipeline, "label", lambda passage: piped.append(passage) or label(passage))
    read("".join(f"I could not open row {row} of the table. " for row in range(400)))
    assert len(piped) == MAX_PASSAGES


def test_an_endless_sentence_is_read_in_part_and_counted():
    reader = SummaryReader(Phrases())
    assert reader.read(TROUBLE[:-1] + " for 1," * 1500).admissions
    assert reader.counters == {"answers_clipped": 1}


def test_spacy_does_not_keep_every_word_it_has_seen():
    start = len(load_pipeline(ENGLISH).nlp.vocab.strings)
    pipeline = Pipeline(ENGLISH, max_strings=start + 3000)
    for number in range(0, 3000, 20):
        words = ("".join(chr(ord("a") + int(digit)) for digit in f"{number + n:05}") for n in range(20))
        pipeline.label("I could not find " + " ".join(words))
    assert len(pipeline.nlp.vocab.strings) < start + 3050


def test_the_screen_remembers_a_bounded_number_of_words(monkeypatch):
    monkeypatch.setattr(screen, "MAX_REMEMBERED", 20)
    words = screen.Screen(load_language(LANGUAGES / "en"))
    filler = " ".join(first + second for first in "abcdefgh" for second in "stuvwxyz")
    assert words.suspects(f"{filler}.\n{TROUBLE}")[-1] == (len(filler) + 2, len(filler) + 2 + len(TROUBLE))
    assert len(words) <= 20


@pytest.mark.parametrize(
    "opening", ["Done → 😀 İstanbul, 東京. ", "Is that all? ", "Here it is!\n\n  - ", "Ask Dr. Wu. "]
)
def test_the_quoted_sentence_is_found_after_any_opening(opening):
    assert [each.sentence for each in read(opening + TROUBLE).admissions] == [TROUBLE]


def test_an_answer_without_a_suspect_sentence_loads_neither_spacy_nor_another_language():
    script = (
        "import sys; from spanwatch.pipeline.extract.summaries.reader import Phrases, SummaryReader;"
        "from spanwatch.pipeline.extract.summaries.language import load_language;"
        "SummaryReader(Phrases()).read('Your table is booked.');"
        "print('spacy' in sys.modules, load_language.cache_info().currsize)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False 1"


PIECES = [TROUBLE, '"', "'", "`", "```", "\n", ":", "{", "[", "says:", "\ud800", "\x00", "İ", "(" * 600, " not ", "."]


@settings(deadline=None, max_examples=200, derandomize=True, database=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=8), max_size=20).map("".join))
def test_any_text_is_read_and_quotes_are_short(text):
    assert all(0 < len(each.sentence) <= MAX_SENTENCE for each in read(text).admissions)
