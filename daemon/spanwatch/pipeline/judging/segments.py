"""The segments that a run is in, and how a shift says where it lies."""

from __future__ import annotations

from functools import lru_cache

from spanwatch.privacy import digest
from spanwatch_detectors.facts import RunFacts, Segment
from spanwatch_detectors.features.blame import listed
from spanwatch_detectors.stats import Monitor, Shift

MODEL, VERSION = "model", "service.version"


def segments_of(run: RunFacts) -> tuple[Segment, ...]:
    # A call that fails names no model that answered, so its alias alone would seem to be at fault.
    for use in run.models:
        if use.resolved or not run.llm_errors:
            return run.segments + _deployed(use.model, run.version)
    return run.segments + _deployed(None, run.version)


def keys_of(run: RunFacts) -> tuple[int, ...]:
    return tuple([segment.key for segment in segments_of(run)])


@lru_cache(4096)
def _deployed(model: str | None, version: str | None) -> tuple[Segment, ...]:
    pairs = (MODEL, model), (VERSION, version)
    return tuple(Segment(digest(f"{name}={value}"), name, value) for name, value in pairs if value)


def named(shift: Shift) -> dict[str, str]:
    """The attribute and value that a shift is confined to, for an alert's `segment`."""
    if shift.location:
        return {shift.location.attribute: shift.location.value}
    deploy = shift.subset.deploy
    return {VERSION: deploy} if deploy and not deploy.startswith("prompt ") else {}


def where(monitor: Monitor, shift: Shift) -> str:
    """A sentence that names the segment or the topic, or nothing."""
    if (place := shift.location) and not shift.subset.deploy:
        share = f"{place.share:.0%}" if place.share >= 0.01 else "under 1%"
        opening = "It is all in" if place.is_confined else "These figures are for"
        return f"{opening} {place.attribute}={place.value}, {share} of runs."
    if topic := next((each for each in monitor.topics() if each.number == shift.topic), None):
        tools = topic.usual_tools()
        opening = "These figures are for" if shift.subset.topic else "It is mostly in"
        return f"{opening} one topic: requests that usually use {listed(tools) if tools else 'no tool'}."
    return ""
