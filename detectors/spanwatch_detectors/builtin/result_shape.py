"""`result_shape`: a tool's results lose or rename fields that they always had."""

from __future__ import annotations

from collections import Counter

from spanwatch_detectors.api import Signal
from spanwatch_detectors.builtin.incidence import Hit, incidence
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.features.blame import listed
from spanwatch_detectors.features.frequencies import Tally, Usual
from spanwatch_detectors.needs import Need
from spanwatch_detectors.parameters import active
from spanwatch_detectors.sharing import shared

MAX_SHAPES_PER_RUN = 16
MAX_SHAPES_READ = 50
_APART = "\t"


def traits(run: RunFacts) -> dict[str, float]:
    """Each scope that returned something, alone and with each set of fields that it returned."""
    shown: dict[str, float] = {}
    for call in run.calls:
        if call.result_fields is not None and call.error is None and len(shown) < 2 * MAX_SHAPES_PER_RUN:
            shown[call.scope] = shown[shared(f"{call.scope}{_APART}{call.result_fields}")] = 0.0
    return shown


def find(run: RunFacts, usual: Usual) -> list[Hit] | None:
    p, counts, hits, has_known = active(), usual.agent.counts, [], False
    for trait in usual.own or traits(run):
        scope, is_shape, fields = trait.rpartition(_APART)
        if is_shape and (runs := counts.get(scope, 0.0)) >= p.well_known_runs:
            has_known = True
            # A set of fields that is common itself lacks none that was always there.
            if counts.get(trait, 0.0) <= runs * (1 - p.always_share) and (hit := _loss(usual.agent, scope, fields)):
                hits.append(hit)
    return hits if has_known else None


def _loss(tally: Tally, scope: str, text: str) -> Hit | None:
    prefix, p = scope + _APART, active()
    shapes = Counter({trait: count for trait, count in tally.counts.items() if trait.startswith(prefix)})
    with_field: dict[str, float] = {}
    within = {"": 0.0}
    for trait, count in shapes.most_common(MAX_SHAPES_READ):
        known = trait.removeprefix(prefix).split()
        for path in known:
            with_field[path] = with_field.get(path, 0.0) + count
        for parent in _parents(known):
            within[parent] = within.get(parent, 0.0) + count
    fields = text.split()
    # The fields of a nested record are expected only where there is one, and not in an empty list or a null.
    parents = {parent for parent in _parents(fields) if within.get(parent, 0.0) >= p.well_known_runs}
    lost = [
        path
        for path, count in sorted(with_field.items())
        if path not in fields and _parent(path) in parents and count >= within[_parent(path)] * p.always_share
    ]
    if not lost:
        return None
    gained = [path for path in fields if path not in with_field and _parent(path) in parents]
    said = f"the results of {scope} lack the field{'s' * (len(lost) > 1)} {listed(lost, 5)}"
    return Hit(scope, f"{said}, and now have {listed(gained, 5)}" if gained else said)


def _parent(path: str) -> str:
    return path.rpartition(".")[0]


def _parents(paths: list[str]) -> set[str]:
    return {"", *map(_parent, paths)}


DETECTOR = incidence(
    "result_shape",
    Signal("lost_fields", "runs with a tool result that lacks a usual field", min_step=0.05),
    find,
    needs=(Need.TOOL_CALLS, Need.TOOL_CONTENT, Need.RESULT_FIELDS),
    traits=traits,
)
