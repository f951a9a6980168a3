"""Suites of made-up runs."""

from itertools import count

from spanwatch.tools.reliability.suite import gather
from spanwatch_detectors.facts import AgentKey, Outcome, RunFacts, ToolCall

_numbers = count()


def run(task, success=True, tools="abc", tokens=1000, agent="support", environment="", **fields):
    """Each letter of `tools` is a call."""
    usual = {"outcomes": () if success is None else (Outcome(success=success),), "input_tokens": tokens}
    return RunFacts(
        agent=AgentKey(agent, environment),
        task_type="refund",
        task_id=None if task is None else str(task),
        trace_id=f"{next(_numbers):032x}",
        started=0,
        ended=10,
        calls=tuple(ToolCall(tool.lower(), tool.lower(), concurrent=tool.isupper()) for tool in tools),
        **usual | fields,
    )


def suite(runs):
    (only,) = gather(runs, "the files")
    return only
