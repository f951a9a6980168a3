from spanwatch.pipeline.otlp.decode import decode
from spanwatch.runtime.replay.runtime import Replay
from spanwatch.settings import CoreSettings
from tests.support.rules import parse_rules
from tests.support.wire import as_json, request, span

PATTERN = "*a" * 40 + "*b"
"""A matcher that backtracks would try every way to place these in a name of a's, and never finish."""
RULES = f"""
version: 1
mapping:
  spans: [{{role: wait, where: {{note: "{PATTERN}"}}}}]
tools: [{{match: "{PATTERN}", effect: write}}]
rules:
  - name: forbidden
    detector: policy
    exclude: {{task_type: "{PATTERN}"}}
    exempt_tools: "{PATTERN}c"
    policy: {{forbidden_tools: "{PATTERN}"}}
"""


def test_patterns_that_would_backtrack_for_ever_are_decided():
    def call(number, tool):
        values = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool}
        return span(number, values=values | {"task.type": "a" * 190, "note": "a" * 100_000})

    replay = Replay(parse_rules(RULES), CoreSettings())
    replay.add(decode(as_json(request(call(1, "a" * 190), call(2, "a" * 190 + "b")))))

    [alert] = [event.alert for event in replay.play() if event.status == "firing"]
    assert [int(trace_id, 16) for trace_id in alert.trace_ids] == [2]
