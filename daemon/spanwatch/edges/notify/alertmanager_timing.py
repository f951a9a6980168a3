"""How long an alert must stay up for Alertmanager to notify anyone, going by its own configuration."""

from __future__ import annotations

from collections.abc import Iterator

import msgspec
from msgspec import Struct, field
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from spanwatch.rules.base import parse_duration

_GROUP_WAIT, _GROUP_INTERVAL = "30s", "5m"
_LONGEST_WAIT = 1800.0


def _with_margin(seconds: float) -> float:
    """The members of a cluster notify in turn, and a notification takes a moment."""
    return 1.1 * seconds + 2


DEFAULT_TIME_TO_PAGE = _with_margin(parse_duration(_GROUP_INTERVAL))


class _Route(Struct):
    group_wait: str | None = None
    group_interval: str | None = None
    routes: list[_Route] = field(default_factory=list)

    def waits(self, group_wait: str, group_interval: str) -> Iterator[float]:
        """An alert waits for the first in a new group, and for the second in a group that has notified before."""
        own = self.group_wait or group_wait, self.group_interval or group_interval
        yield from map(parse_duration, own)
        for route in self.routes:
            yield from route.waits(*own)


def time_to_page(status: bytes) -> float | None:
    """Read the answer of `/api/v2/status`. The slowest route counts, as only Alertmanager knows an alert's route."""
    try:
        configuration = YAML(typ="safe", pure=True).load(msgspec.json.decode(status)["config"]["original"])
        longest = max(msgspec.convert(configuration["route"], _Route).waits(_GROUP_WAIT, _GROUP_INTERVAL))
    except (msgspec.MsgspecError, YAMLError, LookupError, TypeError, ValueError):
        return None
    return _with_margin(min(longest, _LONGEST_WAIT))
