"""What `spanwatch backtest` and the search for a rule change say beside the alerts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from spanwatch.formatting import ALERT_TIME, counted, duration, moment
from spanwatch.pipeline.alerts.model import Alert
from spanwatch.tools.backtest.backtest import Result
from spanwatch.tools.backtest.kept_runs import KeptRuns
from spanwatch.tools.backtest.reported import ReportedAlert
from spanwatch.tools.backtest.search import Change
from spanwatch_detectors.facts import AgentKey

_NAMED = 3


def describe_backtest(result: Result, kept: KeptRuns, since: float) -> Iterator[str]:
    period = f"from {moment(max(kept.first, since), ALERT_TIME)} to {moment(kept.last, ALERT_TIME)}"
    yield f"Judged {counted(result.warm_up.all_runs, 'kept run')} of {counted(len(kept.counts), 'agent')}, {period}."
    yield _warm_up(result, kept.last - max(kept.first, since))
    if unfinished := result.warm_up.unfinished(result.judge):
        yield f"Still learning at the end, so a lack of alerts proves little: {_agents(unfinished)}."
    for each in result.untested:
        whom = f" for {_agents(each.agents)}" if 0 < len(each.agents) < len(kept.counts) else ""
        yield f"{each.name} cannot be tested{whom}: {each.reason}."
    for view in result.judge.agents():
        yield from (f"The rule {rule.rule} failed for {view.agent}: {rule.error}" for rule in view.rules if rule.error)
    for alert in result.unchecked:
        yield f"The acknowledged alert {title(alert)} cannot be checked: the rules in force do not raise it again."
    for alert in result.lost:
        yield f"The acknowledged alert {title(alert)} would be lost."


def describe_change(change: Change, kept: KeptRuns) -> str:
    runs = f"On the agent's kept runs since {moment(kept.first, ALERT_TIME)}"
    if change.harm:
        effects = [f"removes {title(alert)}" for alert in change.lost] + [
            f"adds {title(alert)}" for alert in change.added
        ]
        rest = f", and changes {len(effects) - _NAMED} more" if effects[_NAMED:] else ""
        also = ", ".join(effects[:_NAMED]) + rest
        return f"{runs}, no change was found that keeps the other alerts. This one also {also}."
    if not change.kept:
        return (
            f"{runs}, this removes the false alarm. They have no other alert, so they cannot show what it would miss."
        )
    later = f", up to {duration(change.delay)} later" if change.delay >= 1 else ""
    return f"{runs}, this removes the false alarm and keeps {counted(change.kept, 'other alert')}{later}."


def title(alert: Alert | ReportedAlert) -> str:
    name = f"{alert.rule} on {alert.agent} at {moment(alert.fired_at, ALERT_TIME)}"
    return f"{alert.id} ({name})" if isinstance(alert, ReportedAlert) else name


def _warm_up(result: Result, period: float) -> str:
    warm_up = result.warm_up
    if not warm_up.runs:
        return "None of the period went on warm-up, as the rules learnt from earlier runs."
    seconds, agent = warm_up.longest()
    share = f"{counted(warm_up.runs, 'run')} ({_percent(warm_up.runs / warm_up.all_runs)})"
    longest = f"{duration(seconds)} ({_percent(seconds / max(period, seconds, 1))} of the period)"
    return f"Warm-up took {share}; the longest, for {agent}, took {longest}."


def _percent(share: float) -> str:
    return f"{share:.1%}" if share < 0.1 else f"{share:.0%}"


def _agents(agents: Sequence[AgentKey]) -> str:
    return ", ".join(map(str, agents[:_NAMED])) + (f" and {len(agents) - _NAMED} more" if agents[_NAMED:] else "")
