"""Read and change a data directory while no daemon holds it."""

from __future__ import annotations

import time

from spanwatch.errors import UserError
from spanwatch.pipeline.judging.inputs import JudgeInput
from spanwatch.rules.model import RuleSet
from spanwatch.runtime.embedded.pipeline import Clock, Command, encode_entry, encode_record
from spanwatch.runtime.embedded.recovery import recover
from spanwatch.runtime.embedded.store import Store, WriteFailed
from spanwatch.settings import CoreSettings


class OfflineState:
    """Changes only join the journal. The daemon applies them under its own rules, which may differ from these."""

    def __init__(self, store: Store, rules: RuleSet, settings: CoreSettings) -> None:
        self._store = store
        pipeline = recover(store, rules, settings, time.time()).pipeline
        self._watched = pipeline.clock.watched
        self.judge = pipeline.judge
        """As the directory was when opened. It is never stored."""
        self.judge.flush()

    def send_command(self, message: JudgeInput) -> None:
        entries = [encode_entry(Clock(time.time(), self._watched)), encode_entry(Command(message))]
        try:
            self._store.append(encode_record(entries), None)
        except WriteFailed as error:
            raise UserError(str(error)) from None
