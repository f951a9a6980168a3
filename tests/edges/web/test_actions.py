"""Acting on alerts through the API, the forms and the commands."""

import json

import pytest
from typer.testing import CliRunner

from spanwatch.cli.main import build_app
from spanwatch.errors import UserError
from spanwatch.pipeline.judging.inputs import Act
from spanwatch.rules.loader import load_rules
from tests.edges.web.fleet import SUPPORT, hostile, outage
from tests.edges.web.test_access import FORWARDED, basic, bearer

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
OWN_PAGE = {"Sec-Fetch-Site": "same-origin"}


@pytest.fixture
def spanwatch(port):
    app = build_app(["alerts", "mute"])

    def run(*arguments):
        result = CliRunner().invoke(
            app, [*arguments, "--url", port.url], env={"LOGNAME": "kim"}, catch_exceptions=False
        )
        assert result.exit_code == 0, result.output
        return result

    return run


def objects(result):
    return [json.loads(line) for line in result.stdout.splitlines() if line.startswith("{")]


@pytest.mark.parametrize(
    ("verb", "kind"), [("ack", "acknowledge"), ("accept", "accept"), ("false-alarm", "false_alarm")]
)
def test_a_command_acts_on_one_alert_in_the_name_of_its_user(spanwatch, runtime, verb, kind):
    (alert,) = objects(spanwatch("alerts", verb, "a1", "--comment", "seen", "--format", "json"))
    assert runtime.told == [Act(agent=SUPPORT, alert_id="a1", kind=kind, by="kim", comment="seen")]
    assert [(action["kind"], action["by"]) for action in alert["actions"]] == [(kind, "kim")]
    assert "by kim at 2026-03-01 08:00:00Z: seen" in spanwatch("alerts", "show", "a1").stdout


def test_the_list_has_the_firing_alerts_unless_more_are_asked_for(spanwatch):
    assert [alert["id"] for alert in objects(spanwatch("alerts", "list", "--format", "json"))] == ["a1"]
    assert "a0  2026-03-01 06:00:00Z  recovered" in spanwatch("alerts", "list", "--status", "all").stdout
    assert spanwatch("alerts", "list", "--agent", "billing").stdout == "No alert is firing.\n"
    assert "baseline 0.1, at firing 0.6, now 1.4" in spanwatch("alerts", "show", "a1").stdout


def test_agent_text_cannot_steer_the_terminal(spanwatch, runtime):
    runtime.history = [hostile("\x1b[2J\u202e")[1]]
    for arguments in (["list"], ["show", "a1"]):
        assert spanwatch("alerts", *arguments).stdout.replace("\n", "").isprintable()


def test_a_fleet_incident_is_listed_shown_and_acknowledged_but_not_accepted_whole(spanwatch, runtime, port):
    outage(runtime)
    assert "fleet incident: db.internal affects 3 agents" in spanwatch("alerts", "list").stdout
    assert objects(spanwatch("alerts", "show", "f1", "--format", "json")) == [port.get("/api/v1/incidents/f1").json]
    assert [a["acknowledged"] for a in objects(spanwatch("alerts", "ack", "f1", "--format", "json"))] == [True] * 3
    with pytest.raises(UserError, match="fleet incident; name one of its alerts: m0, m1, m2"):
        spanwatch("alerts", "accept", "f1")


def test_a_mute_is_added_listed_and_removed(spanwatch, runtime):
    arguments = "--agent", "sup*", "--rule", "retry_storm", "--for", "2h", "--comment", "deploy", "--format", "json"
    (mute,) = objects(spanwatch("mute", "add", *arguments))
    assert (mute["ends_at"], mute["by"], mute["matching_agents"]) == ("2026-03-01T10:00:00.000Z", "kim", 1)
    assert "retry_storm on sup*  by kim: deploy" in spanwatch("mute", "list").stdout
    assert "[muted]" in spanwatch("alerts", "list").stdout
    spanwatch("mute", "remove", mute["id"], "--by", "lee")
    assert runtime.told == [(mute["id"], "lee")]
    assert spanwatch("mute", "list", "--format", "json").stdout == ""


def test_a_mute_that_matches_no_agent_is_kept_with_a_warning(spanwatch, runtime):
    assert "no agent that is known now" in spanwatch("mute", "add", "--agent", "suport", "--for", "1h").stderr
    assert len(runtime.muting) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("alerts ack nope", "no alert has the id 'nope'"),
        ("alerts accept a0", r"has ended \(recovered\)"),
        ("alerts list --status open", "unknown status 'open'"),
        (f"alerts ack a1 --comment {'x' * 1001}", "comment: .* at most 1000"),
        ("mute add --agent a --for 2", "needs a unit"),
        ("mute add --agent a --for 0s", "more than 0 s"),
        ("mute add --agent a --for 400d", "at most 90 days"),
        ("mute add --agent a --for 1h --rule retry_strom", "did you mean 'retry_storm'"),
        ("mute remove nope", "no mute has the id"),
    ],
    ids=lambda text: text[:40],
)
def test_a_mistake_is_named_and_changes_nothing(spanwatch, runtime, arguments, cause):
    with pytest.raises(UserError, match=cause):
        spanwatch(*arguments.split())
    assert runtime.told == runtime.muting == []


def test_an_action_needs_no_body_and_then_names_the_caller(serve, runtime):
    port = serve(web_token="touch")
    assert port.post("/api/v1/alerts/a1/ack", None, FORWARDED).status == 401
    answer = port.post("/api/v1/alerts/a1/ack", None, FORWARDED | bearer("touch"))
    assert (answer.status, answer.json["actions"][0]["by"]) == (200, "a caller at 127.0.0.1")


def test_an_action_that_is_stored_but_does_not_show_yet_says_so(serve, runtime):
    port, runtime.is_behind = serve(web_timeout=0.9), True
    answer = port.post("/api/v1/alerts/a1/ack", {})
    assert (answer.status, answer.json["acknowledged"]) == (202, False)
    assert port.post("/alerts/a1/ack", "", FORM | OWN_PAGE).headers["Location"] == "../../alerts/a1?pending"
    assert "That is stored" in port.get("/alerts/a1?pending").text


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (OWN_PAGE, 303),
        ({"Origin": "http://watch.example:9464"}, 303),
        ({"Referer": "http://watch.example:9464/alerts/a1"}, 303),
        ({"Origin": "http://front.example", "X-Forwarded-Host": "front.example"}, 303),
        ({"Origin": "http://watch.example:3000"}, 403),
        ({"Origin": "null", "Referer": "http://watch.example:9464/"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({}, 403),
    ],
)
def test_a_form_counts_only_from_our_own_origin_even_with_the_token(serve, runtime, headers, status):
    headers = FORM | basic("touch") | {"Host": "watch.example:9464"} | headers
    assert serve(web_token="touch").post("/alerts/a1/ack", "by=kim", headers).status == status
    assert len(runtime.told) == (status == 303)


def test_without_a_write_token_a_remote_reader_gets_no_buttons(port, runtime):
    for path in ("/alerts/a1", "/mutes"):
        assert "<button" in port.get(path).text
        assert "<button" not in port.get(path, FORWARDED).text
    assert port.post("/alerts/a1/ack", "", FORM | OWN_PAGE | FORWARDED).status == 403
    assert port.get("/alerts/a1/accept").status == 405
    assert runtime.told == []


def test_the_offered_command_names_this_alert_and_this_daemon(port):
    assert f"spanwatch alerts accept a1 --url {port.url}<" in port.get("/alerts/a1").text


def test_current_and_coming_maintenance_is_visible(serve, tmp_path):
    (tmp_path / "rules.yaml").write_text("""version: 1
maintenance:
  - {match: {agent: billing}, from: 2026-03-01T07:00:00Z, until: 2026-03-01T09:00:00Z, comment: migration}
  - {match: {agent: support}, from: 2026-03-05T07:00:00Z, until: 2026-03-05T09:00:00Z, comment: upgrade}
  - {from: 2026-02-01T07:00:00Z, until: 2026-02-01T09:00:00Z, comment: bygone}
""")
    port = serve(load_rules(tmp_path / "rules.yaml"))

    def seen(path):
        return [word for word in ("migration", "upgrade", "bygone") if word in port.get(path).text]

    assert seen("/mutes") == seen("/api/v1/mutes") == ["migration", "upgrade"]
    assert seen("/") == seen("/agent?agent=billing") == ["migration"]
    assert seen("/agent?agent=support") == []
