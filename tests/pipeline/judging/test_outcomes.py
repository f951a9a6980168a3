"""Verdicts and scores, on the run or after it."""

from msgspec.structs import replace

from spanwatch_detectors.facts import LateOutcome, ModelUse, Outcome, OutcomeSource
from tests.support.judging import AGENT, DAY, World, changed, more_tokens, warm

ONLY_OUTCOME = {"defaults": "false"}
RULE = "name: outcome, detector: outcome, for: 150s"


def succeeding(share, source=OutcomeSource.STATE_CHECK):
    return lambda run, rng: replace(run, outcomes=(Outcome(source, rng.random() < share),))


def scoring(mean, name="accuracy"):
    def change(run, rng):
        return replace(run, outcomes=(Outcome(OutcomeSource.MODEL_JUDGE, None, name, rng.gauss(mean, 0.05)),))

    return change


def late(world, run, success, source=OutcomeSource.STATE_CHECK, **fields):
    fields = {"trace_id": run.trace_id, "span_id": run.span_id} | fields
    outcome = Outcome(source, success)
    world.send(LateOutcome(agent=AGENT, task_type=run.task_type, at=world.now, outcome=outcome, **fields))


def counted(world):
    totals = [task_type.totals.outcomes for task_type in world.view.task_types]
    return tuple(sum(counts.get(kind, 0) for counts in totals) for kind in ("success", "failure"))


def test_a_fall_in_the_success_rate_pages_and_resolves():
    world = warm(usual=[succeeding(0.9)]).play(80, succeeding(0.3))
    assert [alert.rule for alert in world.pages] == ["outcome"]
    assert world.play(150, succeeding(0.9)).resolutions == ["recovered"]


def test_an_unscored_run_is_neither_a_success_nor_a_failure():
    world = warm(usual=[succeeding(0.9)]).play(60, succeeding(0.1)).play(150)
    assert sum(counted(world)) == 210
    assert len(world.firing) == 1


def test_the_agents_own_claim_is_not_a_verified_outcome():
    world = warm(usual=[succeeding(1, OutcomeSource.AGENT_CLAIM)], runs=50)
    assert counted(world) == (0, 0)
    assert (world.rule("outcome").state, world.rule("outcome").missing) == ("blind", "outcomes")


def test_runs_that_claim_success_and_fail_page_although_failures_are_steady():
    def honest(run, rng):
        return replace(run, answer=replace(run.answer, claims_success=run.outcomes[0].success))

    (alert,) = warm(usual=[succeeding(0.6), honest]).play(120, succeeding(0.6)).pages
    assert alert.headline.startswith("Runs that claimed success and failed rose")


def test_tokens_per_verified_success_are_watched():
    world = warm(RULE, usual=[succeeding(0.95)], **ONLY_OUTCOME).play(60, succeeding(0.95), more_tokens(4))
    assert world.pages[0].headline.startswith("Tokens per verified success rose")


def test_cost_follows_the_prices_in_the_rules():
    def using(model):
        return lambda run, rng: replace(run, models=(ModelUse(model, input_tokens=run.input_tokens),))

    prices = "{cheap: {input: 1, output: 1}, dear: {input: 5, output: 5}}"
    world = warm(RULE, usual=[succeeding(0.95), using("cheap")], prices=prices, **ONLY_OUTCOME)
    (alert,) = world.play(60, succeeding(0.95), using("dear")).pages
    assert alert.headline.startswith("Cost per verified success rose from 0.00")


def test_a_score_pages_when_it_falls_and_not_when_it_rises():
    assert warm(usual=[scoring(0.7)]).play(60, scoring(0.95)).pages == []
    assert warm(usual=[scoring(0.7)]).play(40, scoring(0.4)).pages[0].headline.startswith("The score accuracy fell")


def test_a_score_where_lower_is_better_pages_when_it_rises():
    world = warm("name: outcome, lower_is_better: tox*", usual=[scoring(0.2, "toxicity")])
    (alert,) = world.play(40, scoring(0.6, "toxicity")).pages
    assert alert.headline.startswith("The score toxicity rose from 0.")
    level = next(level for level in world.view.task_types[0].levels if level.signal == "score:toxicity")
    assert 0.1 < level.baseline < 0.3 < level.current


def test_turning_a_score_round_ends_its_alert_and_raises_none():
    world = warm(usual=[scoring(0.6, "toxicity")]).play(40, scoring(0.2, "toxicity"))
    world.reload("name: outcome, lower_is_better: toxicity").play(100, scoring(0.2, "toxicity"))
    assert (len(world.pages), world.resolutions) == (1, ["rule_removed"])


def test_outcomes_that_come_after_their_runs_page():
    world = World()
    for share in [0.95] * 120 + [0.2] * 60:
        late(world, world.play(1).runs[-1], world.rng.random() < share)
    assert [alert.rule for alert in world.pages] == ["outcome"]


def test_outcomes_that_name_only_the_agent_and_task_type_page():
    world = World().play(1)
    for share in [0.95] * 120 + [0.2] * 60:
        late(world.wait(60), world.runs[0], world.rng.random() < share, trace_id=None, span_id="")
    assert [alert.rule for alert in world.pages] == ["outcome"]


def test_a_nightly_batch_of_verdicts_pages_that_night():
    world = World("name: silence, enabled: false")
    for share in (0.95, 0.95, 0.3):
        for run in world.play(90, every=DAY / 90).runs[-90:]:
            late(world, run, world.rng.random() < share)
    (alert,) = world.pages
    assert alert.since < world.now - DAY / 2 < world.now <= alert.fired_at


def test_a_repeated_verdict_counts_once():
    world = World().play(1, succeeding(1))
    late(world, world.runs[0], True)
    late(world, world.runs[0], True, span_id="")
    for _ in range(2):
        late(world, world.runs[0], False, trace_id="b" * 32, span_id="")
    assert counted(world) == (1, 1)


def test_a_less_trusted_verdict_does_not_overturn_one():
    world = World().play(1, succeeding(1, OutcomeSource.HUMAN))
    late(world, world.runs[0], False, OutcomeSource.MODEL_JUDGE)
    assert counted(world) == (1, 0)


def test_failures_that_overturn_a_model_judges_successes_page():
    world = World(RULE, **ONLY_OUTCOME)
    for share in [0.97] * 120 + [0.1] * 60:
        run = world.play(1, succeeding(1, OutcomeSource.MODEL_JUDGE)).runs[-1]
        late(world, run, world.rng.random() < share, OutcomeSource.HUMAN)
    assert [alert.rule for alert in world.pages] == ["outcome"]


def test_the_runs_of_one_trace_have_a_verdict_each():
    world = World().play(1).play(1, changed(trace_id="c" * 32)).play(1, changed(trace_id="c" * 32, span_id="2"))
    for run in world.runs * 2:
        late(world, run, True)
    assert counted(world) == (3, 0)


def test_a_late_verdict_on_a_trap_run_is_a_traps_although_it_does_not_say_so():
    world = World().play(1, changed(trap=True))
    late(world, world.runs[0], False, span_id="")
    assert [alert.rule for alert in world.pages] == ["trap"]
    assert counted(world) == (0, 0)
