"""A simulated support agent, for a drill that is given no files."""

from __future__ import annotations

from random import Random

from spanwatch.tools.drill.pool import Pool
from spanwatch_detectors.facts import AgentKey, Answer, Effect, ModelUse, RunFacts, ToolCall
from spanwatch_detectors.features.answer_style import form_of

AGENT = AgentKey("spanwatch-drill")
RUNS = 600

_TASKS = (("refund", "order"), ("update", "address"), ("cancel", "subscription"), ("close", "ticket"))
_ANSWERS = (
    "That is done, and the {noun} now shows the change.",
    "I have taken care of the {noun} and checked the result. Is there anything else?",
    "All set. The {noun} is up to date.",
)


def stand_in() -> Pool:
    dice = Random(0)
    return Pool(AGENT, [_run(number, dice) for number in range(RUNS)])


def _run(number: int, dice: Random) -> RunFacts:
    verb, noun = dice.choice(_TASKS)
    record = dice.getrandbits(31)

    def call(tool: str, effect: Effect, state: int) -> ToolCall:
        seconds = dice.lognormvariate(-1.5, 0.4)
        return ToolCall(tool, tool, seconds, record, record + state, 80, effect=effect, subjects=(record,))

    calls = [call("get_customer", Effect.READ, 3)] * (dice.random() < 0.25)
    calls += [call(f"get_{noun}", Effect.READ, 0), call(f"{verb}_{noun}", Effect.WRITE, 1)]
    calls += [call(f"get_{noun}", Effect.READ, 2)]
    read, written = round(dice.lognormvariate(8, 0.2)), round(dice.lognormvariate(5.5, 0.2))
    text = dice.choice(_ANSWERS).format(noun=noun)
    return RunFacts(
        agent=AGENT,
        task_type=f"{verb}-{noun}",
        trace_id=f"{number + 1:032x}",
        started=0.0,
        ended=sum(each.seconds or 0.0 for each in calls) + dice.lognormvariate(1, 0.2),
        calls=tuple(calls),
        models=(ModelUse("drill-large", "drill-large-1", input_tokens=read, output_tokens=written),),
        llm_calls=1,
        input_tokens=read,
        output_tokens=written,
        answer=Answer(form_of(text), text, claims_success=True),
        toolset=2,
    )
