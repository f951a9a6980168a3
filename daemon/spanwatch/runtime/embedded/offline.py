"""Read and change a data directory while no daemon holds it."""

from __future__ import annotations

import time

from spanwatch.pipeline.judging.inputs import JudgeInput
from spanwatch.rules.model import RuleSet
from spanwatch.runtime.embedded.pipeline import Clock, Command, encode_entry, encode_record
from spanwatch.runtime.embedded.recovery import recover
from spanwatch.runtime.embedded.store import Store
from spanwatch.settings import CoreSettings


class OfflineState:
    """A stopped daemon's state. Commands only join the journal, so that the daemon applies them under its own rules."""

    def __init__(self, store: Store, rules: RuleSet, settings: CoreSettings) -> None:
        self._store = store
        pipeline, _, _ = recover(store, rules, settings, time.time())
        self._uptime = pipeline.clock.uptime
        self.judge = pipeline.judge
        """The judge as it was when the directory was opened. It is never stored."""
        self.judge.flush()

    def send_command(self, message: JudgeInput) -> None:
        entries = [encode_entry(Clock(time.time(), self._uptime)), encode_entry(Command(message))]
        self._store.append(encode_record(entries), None)
