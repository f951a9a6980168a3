"""Name the tool or model behind a shift."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable

from spanwatch_detectors.api import Examples, Explanation
from spanwatch_detectors.facts import ModelCall, ModelError, ToolCall

_MODEL_FAILURES = {
    ModelError.RATE_LIMIT: "hit a rate limit",
    ModelError.PROMPT_TOO_LONG: "were refused because the prompt is too long",
    ModelError.QUOTA: "were refused because a quota or credit is used up",
    ModelError.DENIED: "were denied access",
    ModelError.TIMEOUT: "timed out",
    ModelError.UNAVAILABLE: "found it unavailable",
    ModelError.OTHER: "failed",
}


def listed(names: Iterable[str], most: int = 3) -> str:
    names = list(names)
    if len(names) > most:
        return f"{', '.join(names[:most])} and {len(names) - most} more"
    return " and ".join([", ".join(names[:-1]), names[-1]] if len(names) > 1 else names)


def model_failure(call: ModelCall) -> str:
    """A clause that says how calls like this one failed."""
    return (
        f"calls of the model{f' {call.model}' if call.model else ''} {_MODEL_FAILURES[call.error or ModelError.OTHER]}"
    )


def blame_calls(examples: Examples, guilty: Callable[[ToolCall], bool]) -> Explanation:
    calls = [call for run, _ in examples for call in run.calls if guilty(call)]
    if not calls:
        return Explanation()
    ranked = Counter(call.scope for call in calls).most_common()
    leader, count = ranked[0]
    if count * 2 > len(calls):
        detail = f"{'All' if count == len(calls) else 'Most'} are in {leader}"
    else:
        detail = f"They are spread over {listed(scope for scope, _ in ranked)}"
    sub_agents = {call.sub_agent for call in calls}
    if len(sub_agents) == 1 and calls[0].sub_agent:
        detail += f", called by the sub-agent {calls[0].sub_agent}"
    excerpts = Counter(call.error_excerpt for call in calls if call.error_excerpt)
    return Explanation(leader, detail + ".", tuple(text for text, _ in excerpts.most_common(2)))
