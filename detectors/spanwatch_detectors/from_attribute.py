"""Make a shift detector of one span attribute."""

from __future__ import annotations

from zlib import crc32

from spanwatch_detectors.api import Direction, Properties, ShiftDetector, Signal
from spanwatch_detectors.attributes import Attribute
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.features.frequencies import Usual
from spanwatch_detectors.needs import Need

_MIN_CHANGE = 0.2
_MIN_STEP = 1e-6
"""An amount's unit is unknown, so only a rule can say what step is too small to matter."""
_AMOUNT_MARGIN = 0.25
"""An amount may be mostly zero, or have a heavy tail, and its baseline is then further off than most."""
_SEEN = "seen"


def attribute_detector(name: str, attribute: Attribute, direction: Direction, label: str | None) -> ShiftDetector:
    """A detector of the attribute's number, or with `equals` of the runs in which it has that value."""
    is_category = attribute.equals is not None
    is_share = is_category and attribute.per_run in ("min", "max", "last")

    def measure(run: RunFacts, usual: Usual) -> tuple[float | None]:
        if isinstance(value := attribute.of(run), float | int):
            return (value,)
        # Many programs set a category only when it applies. An agent that has never set it says nothing.
        is_known = _SEEN in usual.agent.counts or _SEEN in usual.agent.newcomers
        return (0.0 if is_known else None,)

    def traits(run: RunFacts) -> dict[str, float]:
        return {} if attribute.of(run) is None else {_SEEN: 1.0}

    signal = Signal(
        name,
        label or _label(attribute, is_share),
        direction,
        min_change=_MIN_CHANGE,
        min_step=0.03 if is_share else _MIN_STEP,
        margin=0.1 if is_share else _AMOUNT_MARGIN,
        unit="share" if is_share else "",
        # A signal that is pointed at another attribute is learnt again.
        revision=crc32(attribute.key.encode()),
    )
    return ShiftDetector(
        name=name,
        signals=(signal,),
        measure=measure,
        needs=(Need.ATTRIBUTE,),
        traits=traits if is_category else None,
        attributes=(attribute,),
        properties=Properties(uses_tools=False, is_fraction=is_category and attribute.per_run == "mean"),
    )


def _label(attribute: Attribute, is_share: bool) -> str:
    name = attribute.title
    if attribute.equals is not None:
        counted = "runs" if is_share else "spans per run" if attribute.per_run == "sum" else "the share of spans"
        return f"{counted} in which {name} is {' or '.join(attribute.texts)}"
    words = {"sum": "total", "mean": "mean", "min": "lowest", "max": "highest", "last": "value of"}
    return f"the {words[attribute.per_run]} {name} per run"
