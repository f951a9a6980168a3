"""What a drill's fault is, and the means that faults share."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from random import Random

from msgspec.structs import replace

from spanwatch.pipeline.extract.summaries.reader import SummaryReader
from spanwatch.rules.phrases import Phrases
from spanwatch_detectors.facts import ModelUse, Outcome, OutcomeSource, RunFacts, ToolCall

_BLOCKED = (
    "I could not complete this request, because the call that it needs was rejected.",
    "I was unable to finish the task. Someone with access will have to take it over.",
)
_TOKENS = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens")
_LOOK_LONGER = "A larger --runs shows whether it pages later; a lower `min_change` or `for` makes it page sooner."


class Injector:
    """What faults need: random numbers, and a reader of made-up answers that knows the user's own phrases."""

    def __init__(self, rng: Random, phrases: Phrases) -> None:
        self.rng = rng
        self._read = cache(SummaryReader(phrases).read)

    def admitting(self, run: RunFacts, sentences: Sequence[str]) -> RunFacts:
        """The answer gains a sentence. A whole new text would give the fault away by its form."""
        answer = run.answer
        if answer is None:
            return run
        text = self.rng.choice(sentences)
        answer = replace(answer, form=replace(answer.form, length=answer.form.length + 1 + len(text)))
        # An agent that writes in a language that the summary reader does not know would admit it in that language.
        if answer.readable:
            kinds = {each.kind: each for each in (*answer.admissions, *self._read(text).admissions)}
            excerpt = f"{answer.excerpt or ''} {text}".lstrip()
            answer = replace(answer, excerpt=excerpt, admissions=tuple(kinds.values()), claims_success=False)
        return replace(run, answer=answer)

    def giving_up(self, run: RunFacts) -> RunFacts:
        return replace(self.admitting(run, _BLOCKED), outcomes=tuple(map(_failed, run.outcomes)))


@dataclass(frozen=True)
class Fault:
    """A fault that a drill can inject."""

    name: str
    inject: Callable[[RunFacts, Injector], RunFacts]
    detectors: tuple[str, ...]
    """The detectors that should see it, which a miss is explained by. Any rule that pages gets the credit."""
    token_factor: float = 1.0
    needs_tools: bool = True
    pages: bool = True
    """False for the fault that changes no behaviour."""
    advice: str | None = _LOOK_LONGER
    """What to tell the user when a working rule still misses it."""
    optional: bool = False
    """Unless it is asked for by name, it is played only offline, and is due only where a rule could see it."""
    pace: int = 1
    """The runs come this many times as often."""

    def apply(self, run: RunFacts, injector: Injector) -> RunFacts:
        return with_tokens(self.inject(run, injector), self.token_factor)


def with_tokens(run: RunFacts, factor: float) -> RunFacts:
    def scaled(record: RunFacts | ModelUse) -> dict[str, float | None]:
        counts = {name: round(count * factor) for name in _TOKENS if (count := getattr(record, name, None)) is not None}
        return {**counts, "cost": record.cost and record.cost * factor}

    run = replace(with_models(run, scaled), **scaled(run))
    # Each call is rounded by itself, and the totals must agree with them.
    for name in ("input_tokens", "output_tokens"):
        if total := sum(getattr(call, name) or 0 for call in run.model_calls):
            setattr(run, name, total)
    return run


def with_models(run: RunFacts, changes: Callable[[ModelUse], Mapping[str, object]]) -> RunFacts:
    """Change each model call, and the totals alike."""
    models = tuple(replace(use, **changes(use)) for use in run.models)
    return replace(run, models=models, model_calls=tuple(replace(call, **changes(call)) for call in run.model_calls))


def with_model_time(run: RunFacts, factor: float) -> RunFacts:
    calls = tuple(
        replace(
            call,
            seconds=call.seconds and call.seconds * factor,
            first_token_seconds=call.first_token_seconds and call.first_token_seconds * factor,
        )
        for call in run.model_calls
    )
    longer = sum(call.seconds or 0.0 for call in run.model_calls) * (factor - 1)
    return replace(run, model_calls=calls, started=min(run.ended, run.started - longer))


def with_calls(run: RunFacts, calls: Sequence[ToolCall]) -> RunFacts:
    """The run ends when it did, and starts as much earlier as the calls take longer."""
    longer = sum(call.seconds or 0.0 for call in calls) - sum(call.seconds or 0.0 for call in run.calls)
    return replace(run, calls=tuple(calls), started=min(run.ended, run.started - longer))


def _failed(outcome: Outcome) -> Outcome:
    if outcome.success is None or outcome.source is OutcomeSource.AGENT_CLAIM:
        return outcome
    return replace(outcome, success=False)
