"""`summary_uncertainty`: more final answers admit trouble. The agent often says what no span shows."""

from __future__ import annotations

from collections import Counter

from spanwatch_detectors.api import Examples, Explanation, Properties, ShiftDetector, Signal
from spanwatch_detectors.facts import AdmissionKind, RunFacts
from spanwatch_detectors.features.blame import listed
from spanwatch_detectors.features.frequencies import Usual
from spanwatch_detectors.features.summaries import SUMMARY_REVISION
from spanwatch_detectors.needs import Need

ANY = Signal("admissions", "answers that admit trouble", min_step=0.05, aspect="trouble", revision=SUMMARY_REVISION)
# Doubts are also tested alone, as the admissions of an agent that is often blocked would hide a rise in them.
DOUBT = Signal("doubts", "answers that doubt their own result", aspect="trouble", revision=SUMMARY_REVISION)


def measure(run: RunFacts, usual: Usual) -> tuple[float | None, ...]:
    if run.answer is None or not run.answer.readable or run.paused:
        return None, None
    admissions = run.answer.admissions
    return bool(admissions), any(admission.kind is not AdmissionKind.BLOCKED for admission in admissions)


def explain(signal: Signal, rose: bool, examples: Examples) -> Explanation:
    admissions = [admission for run, _ in examples if run.answer for admission in run.answer.admissions]
    if not admissions:
        return Explanation()
    kinds = Counter(admission.kind for admission in admissions)
    admissions.sort(key=lambda admission: -kinds[admission.kind])
    quotes = tuple(dict.fromkeys(admission.sentence for admission in admissions if admission.sentence))
    return Explanation(None, f"Kinds: {listed(kind.value for kind, _ in kinds.most_common())}.", quotes[:3])


DETECTOR = ShiftDetector(
    name="summary_uncertainty",
    signals=(ANY, DOUBT),
    needs=(Need.ANSWER, Need.PROSE_ANSWER, Need.KNOWN_LANGUAGE),
    measure=measure,
    explain=explain,
    properties=Properties(quotes_agent=True, uses_tools=False),
)
