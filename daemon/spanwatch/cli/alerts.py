"""`spanwatch alerts`"""

from __future__ import annotations

import getpass
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spanwatch.cli import alerts_text
from spanwatch.cli.output import Format, FormatOption, note, print_json, say
from spanwatch.errors import UserError
from spanwatch.formatting import paragraph

if TYPE_CHECKING:
    from spanwatch.edges.web.client import ApiClient

command = typer.Typer(no_args_is_help=True, help="List a running daemon's alerts, and act on them.")

Url = Annotated[str | None, typer.Option(help="The daemon's web port; by default SPANWATCH_WEB_ADDRESS.")]
By = Annotated[str | None, typer.Option(help="The name to record; by default your login name.")]
Comment = Annotated[str, typer.Option(help="Recorded with your name.")]
Id = Annotated[str, typer.Argument(metavar="ID", help="The alert's id, from a notification or `alerts list`.")]


def connect(url: str | None) -> ApiClient:
    from spanwatch.edges.web.client import ApiClient

    return ApiClient(url)


def name_of(by: str | None) -> str:
    try:
        return by or getpass.getuser()
    except (KeyError, OSError):
        # A container's user may have no name. The daemon then records the caller's address.
        return ""


def report(format: Format, objects: Iterable[dict[str, Any]], lines: Iterable[str]) -> None:
    if format is Format.JSON:
        for each in objects:
            print_json(each)
    else:
        for line in lines:
            say(line)


@command.command("list")
def list_alerts(
    status: Annotated[str, typer.Option(help="firing, resolved or all.")] = "firing",
    agent: Annotated[str | None, typer.Option(help="Only this agent's.")] = None,
    environment: Annotated[str | None, typer.Option(help="Only those in this environment.")] = None,
    rule: Annotated[str | None, typer.Option(help="Only those in which this rule took part.")] = None,
    severity: Annotated[str | None, typer.Option(help="info, warning or critical.")] = None,
    url: Url = None,
    format: FormatOption = Format.TEXT,
) -> None:
    """List the firing alerts, newest first."""
    client = connect(url)
    alerts = client.alerts(status=status, agent=agent, environment=environment, rule=rule, severity=severity)
    report(format, alerts, alerts_text.listing(alerts, client.incidents("all"), status))


@command.command()
def show(alert_id: Id, url: Url = None, format: FormatOption = Format.TEXT) -> None:
    """Show an alert with its evidence and who did what, or a fleet incident with its alerts."""
    client = connect(url)
    incidents = client.incidents("all")
    if incident := next((each for each in incidents if each["id"] == alert_id), None):
        report(format, [incident], alerts_text.incident_details(incident))
    else:
        alert = client.alert(alert_id)
        report(format, [alert], alerts_text.details(alert, incidents, client.url))


@command.command()
def ack(
    alert_id: Id, comment: Comment = "", by: By = None, url: Url = None, format: FormatOption = Format.TEXT
) -> None:
    """Say that you are on an alert, or on every alert of a fleet incident. It keeps firing."""
    client = connect(url)
    if any(incident["id"] == alert_id for incident in client.incidents()):
        alerts = client.acknowledge_incident(alert_id, name_of(by), comment)
    else:
        alerts = [client.act(alert_id, "ack", name_of(by), comment)]
    report(format, alerts, (f"Acknowledged {alerts_text.title(alert)}." for alert in alerts))


@command.command()
def accept(
    alert_id: Id, comment: Comment = "", by: By = None, url: Url = None, format: FormatOption = Format.TEXT
) -> None:
    """Adopt what this alert reports as normal, which ends it. The agent's other alerts keep firing."""
    alert = connect(url).act(alert_id, "accept", name_of(by), comment)
    report(format, [alert], [f"Accepted {alerts_text.title(alert)} as the new normal."])


@command.command("false-alarm")
def false_alarm(
    alert_id: Id,
    comment: Comment = "",
    by: By = None,
    search: Annotated[
        bool, typer.Option(help="Search the kept runs for the change, and do not just estimate it.")
    ] = True,
    url: Url = None,
    format: FormatOption = Format.TEXT,
) -> None:
    """Count an alert as a false alarm of its rule, and print the rule change that would have avoided it."""
    client = connect(url)
    alert = client.act(alert_id, "false-alarm", name_of(by), comment)
    report(format, [], alerts_text.false_alarm(alert))
    if search and alert["suggestion"]:
        from spanwatch.cli.suggest import searched_suggestion

        try:
            alert["suggestion"] = searched_suggestion(client, alert)
        except UserError as error:
            note(f"this change is only estimated from the alert's figures: {error}")
    report(format, [alert], alerts_text.suggestion(alert))


@command.command()
def suggest(alert_id: Id, url: Url = None, format: FormatOption = Format.TEXT) -> None:
    """Print, as a rule file, the smallest change that removes an alert from the kept runs and keeps the others."""
    from spanwatch.cli.suggest import searched_suggestion

    client = connect(url)
    alert = client.alert(alert_id)
    try:
        found = searched_suggestion(client, alert)
    except UserError as error:
        raise UserError(f"no change was found for {alerts_text.title(alert)}: {error}") from None
    report(format, [found], [*(f"# {line}" for line in paragraph(found["text"], 0)), *found["yaml"].splitlines()])
