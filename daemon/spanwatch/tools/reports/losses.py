"""Tell the user of a command what the daemon would show only as counters."""

from __future__ import annotations

from collections.abc import Mapping

_LOSSES = {
    "spans_unreadable": "spans whose attributes could not be read",
    "logs_unreadable": "log records that could not be read",
    "spans_with_dropped_attributes": "spans that lost attributes to a limit, such as OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT",
    "spans_with_dropped_events": "spans that lost events to a limit, such as OTEL_SPAN_EVENT_COUNT_LIMIT",
    "content_clipped": "messages, prompts and JSON values too large to be read whole",
    "attributes_dropped": "values that detectors ask for and could not use, such as text in place of a number",
    "spans_late": "spans that came after their run had closed",
    "spans_over_limit": "spans past the limit of one trace",
    "traces_closed_early": "traces closed early because too many were open, or one had too many spans",
    "outcomes_unmatched": "outcomes that found no run",
    "future_dated": "runs dated far ahead of all others, which were judged last",
    "agents_overflow": "runs not judged because there were too many agents",
}
_OVERFLOW = "_overflow"


def losses(*counters: Mapping[str, int]) -> list[str]:
    return [
        f"{_LOSSES.get(name) or name.removesuffix(_OVERFLOW).replace('_', ' ') + ' past a limit'}: {count:,}"
        for part in counters
        for name, count in part.items()
        if count and (name in _LOSSES or name.endswith(_OVERFLOW))
    ]
