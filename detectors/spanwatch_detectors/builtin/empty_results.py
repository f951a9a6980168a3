"""`empty_results`: a tool or retriever returns nothing more often."""

from __future__ import annotations

from spanwatch_detectors.api import Examples, Explanation, Properties, ShiftDetector, Signal
from spanwatch_detectors.builtin.incidence import Hit, commonest, hits_in
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.features.frequencies import Usual
from spanwatch_detectors.needs import Need
from spanwatch_detectors.parameters import active

ALL = Signal("empty_results", "tool results that are empty", min_step=0.15, unit="fraction")
# Some tools' occasional empty results would drown those of a tool that few runs call.
# Most tools do give an empty result some day, so this is weaker evidence than a plain fault.
UNKNOWN = Signal("unknown_empties", "runs with an empty result from a tool that never gave one")
_EMPTY = "\t"
"""Before a scope, it marks the trait of having given an empty result at all."""


def traits(run: RunFacts) -> dict[str, float]:
    """The share of each scope's results that are empty. Failed calls are left out."""
    seen: dict[str, list[bool]] = {}
    for call in run.calls:
        if call.empty is not None and call.error is None:
            seen.setdefault(call.scope, []).append(call.empty)
    shares = {scope: sum(results) / len(results) for scope, results in seen.items()}
    return shares | {_EMPTY + scope: 0.0 for scope, share in shares.items() if share}


def _known(run: RunFacts, usual: Usual) -> list[tuple[str, float, float]]:
    """Each scope with its share and its usual one. A new tool is for `scope_drift` to report."""
    counts, sums, least = usual.agent.counts, usual.agent.sums, active().known_runs
    own = (each for each in (usual.own or traits(run)).items() if not each[0].startswith(_EMPTY))
    return [
        (scope, share, sums.get(scope, 0.0) / counts[scope]) for scope, share in own if counts.get(scope, 0) >= least
    ]


def _seldom(share: float, runs: float) -> float:
    """1 for a tool whose results are rarely empty, and 0 from twice that share.

    A tool that is empty for some requests would otherwise page whenever those come together. One empty result is added
    to the count, since a few runs without any prove little.
    """
    return min(max(2 - (share * runs + 1) / (runs + 1) / active().rare_share, 0.0), 1.0)


def measure(run: RunFacts, usual: Usual) -> tuple[float | None, ...]:
    # A tool that mostly returns nothing, as many that write do, says nothing by it.
    p, tally = active(), usual.agent
    known = [each for each in _known(run, usual) if each[2] < 1 - p.common_share]
    if not known:
        return None, None
    unknown = 0.0
    for scope, share, normal in known:
        # Any tool has its first empty result some day, so only further ones count.
        if share and _EMPTY + scope in tally.newcomers and tally.counts[scope] >= p.well_known_runs:
            unknown = max(unknown, _seldom(normal, tally.counts[scope]))
    return sum([share for _, share, _ in known]) / len(known), unknown


def _excess(run: RunFacts, usual: Usual) -> list[Hit]:
    return [
        Hit(scope, f"the tool {scope} returned nothing", weight=(share - normal) * (1 - normal))
        for scope, share, normal in _known(run, usual)
        if share > normal
    ]


def explain(signal: Signal, rose: bool, examples: Examples) -> Explanation:
    return commonest(hits_in(examples, _excess))


DETECTOR = ShiftDetector(
    name="empty_results",
    signals=(ALL, UNKNOWN),
    needs=(Need.TOOL_CALLS, Need.TOOL_CONTENT),
    measure=measure,
    traits=traits,
    explain=explain,
    properties=Properties(is_fraction=True),
)
