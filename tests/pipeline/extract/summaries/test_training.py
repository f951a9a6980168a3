import msgspec
import numpy as np

from spanwatch.pipeline.extract.summaries.classifier import Weights
from spanwatch.pipeline.extract.summaries.language import LANGUAGES, Language, load_languages
from spanwatch.pipeline.extract.summaries.reader import SummaryReader
from spanwatch.rules.phrases import Phrases
from training import train

SPANISH = """
common = "el la no se que de su"
cue_classes = "not"
negators = "no"
[classes]
not = "no"
could = "pude"
[evidence]
negated = "NOT"
"""


def test_the_shipped_weights_are_what_the_sentences_give():
    for language in load_languages(LANGUAGES):
        fitted = train.fit(train.read_examples(language, train.SENTENCES / language.code))
        shipped = msgspec.json.decode(language.weights_path.read_bytes(), type=Weights)
        assert (shipped.labels, list(shipped.features)) == (fitted.labels, list(fitted.features)), "run `make train`"
        # Another processor may round the last digit the other way.
        np.testing.assert_allclose(
            [shipped.bias, *shipped.features.values()], [fitted.bias, *fitted.features.values()], atol=1, rtol=0
        )


def test_choices_in_a_line_are_taken_in_step():
    assert train.variants("{a|b|c} x {d|e}") == ["a x d", "b x e", "c x d"]


def test_a_new_language_needs_only_data(tmp_path):
    folder = tmp_path / "es"
    folder.mkdir()
    (folder / "lexicon.toml").write_text(SPANISH)
    things = ["el archivo", "la cuenta", "el pedido", "la tabla"]
    (tmp_path / "blocked.txt").write_text("\n".join(f"No pude abrir {thing}." for thing in things))
    (tmp_path / "none.txt").write_text("\n".join(f"No hay errores en {thing}." for thing in things))
    language = Language(folder)
    train.write(train.fit(train.read_examples(language, tmp_path)), language.weights_path)

    reader = SummaryReader(Phrases(), languages=tmp_path)
    assert [each.kind for each in reader.read("No pude abrir la factura.").admissions] == ["blocked"]
    assert reader.read("No hay errores en la factura.").admissions == ()
