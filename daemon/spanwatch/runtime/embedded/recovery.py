"""Rebuild the state from the snapshot and the journal."""

from __future__ import annotations

import msgspec
from msgspec.structs import replace

from spanwatch.edges.notify.outbox import Outbox
from spanwatch.errors import UserError
from spanwatch.pipeline.alerts.model import AlertEvent
from spanwatch.pipeline.judging.judge import Judge
from spanwatch.rules.model import RuleSet
from spanwatch.runtime.embedded.pipeline import Pipeline, decode_record
from spanwatch.runtime.embedded.store import OUTBOX, DamagedState, Store
from spanwatch.settings import CoreSettings
from spanwatch.state import formats


def recover(store: Store, rules: RuleSet, settings: CoreSettings, now: float) -> tuple[Pipeline, Outbox, int]:
    """The pipeline, the outbox, and how many records of the journal were replayed."""
    pipeline, outbox, replayed = Pipeline(rules, settings, now), Outbox(), 0
    try:
        pipeline.restore(store.part)
        if stored_outbox := store.part(OUTBOX):
            outbox.restore(stored_outbox)
    except (formats.Damaged, msgspec.DecodeError) as error:
        raise DamagedState(store.path, error.__cause__ or error) from None
    except ValueError as error:
        raise UserError(f"cannot use the state file {store.path}, which has been kept: {error}") from None
    for record in store.journal():
        replayed += 1
        try:
            entries = decode_record(record)
        except msgspec.DecodeError as error:
            raise DamagedState(store.path, f"record {replayed} of the journal: {error}") from None
        for entry in entries:
            # A tick was committed together with the outbox that took its events, so they are not queued again.
            pipeline.apply(entry)
    # The journal's spans were read under the rules of the snapshot.
    pipeline.unwritten.set_rules(rules, now)
    if replayed:
        pipeline.judge.adopt(outbox.firing())
        # What a long journal has pushed out was written before the crash.
        pipeline.unwritten.dropped = 0
    return pipeline, outbox, replayed


def corrections(judge: Judge, outbox: Outbox, now: float) -> list[AlertEvent]:
    """The events that bring receivers into agreement with the judge.

    There are none, unless a journal was replayed under other rules or settings than it was written under.
    """
    firing = {alert.id: alert for alert in judge.firing() if not alert.shadow}
    notified = {alert.id: alert for alert in outbox.firing()}
    ends = {alert.id: alert.resolution for alert in judge.alerts() if alert.id in notified}
    return [
        *(
            AlertEvent(
                "resolved", now, replace(alert, resolved_at=now, resolution=ends.get(alert.id) or "rule_removed")
            )
            for alert in notified.values()
            if alert.id not in firing
        ),
        *(AlertEvent("firing", alert.fired_at, alert) for alert in firing.values() if alert.id not in notified),
    ]
