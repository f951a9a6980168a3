"""Show a sentinel one event after another, storing and restoring its state in between."""

from itertools import count
from zlib import crc32

import msgspec

from spanwatch_detectors.api import Options
from spanwatch_detectors.facts import (
    AgentKey,
    ErrorKind,
    LateOutcome,
    Outcome,
    OutcomeSource,
    RunFacts,
    ToolCall,
    Value,
)

AGENT = AgentKey("support")


def value(plain):
    return Value(crc32(str(plain).encode()), plain if isinstance(plain, int | float) else None)


def call(tool, scope=None, failed=False, concurrent=False, **arguments):
    values = {name: value(plain) for name, plain in arguments.items()}
    error = ErrorKind.OTHER if failed else None
    return ToolCall(tool, scope or tool, arguments=1, values=values or None, error=error, concurrent=concurrent)


def said(success, source=OutcomeSource.STATE_CHECK):
    return (Outcome(source, success),)


class Timeline:
    def __init__(self, detector, policy=None):
        self.detector, self.options = detector, Options(policy=policy)
        self.state = detector.state_type()
        self.now = 1e9
        self.last_trace = None
        self._numbers = count(1)

    def facts(self, *calls, **fields):
        self.now += 60
        self.last_trace = f"{next(self._numbers):032x}"
        usual = {"agent": AGENT, "task_type": "refund", "trace_id": self.last_trace, "calls": calls}
        return RunFacts(started=self.now - 5, ended=self.now, **usual | fields)

    def observe(self, event):
        self.state = msgspec.msgpack.decode(msgspec.msgpack.encode(self.state), type=self.detector.state_type)
        self.alarms = self.detector.observe(self.state, event, self.options)
        return [alarm.text for alarm in self.alarms if not alarm.informational]

    def run(self, *calls, **fields):
        """The texts of the alarms that page."""
        return self.observe(self.facts(*calls, **fields))

    def late(self, success, source=OutcomeSource.STATE_CHECK, **fields):
        fields = {"agent": AGENT, "task_type": "refund", "trace_id": self.last_trace} | fields
        return self.observe(LateOutcome(at=self.now + 30, outcome=Outcome(source, success), **fields))

    @property
    def notes(self):
        return [alarm.text for alarm in self.alarms if alarm.informational]
