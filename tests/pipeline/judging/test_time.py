"""Event time, wrong clocks, restarts and silence."""

from msgspec.structs import replace

from spanwatch.pipeline.judging.judge import Judge
from spanwatch_detectors.facts import LateOutcome, OpenRun, Outcome
from tests.support.judging import (
    AGENT,
    DAY,
    HOUR,
    MINUTE,
    MONDAY,
    STORM,
    World,
    changed,
    more_tokens,
    on_model,
    rules_of,
    warm,
)

SILENCE = "name: silence, detector: silence, for: 15m"
YEAR = 365 * DAY


def judged(arrivals):
    judge, events = Judge(rules_of("name: silence, enabled: false")), []
    for now, run in sorted(arrivals, key=lambda arrival: arrival[0]):
        events += judge.tick(now)
        judge.add(run, now)
    return events + judge.flush()


def story(every=MINUTE):
    return warm().play(40, STORM, every=every).play(60, every=every).runs


def test_a_backlog_that_arrives_at_once_gives_the_same_alerts():
    runs = story()
    on_time = judged((run.ended, run) for run in runs)
    assert on_time[-1].status == "resolved"
    assert judged(
        (max(run.ended, runs[-1].ended + HOUR) if n > 99 else run.ended, run) for n, run in enumerate(runs)
    ) == (on_time)


def test_runs_out_of_order_within_the_window_give_the_same_alerts():
    runs, rng = warm().play(150, STORM, every=2).runs, World().rng
    in_order = judged((run.ended, run) for run in runs)
    assert judged((run.ended + rng.uniform(0, 4.5), run) for run in runs) == in_order != []


def test_a_run_dated_next_year_ends_no_alert():
    world = warm().play(5, on_model("large-2026-02"))
    world.send(replace(world.runs[-1], started=world.now + YEAR, ended=world.now + YEAR))
    assert world.play(5, on_model("large-2026-02")).resolutions == []
    assert world.judge.counters["future_dated"] == 1


def test_a_jump_of_the_daemons_clock_is_not_silence_and_evicts_nothing():
    world = warm()
    world.now += YEAR
    assert world.wait(5 * MINUTE).events == []
    assert world.rule("tool_calls").state == "watching"


def test_alerts_hold_and_resolve_after_the_clock_was_wrong_for_a_while():
    world = warm()
    world.now += YEAR
    world.play(10).now -= YEAR
    world.play(200, on_model("large-2026-02"), more_tokens(3))
    assert (len(world.pages), world.resolutions) == (1, [])
    assert world.play(100, on_model("large-2026-02")).rule("token_usage").state == "watching"
    assert world.view.last_run_at == world.now


def test_a_recovery_survives_a_step_back_of_the_clock():
    world = warm().play(40, more_tokens(3)).play(2)
    world.now -= DAY / 2
    assert world.play(80).resolutions == ["recovered"]


def runaway(world):
    return OpenRun(agent=AGENT, trace_id="a" * 32, started=0, at=world.now, tool="t", repeats=50, tool_calls=50)


def test_a_runaway_alert_resolves_although_the_agent_never_finished_a_run():
    world = World()
    assert world.send(runaway(world)).wait(HOUR).resolutions == ["recovered"]


def test_a_runaway_alert_holds_for_its_time_although_no_run_has_ended_for_hours():
    world = warm("name: silence, enabled: false").wait(5 * HOUR)
    assert world.send(runaway(world)).wait(20 * MINUTE).resolutions == []
    assert world.wait(20 * MINUTE).resolutions == ["recovered"]


def office(world, days):
    """Works on weekdays from 9 to 13, a run every five minutes."""
    for _ in range(days):
        if (world.now - MONDAY) // DAY % 7 < 5:
            world.wait(9 * HOUR).play(48, every=5 * MINUTE).wait(11 * HOUR)
        else:
            world.wait(DAY)
    return world


def steady(*rules):
    return World(*rules or [SILENCE], defaults="false", start=MONDAY + DAY).play(26 * 20, every=3 * MINUTE)


def test_an_agent_that_stops_pages_until_its_next_run():
    world = steady().wait(4 * HOUR)
    assert [alert.rule for alert in world.pages] == ["silence"]
    assert world.play(1).resolutions == ["recovered"]


def test_nights_and_weekends_are_not_silence():
    assert office(World(SILENCE, defaults="false"), 15).pages == []


def test_a_working_day_without_runs_is_silence():
    assert len(office(World(SILENCE, defaults="false"), 8).wait(DAY).pages) == 1


def test_a_new_agent_that_stops_is_noted_without_a_page():
    world = warm().wait(2 * HOUR)
    assert (world.pages, [note.rule for note in world.notes]) == ([], ["silence"])


def test_steady_lag_is_not_silence():
    def lagging(run, rng):
        return replace(run, started=run.started - 6 * HOUR, ended=run.ended - 6 * HOUR)

    assert steady().play(60, lagging, every=3 * MINUTE).events == []


def test_downtime_of_the_daemon_is_not_silence():
    assert steady().restart(after=5 * HOUR).wait(10 * MINUTE).play(1).events == []


def test_a_daemon_that_returns_at_the_weekend_does_not_miss_fridays_runs():
    world = office(World(SILENCE, defaults="false"), 11).wait(9 * HOUR).play(12, every=5 * MINUTE)
    assert world.restart(after=DAY).wait(DAY).pages == []


def test_late_outcomes_do_not_hide_or_backdate_silence():
    world = steady()
    stopped = world.now
    for _ in range(48):
        world.wait(5 * MINUTE).send(LateOutcome(agent=AGENT, task_type="faq", at=world.now, outcome=Outcome()))
    assert world.pages[0].fired_at > stopped + HOUR


def test_one_task_type_can_go_silent_in_an_agent_that_always_has_runs_waiting():
    world = World(f"{SILENCE}, match: {{task_type: refund}}", defaults="false", task_types=["refund"])
    world.play(120, every=30)
    for _ in range(600):
        world.now += 3
        world.judge.add(world.facts(changed(task_type="faq", trap=True)), world.now)
        world.events += world.judge.tick(world.now)
    assert [note.rule for note in world.notes] == ["silence"]


def test_silence_is_noticed_after_the_clock_was_wrong_for_a_while():
    world = steady()
    world.now += YEAR
    world.play(2).now -= YEAR
    assert len(world.play(5).wait(4 * HOUR).pages) == 1


def test_healthy_runs_from_before_a_fault_that_arrive_late_do_not_resolve_it():
    runs = warm().play(80).play(60, more_tokens(3)).runs
    arrivals = [*runs[:150], *runs[230:260], *runs[150:230], *runs[260:]]
    events = judged((runs[-1].ended + 10 * n, run) for n, run in enumerate(arrivals))
    assert [event.status for event in events if event.status != "updated"] == ["firing"]


def test_faulty_runs_that_arrive_after_the_recovery_do_not_page_again():
    runs = warm().play(60, more_tokens(3)).play(80).runs
    arrivals = [*runs[:180], *runs[210:], *runs[180:210]]
    events = judged((runs[-1].ended + 10 * n, run) for n, run in enumerate(arrivals))
    assert [event.status for event in events if event.status != "updated"] == ["firing", "resolved"]
