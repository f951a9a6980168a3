"""Reduce an agent's answers to facts: their form, what they admit, and a redacted excerpt."""

from __future__ import annotations

from collections.abc import Sequence

from spanwatch.pipeline.extract import opaque
from spanwatch.pipeline.extract.flaws import flaw_of
from spanwatch.pipeline.extract.summaries.reader import SummaryReader
from spanwatch.pipeline.extract.values import slot_cache
from spanwatch.privacy import excerpt, redact
from spanwatch.rules.phrases import Phrases
from spanwatch_detectors.facts import Admission, Answer
from spanwatch_detectors.features.answer_style import form_of

MAX_ANSWER_LENGTH = 500_000
_CACHE_SIZE = 4096


class AnswerReader:
    """A reader of answers, which remembers recent ones."""

    def __init__(self, phrases: Phrases, excerpts: bool, whole: bool) -> None:
        self._summaries = SummaryReader(phrases)
        self._excerpts = excerpts
        self._whole = whole
        self._clipped = 0
        self._slot = slot_cache(_CACHE_SIZE)

    def warm(self) -> None:
        self._summaries.warm()

    def take_clipped(self) -> int:
        """How many answers were too long to read whole since the last call."""
        before, self._clipped = self._clipped, self._summaries.counters["answers_clipped"]
        return self._clipped - before

    def read_all(self, texts: Sequence[str]) -> list[Answer]:
        """An agent's span often repeats its last model call's answer, so recent ones are remembered, by hash."""
        texts = [text[:MAX_ANSWER_LENGTH].strip() for text in texts]
        slots = {text: self._slot(hash(text)) for text in texts}
        new = [text for text, slot in slots.items() if not slot]
        for text, answer in zip(new, self._read(new), strict=True):
            slots[text].append(_marked(answer, text))
        return [slots[text][0] for text in texts]

    def _read(self, texts: Sequence[str]) -> list[Answer]:
        readings = self._summaries.read_all(texts)
        kept = list(map(redact if self._whole else excerpt, texts)) if self._excerpts else [None] * len(texts)
        return [
            Answer(
                form,
                text,
                tuple(map(self._redacted, said.admissions)),
                said.claims_success,
                said.readable,
                refuses=said.refuses,
            )
            for form, text, said in zip(map(form_of, texts), kept, readings, strict=True)
        ]

    def _redacted(self, admission: Admission) -> Admission:
        return Admission(admission.kind, excerpt(admission.sentence) if self._excerpts and admission.sentence else None)


def _marked(answer: Answer, text: str) -> Answer:
    """Mark an answer that is no prose, or is malformed."""
    if opaque.is_placeholder(text):
        return Answer(answer.form, readable=False, hidden=True)
    answer.flaw, answer.is_json = flaw_of(text)
    if opaque.is_repr(text):
        answer.serialised, answer.readable = True, False
    else:
        answer.serialised = opaque.is_json_without_prose(text)
    return answer
