"""`answer_drift`: answers change in length and form, the trace of a model swap that a gateway hides."""

from __future__ import annotations

import math

import numpy as np

from spanwatch_detectors.api import Direction, Examples, Explanation, Properties, ShiftDetector, Signal
from spanwatch_detectors.arrays import FLOAT, Array
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.features.answer_style import REVISION, STYLE_FEATURES
from spanwatch_detectors.features.frequencies import Usual
from spanwatch_detectors.features.nearest import Specimen
from spanwatch_detectors.needs import Need

LENGTH = Signal(
    "answer_length",
    "characters per answer",
    Direction.BOTH,
    0.3,
    10,
    unit="",
    log_offset=20,
    weight=0.88,
    aspect="answers",
)
STYLE = Signal(
    "answer_style",
    "the distance of answers from their usual style",
    min_step=0.5,
    unit="sd",
    weight=0.84,
    aspect="answers",
    features=("are long", "have many lines", *STYLE_FEATURES),
    revision=REVISION,
)
NOVELTY = Signal(
    "answer_novelty",
    "the distance of answers from the most similar earlier one",
    min_change=0.2,
    unit="",
    novelty=True,
    settling=True,
    margin=0.03,
    aspect="answers",
    revision=REVISION,
)
_BITS_OF_BYTE = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little").astype(FLOAT)
_BYTES = (len(STYLE_FEATURES) + 7) // 8


def measure(run: RunFacts, usual: Usual) -> tuple[float | None, ...]:
    if run.answer is None or not run.is_whole_task:
        return None, None, None
    form = run.answer.form
    return form.length, None, usual.specimens.distance(form.habits) if usual.specimens else None


def specimen(run: RunFacts) -> Specimen | None:
    return Specimen(run.answer.form.habits) if run.answer and run.is_whole_task else None


def features(run: RunFacts) -> Array | None:
    if run.answer is None or not run.is_whole_task:
        return None
    form = run.answer.form
    # The first two places are for the sizes, and a short record is padded.
    packed = np.frombuffer(b"\0" + form.habits.ljust(_BYTES, b"\0"), np.uint8)
    vector: Array = _BITS_OF_BYTE.take(packed, axis=0).ravel()[6 : 8 + len(STYLE_FEATURES)]
    vector[0], vector[1] = math.log(form.length + 20) / 2, math.log(form.lines) / 2
    return vector


def explain(signal: Signal, rose: bool, examples: Examples) -> Explanation:
    answers = (run.answer.excerpt for run, _ in examples if run.answer and run.answer.excerpt)
    return Explanation(None, "A different model or prompt is the usual cause.", tuple(dict.fromkeys(answers))[:1])


DETECTOR = ShiftDetector(
    name="answer_drift",
    signals=(LENGTH, STYLE, NOVELTY),
    needs=(Need.ANSWER,),
    measure=measure,
    features=features,
    specimen=specimen,
    explain=explain,
    properties=Properties(is_symptom=True, uses_tools=False),
)
