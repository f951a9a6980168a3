"""Faults of one tool or of the whole run, to play in a `World`."""

from msgspec.structs import replace

from spanwatch_detectors.facts import ErrorKind


def on_tool(tool, change):
    def changed(run, rng):
        return replace(run, calls=tuple(change(call) if call.tool == tool else call for call in run.calls))

    return changed


def breaks(tool, kind=ErrorKind.TRANSIENT, **fields):
    return on_tool(tool, lambda call: replace(call, error=kind, error_excerpt=f"{tool} said no", **fields))


def delays(tool, **fields):
    return on_tool(tool, lambda call: replace(call, seconds=call.seconds * 10, **fields))


def crashing(run, rng):
    return replace(run, failed=True, error_excerpt="KeyError: 'id'")
