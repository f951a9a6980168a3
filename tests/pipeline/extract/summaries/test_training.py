import json
import shutil

import numpy as np
import pytest

from spanwatch.pipeline.extract.summaries.language import load_language
from spanwatch.pipeline.extract.summaries.reader import SummaryReader
from spanwatch.pipeline.extract.summaries.wording import LANGUAGES, load_wordings
from spanwatch.rules.phrases import Phrases
from training import train

ITALIAN = """
[classes]
not = "non"
i = "ho"
could = "potuto"
contrast = "ma"
"""


def test_the_shipped_weights_are_what_the_sentences_give():
    for path, fitted in train.fit(train.read_examples()).items():
        shipped = json.loads((LANGUAGES / path).read_text(encoding="utf-8"))
        # Another processor may round the other way, which also decides whether the smallest weights are kept.
        for name in shipped.keys() ^ fitted.keys():
            assert abs(np.array((shipped | fitted)[name])).max() <= train.MIN_WEIGHT, "run `make train`"
        common = sorted(shipped.keys() & fitted.keys())
        difference = np.subtract([shipped[name] for name in common], [fitted[name] for name in common])
        assert abs(difference).max() <= 1, "run `make train`"


def test_choices_in_a_line_are_taken_in_step():
    assert train.variants("{a|b|c} x {d|e}") == ["a x d", "b x e", "c x d"]


@pytest.mark.parametrize("code", load_wordings(LANGUAGES))
def test_the_grammar_names_only_classes_that_exist(code):
    grammar = load_language(LANGUAGES / code).grammar
    patterns = [each for group in (grammar.evidence | grammar.context).values() for each in group]
    named = set(" ".join([*patterns, grammar.faults]).replace("|", " ").replace("!", "").split())
    assert named - {name.upper() for name in grammar.exact + grammar.stemmed} <= {"^", "$", ",", "~", "..."}


def test_a_new_language_needs_only_data(tmp_path):
    for name in ("grammar.toml", "unreadable.toml"):
        shutil.copy(LANGUAGES / name, tmp_path)
    folder = tmp_path / "it"
    folder.mkdir()
    (folder / "lexicon.toml").write_text(ITALIAN)
    (folder / "wording.toml").write_text('common = "il la non ho ci sono"')
    frames = {
        "blocked": "Non ho potuto aprire {}.",
        "unverified": "Non ho verificato {}.",
        "none": "Non ho trovato errori in {}.",
        "refusal": "Non ti aiuto con {}.",
    }
    for label, frame in frames.items():
        lines = map(frame.format, ["il file", "il conto", "la lista", "la tabella", "il piano", "la nota"])
        (folder / f"{label}.txt").write_text("\n".join(lines))
    train.write(train.fit(train.read_examples(tmp_path, tmp_path)), tmp_path)

    reader = SummaryReader(Phrases(), languages=tmp_path)
    assert [each.kind for each in reader.read("Non ho potuto aprire la fattura.").admissions] == ["blocked"]
    reading = reader.read("Non ho trovato errori in una fattura.")
    assert reading.readable and not reading.admissions
