"""The search behind `spanwatch alerts suggest` and `false-alarm`."""

from __future__ import annotations

from contextlib import closing

from spanwatch.cli.history import fetch
from spanwatch.cli.output import Problems, progress
from spanwatch.edges.web.client import ApiClient, Json
from spanwatch.errors import UserError
from spanwatch.pipeline.alerts.suggestion import as_yaml
from spanwatch.tools.backtest.reported import ReportedAlert
from spanwatch.tools.backtest.search import Search
from spanwatch.tools.backtest.source import Source
from spanwatch.tools.reports.backtest_text import describe_change


def searched_suggestion(client: ApiClient, alert: Json) -> Json:
    """In the form of the API's `suggestion`. Raises `UserError` where the kept runs give none."""
    false_alarm, source = ReportedAlert.of(alert), Source(client)
    if not false_alarm.is_sent:
        raise UserError("it is a drill or a shadow alert, which no change needs to remove")
    with closing(fetch(source, [false_alarm.agent], Problems())) as kept, progress("Trying changes", None) as advance:
        if not kept.counts:
            raise UserError("no run of its agent is kept")
        if (change := Search(kept, source.rules, false_alarm, source.alerts, advance).best()) is None:
            raise UserError("no larger size, longer `for` or exempt tool removes it")
        return {"text": describe_change(change, kept), "yaml": as_yaml(change.overrides), "proven": not change.harm}
