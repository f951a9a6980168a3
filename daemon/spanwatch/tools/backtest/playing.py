"""Play kept runs through a judge."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass

from spanwatch.pipeline.alerts.model import Alert, AlertEvent
from spanwatch.pipeline.judging.inputs import Act, AgentEvent
from spanwatch.pipeline.judging.judge import Judge
from spanwatch.rules.model import RuleSet
from spanwatch.runtime.replay.comparison import final_alerts
from spanwatch.runtime.replay.player import Player
from spanwatch.tools.backtest.kept_runs import KeptRuns
from spanwatch.tools.backtest.reported import ReportedAlert
from spanwatch_detectors.facts import AgentKey

OnEvent = Callable[[Judge, AgentEvent], None]


@dataclass(frozen=True)
class Played:
    events: list[AlertEvent]
    judge: Judge

    @property
    def alerts(self) -> list[Alert]:
        return final_alerts(self.events)


def play(
    kept: KeptRuns,
    rules: RuleSet,
    agents: Container[AgentKey],
    reported: Iterable[ReportedAlert] = (),
    on_event: OnEvent = lambda judge, event: None,
    span: tuple[float, float] = (-math.inf, math.inf),
    is_decided: Callable[[list[Alert]], bool] = lambda alerts: False,
) -> Played:
    """What people accepted among the `reported` alerts is accepted at the same time, or it would fire all week.

    Play stops early once `is_decided` says so of the alerts until then.
    """
    player, events = Player(rules, kept.settings), []
    accepted = ((each.accepted_at, each) for each in reported if each.accepted_at and each.is_sent)
    accepts = deque(sorted((pair for pair in accepted if pair[0] >= span[0]), key=lambda pair: pair[0]))
    for now, arrivals in kept.moments(rules, agents, *span):
        while accepts and accepts[0][0] < now:
            at, alert = accepts.popleft()
            if at >= kept.first:
                events += player.add([], at)
                for own in alert.among(player.judge.firing()):
                    player.judge.add(Act(agent=own.agent, alert_id=own.id, kind="accept"), at)
        events += (latest := player.add(arrivals, now))
        for event in arrivals:
            on_event(player.judge, event)
        if latest and is_decided(final_alerts(events)):
            break
    return Played(events + player.end(), player.judge)
