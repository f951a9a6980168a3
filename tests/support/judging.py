"""A made-up agent in front of a real judge, on a clock that the test moves."""

import random
from functools import cache
from itertools import count

from msgspec.structs import replace

from spanwatch.pipeline.judging.judge import Judge
from spanwatch.pipeline.judging.saving import open_snapshot
from spanwatch_detectors.facts import AgentKey, Answer, ErrorKind, ModelUse, RunFacts, ToolCall
from spanwatch_detectors.features.answer_style import form_of
from tests.support.rules import parse_rules

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0
MONDAY = 1_767_571_200.0
"""2026-01-05 00:00 UTC."""
AGENT = AgentKey("support", "production")
TOOLS = {
    "refund": ("get_order", "check_policy", "issue_refund"),
    "faq": ("search", "read_page"),
    "booking": ("find_slot", "get_customer", "book", "send_mail"),
}
_FORM = form_of("Your request is done. Let me know if you need anything else.")


def rules_of(*rules, **sections):
    """Each rule and section is a line of YAML, laid over the default pack."""
    lines = ["version: 1", *(f"{key}: {value}" for key, value in sections.items()), "rules:"]
    return parse_rules("\n".join([*lines, *(f"  - {{{rule}}}" for rule in rules)]))


def load_snapshot(data):
    snapshot, agents = open_snapshot(data)
    return replace(snapshot, agents=list(agents))


def changed(**fields):
    return lambda run, rng: replace(run, **fields)


def failing(kind=ErrorKind.TRANSIENT, **fields):
    """The run's first call fails once, and is tried again."""

    def change(run, rng):
        first = run.calls[0]
        failed = replace(first, error=kind, result=0, error_excerpt="upstream said no", **fields)
        return replace(run, calls=(failed, replace(first, retry=True), *run.calls[1:]))

    return change


def more_tokens(factor):
    return lambda run, rng: replace(run, input_tokens=round(run.input_tokens * factor))


def slower(factor):
    return lambda run, rng: replace(run, started=run.ended - run.seconds * factor)


def on_model(resolved, requested="large"):
    return changed(models=(ModelUse(requested, resolved),))


def together(*changes):
    def change(run, rng):
        for each in changes:
            run = each(run, rng)
        return run

    return change


def sometimes(share, *changes):
    return lambda run, rng: together(*changes)(run, rng) if rng.random() < share else run


def only(task_type, *changes):
    return lambda run, rng: together(*changes)(run, rng) if run.task_type == task_type else run


STORM = failing()


class World:
    def __init__(self, *rules, task_types=("refund", "faq"), start=MONDAY, seed=1, **sections):
        self.rules = rules_of(*rules, **sections)
        self.judge = Judge(self.rules)
        self.now, self.task_types, self.rng = start, task_types, random.Random(seed)
        self.events, self.runs = [], []
        self._numbers = count(1)

    def facts(self, *changes):
        """A healthy run that ends now, then changed. Sizes stay within `min_change`, so luck alone fires nothing."""
        rng, task_type = self.rng, self.rng.choice(self.task_types)
        tools = TOOLS.get(task_type, TOOLS["faq"])
        tools += tools[:1] * (rng.random() < 0.3)
        calls = [
            ToolCall(tool, tool, rng.lognormvariate(-1, 0.3), rng.getrandbits(40), rng.getrandbits(40))
            for tool in tools
        ]
        run = RunFacts(
            agent=AGENT,
            task_type=task_type,
            trace_id=f"{next(self._numbers):032x}",
            span_id="f" * 16,
            started=self.now - rng.lognormvariate(2, 0.25),
            ended=self.now,
            calls=tuple(calls),
            models=(ModelUse("large", "large-2026-01"),),
            llm_calls=len(calls) + 1,
            input_tokens=round(len(calls) * rng.uniform(900, 1200)),
            output_tokens=round(rng.uniform(130, 170)),
            answer=Answer(replace(_FORM, length=round(rng.uniform(170, 230))), "Done.", claims_success=True),
            version="1.0",
            prompt=1,
        )
        return together(*changes)(run, rng)

    def play(self, runs, *changes, every=MINUTE):
        for _ in range(runs):
            self.wait(every)
            self.runs.append(self.facts(*changes))
            self.judge.add(self.runs[-1], self.now)
        self.events += self.judge.flush()
        return self

    def wait(self, seconds):
        until = self.now + seconds
        while self.now < until:
            self.now = min(self.now + 4 * MINUTE, until)
            self.events += self.judge.tick(self.now)
        return self

    def send(self, message):
        self.judge.add(message, self.now)
        self.events += self.judge.flush()
        return self

    def reload(self, *rules, **sections):
        self.rules = rules_of(*rules, **sections)
        self.judge.set_rules(self.rules)
        self.events += self.judge.flush()
        return self

    def restart(self, after=0.0):
        saved, self.judge = self.judge.snapshot(), Judge(self.rules)
        self.judge.restore(saved)
        self.now += after
        return self

    @property
    def pages(self):
        """Each alert that woke someone, as it first fired."""
        fired = (event.alert for event in self.events if event.status == "firing")
        return [alert for alert in fired if alert.severity != "info" and not alert.shadow]

    @property
    def firing(self):
        return [alert for alert in self.judge.firing() if alert.severity != "info"]

    @property
    def notes(self):
        return [event.alert for event in self.events if event.status == "firing" and event.alert.severity == "info"]

    @property
    def resolutions(self):
        return [e.alert.resolution for e in self.events if e.status == "resolved" and e.alert.severity != "info"]

    @property
    def view(self):
        return self.judge.agent(AGENT)

    def rule(self, name):
        return next(rule for rule in self.view.rules if rule.rule == name)


def warm(*rules, usual=(), runs=150, every=MINUTE, **settings):
    """A world whose agent has a baseline. `usual` changes are part of it."""
    if usual or settings or (runs, every) != (150, MINUTE):
        return World(*rules, **settings).play(runs, *usual, every=every)
    world, model = World(*rules, seed=2), _warmed(*rules)
    world.judge.restore(model.judge.snapshot())
    world.now, world.runs, world.events, world._numbers = model.now, model.runs[:], model.events[:], count(151)
    return world


@cache
def _warmed(*rules):
    return World(*rules).play(150)
