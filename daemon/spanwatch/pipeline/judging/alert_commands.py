"""Carry out what a person does about one alert: acknowledge it, accept it, or mark it as a false alarm."""

from __future__ import annotations

from spanwatch.pipeline.alerts.model import Action
from spanwatch.pipeline.judging import adoption, baseline_commands, history
from spanwatch.pipeline.judging.agent import AgentJudge
from spanwatch.pipeline.judging.inputs import Act


def act(judge: AgentJudge, command: Act, at: float) -> None:
    """Does nothing if the alert is not this judge's, or if the command is a repeat."""
    incidents = judge.state.incidents
    if command.alert and not judge.state.drill and incidents.find(command.alert_id) is None:
        adoption.adopt_one(judge, command.alert)
    incident = next((each for each in incidents.open if each.alert.id == command.alert_id), None)
    action = Action(kind=command.kind, by=command.by, at=at, comment=command.comment)
    if command.kind == "accept":
        if incident:
            baseline_commands.accept_incident(judge, incident, action)
        return
    before = incidents.find(command.alert_id)
    if before is None:
        return
    if command.kind == "false_alarm" and not before.is_false_alarm:
        history.bump(judge.state.false_alarms, before.rule)
    judge.events += incidents.record(before.id, action)
