"""Our steps of the spaCy pipeline. Each reads what earlier ones left on the document."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct
from spacy.attrs import NORM, SENT_START  # type: ignore[import-not-found]
from spacy.language import Language as Nlp
from spacy.matcher import Matcher, PhraseMatcher
from spacy.tokens import Doc
from spacy.vocab import Vocab

from spanwatch.pipeline.extract.summaries.classifier import NONE, Label, load_classifier
from spanwatch.pipeline.extract.summaries.clauses import Unit, clauses_of, outline_of
from spanwatch.pipeline.extract.summaries.features import CONTEXT, EVIDENCE, features_of
from spanwatch.pipeline.extract.summaries.language import STEM_MARK, load_language

MAX_UNITS = 100
"""Words of one sentence that are classified."""
_GAPS: dict[str, dict[str, Any]] = {"~": {"IS_PUNCT": False, "OP": "*"}, "...": {"OP": "*"}}
_REPORTS = frozenset({"REPORT", "SOURCE"})


class Sentence(Struct, gc=False):
    start: int
    """In characters."""
    units: list[Unit]
    classes: set[str]
    features: set[str] = set()
    label: Label = (NONE, 0.0)


def sentences_of(doc: Doc) -> list[Sentence]:
    """What the components know of a document. An extension attribute would cost more than some of them do."""
    sentences: list[Sentence] = doc.user_data.setdefault("sentences", [])
    return sentences


@Nlp.factory("spanwatch_word_classes")
class WordClasses:
    """Give each word or listed phrase its word classes. Of phrases that overlap, the first and longest wins."""

    def __init__(self, nlp: Nlp, name: str, folder: str) -> None:
        language = load_language(Path(folder))
        self._first_person = language.first_person_endings
        self._strings = nlp.vocab.strings
        self._matcher = PhraseMatcher(nlp.vocab, attr="NORM")
        self._names = {self._strings.add(name): name for name in language.classes}
        for word_class, entries in language.classes.items():
            self._matcher.add(word_class, [_tokens_of(entry, nlp) for entry in entries])

    def __call__(self, doc: Doc) -> Doc:
        longest: dict[int, tuple[int, tuple[str, ...]]] = {}
        for key, start, end in self._matcher(doc):
            known_end, names = longest.get(start, (0, ()))
            if end > known_end:
                longest[start] = end, (self._names[key],)
            elif end == known_end:
                longest[start] = end, tuple(sorted((*names, self._names[key])))
        norms, opens = doc.to_array([NORM, SENT_START]).T.tolist()
        stems: list[str] = [self._strings[norm] for norm in norms]
        sentences, done = sentences_of(doc), 0
        for at, stem in enumerate(stems):
            if opens[at] == 1:
                sentences.append(Sentence(doc[at].idx, [], set()))
            if at < done:
                continue
            done, names = longest.get(at, (at + 1, ()))
            if self._first_person and stem[-1] == STEM_MARK and doc[at].text.endswith(self._first_person):
                names = ("I", *names)
            sentences[-1].units.append((stem if done == at + 1 else "_".join(stems[at:done]), names))
            sentences[-1].classes.update(names)
        return doc


def _tokens_of(entry: str, nlp: Nlp) -> Doc:
    """An elided word, such as the French `j'`, is a token only before a vowel."""
    return nlp.make_doc(entry + "a")[:-1].as_doc() if entry.endswith("'") else nlp.make_doc(entry)


@Nlp.component("spanwatch_join_contrasts")
def join_contrasts(doc: Doc) -> Doc:
    """`The ledger says 4. But the portal shows 5.` makes one statement."""
    sentences = sentences_of(doc)
    for at in range(len(sentences) - 1, 0, -1):
        before, sentence = sentences[at - 1 : at + 1]
        opposes = any("CONTRAST" in names for _, names in sentence.units[:6]) and "I" not in sentence.classes
        if opposes and _REPORTS & before.classes and _REPORTS & sentence.classes:
            before.units += sentence.units
            before.classes |= sentence.classes
            del sentences[at]
    return doc


@Nlp.factory("spanwatch_features")
class Features:
    """Match the grammar's patterns against the outline of each sentence, and name its features."""

    def __init__(self, nlp: Nlp, name: str, folder: str) -> None:
        language = load_language(Path(folder))
        self._vocab = nlp.vocab
        self._negation_follows = language.lexicon.negation_follows
        # A Matcher tries each of its patterns at every token. Most cannot fit a sentence, so each has its own.
        self._by_opening: defaultdict[str, list[_Pattern]] = defaultdict(list)
        for mark, group in ((EVIDENCE, language.grammar.evidence), (CONTEXT, language.grammar.context)):
            for title, texts in group.items():
                for pattern in (_compiled(mark + title.upper(), text, nlp.vocab) for text in texts):
                    for tag in pattern.choices[0]:
                        self._by_opening[tag].append(pattern)

    def __call__(self, doc: Doc) -> Doc:
        for sentence in sentences_of(doc):
            units = sentence.units[:MAX_UNITS]
            clauses = clauses_of(units, self._negation_follows)
            outline = outline_of(clauses)
            sentence.features = features_of(units, clauses, outline, self._patterns_in(outline))
        return doc

    def _patterns_in(self, outline: list[str]) -> set[str]:
        tags = set(outline)
        found, doc = set(), None
        for tag in tags:
            for name, choices, matcher in self._by_opening.get(tag, ()):
                if name in found or any(map(tags.isdisjoint, choices)):
                    continue
                if len(choices) == 1 or matcher(doc := doc or Doc(self._vocab, outline)):
                    found.add(name)
        return found


class _Pattern(NamedTuple):
    name: str
    choices: list[frozenset[str]]
    """The tags that may stand at each place which is no gap."""
    matcher: Matcher


def _compiled(name: str, text: str, vocab: Vocab) -> _Pattern:
    parts = text.split()
    matcher = Matcher(vocab, validate=False)
    tokens = [_GAPS.get(part) or {"ORTH": {"IN": part.split("|")} if "|" in part else part} for part in parts]
    matcher.add(name, [tokens])
    return _Pattern(name, [frozenset(part.split("|")) for part in parts if part not in _GAPS], matcher)


@Nlp.factory("spanwatch_labels")
class Labels:
    """Classify each sentence."""

    def __init__(self, nlp: Nlp, name: str, folder: str) -> None:
        self._classifier = load_classifier(Path(folder))

    def __call__(self, doc: Doc) -> Doc:
        for sentence in sentences_of(doc):
            sentence.label = self._classifier.label(sentence.features)
        return doc
