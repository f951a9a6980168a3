"""Fetch a daemon's kept runs, with its rules and its alerts."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from functools import cached_property

import msgspec
from pydantic import ValidationError

from spanwatch.edges.web.client import ApiClient, NotFound
from spanwatch.errors import UserError
from spanwatch.formatting import rfc3339
from spanwatch.pipeline.history.paging import Page
from spanwatch.rules.base import nearest
from spanwatch.rules.match import Match
from spanwatch.rules.model import RuleSet
from spanwatch.settings import CoreSettings
from spanwatch.state import formats
from spanwatch.tools.backtest.kept_runs import KeptRuns
from spanwatch.tools.backtest.reported import ReportedAlert, seconds_of
from spanwatch_detectors.facts import AgentKey

_decode_page = msgspec.msgpack.Decoder(Page).decode


class NoHistory(UserError):
    """The daemon keeps no runs."""


class Source:
    """A running daemon, as a backtest reads it."""

    def __init__(self, client: ApiClient) -> None:
        try:
            self._client, self._about = client, client.history()
        except NotFound:
            cause = "it is an older spanwatch, or not spanwatch's web port"
            raise NoHistory(f"{client.url} keeps no runs, as {cause}") from None
        if self._about["unavailable"]:
            raise NoHistory(self._about["unavailable"])
        self.now = seconds_of(self._about["now"])
        self.warning: str | None = self._about["warning"]
        """Says so if the history is cut short."""

    @cached_property
    def rules(self) -> RuleSet:
        """The rules in force."""
        try:
            rules = RuleSet.model_validate(self._about["rules"])
        except ValidationError:
            raise UserError("the daemon's rules cannot be read here; use the same version of spanwatch as it") from None
        if unknown := sorted({rule.detector for rule in rules.enabled} - rules.detectors.keys()):
            raise UserError(f"the daemon's rules use {', '.join(unknown)}; install the same plug-ins here")
        return rules

    @cached_property
    def alerts(self) -> list[ReportedAlert]:
        return [ReportedAlert.of(alert) for alert in self._client.alerts(status="all")]

    def agents(self, name: str | None, environment: str | None) -> list[AgentKey] | None:
        """The agents that these patterns match, or None without a pattern."""
        if name is None and environment is None:
            return None
        known, match = (
            self._client.agents(),
            Match(agent=name or "*", environment="*" if environment is None else environment),
        )
        if found := list(filter(match.covers_agent, known)):
            return found
        if any(map(Match(agent=match.agent).covers_agent, known)):
            raise UserError(f"no such agent is in the environment {environment!r}")
        hint = nearest(name or "", (key.name for key in known)) if known else "the daemon knows none yet"
        raise UserError(f"no agent matches {name or '*'!r}; {hint}")

    def fetch(
        self,
        agents: Collection[AgentKey] | None,
        on_problem: Callable[[str], None],
        on_progress: Callable[[int], None] = lambda runs: None,
        since: float = -math.inf,
    ) -> KeptRuns:
        """The caller closes the result. It may hold some runs from before `since`."""
        kept = KeptRuns(CoreSettings.model_construct(**self._about["settings"]), self.now)
        only, cursor = next(iter(agents)) if agents and len(agents) == 1 else None, None
        while True:
            try:
                page = _decode_page(self._client.history_page(only, rfc3339(since) if since > 0 else None, cursor))
            except msgspec.DecodeError as error:
                raise UserError(f"{self._client.url} sent runs that cannot be read: {error}") from None
            for block in (block for block in page.blocks if agents is None or block.agent in agents):
                try:
                    kept.add(block)
                except formats.Damaged as error:
                    on_problem(f"{block.agent}, {rfc3339(block.kept_at)}: {error}; {block.runs} are left out")
                on_progress(block.runs)
            if (cursor := page.cursor) is None:
                return kept
