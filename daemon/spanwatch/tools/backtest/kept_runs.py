"""A copy of kept runs in a scratch database, from which they can be played in order any number of times."""

from __future__ import annotations

import math
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Container, Iterator
from itertools import groupby
from operator import itemgetter

import msgspec

from spanwatch.errors import UserError
from spanwatch.pipeline.history.blocks import Block, identity
from spanwatch.pipeline.history.restating import Restater, SegmentNames
from spanwatch.pipeline.judging.inputs import AgentEvent, time_of
from spanwatch.pipeline.judging.judge import FUTURE_SECONDS, GAP_SECONDS
from spanwatch.rules.model import RuleSet
from spanwatch.settings import CoreSettings
from spanwatch_detectors.facts import AgentKey, LateOutcome, RunFacts

_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE events (arrival REAL, identity BLOB, at REAL, source INTEGER, run_of TEXT, outcome_of TEXT, data BLOB);
CREATE UNIQUE INDEX once ON events (identity);
CREATE INDEX in_order ON events (arrival, identity);
CREATE INDEX outcomes ON events (outcome_of) WHERE outcome_of IS NOT NULL;
"""
_EARLY_OUTCOMES = """
SELECT run.arrival + 1, late.rowid FROM events AS run CROSS JOIN events AS late ON late.outcome_of = run.run_of
WHERE run.at <= late.at AND late.arrival <= run.arrival ORDER BY 1
"""
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(AgentEvent).decode
_decode_run = msgspec.msgpack.Decoder(RunFacts).decode
_decode_outcome = msgspec.msgpack.Decoder(LateOutcome).decode


class KeptRuns:
    """The events of some blocks, each once. `settings` are the daemon's, and `now` is its time."""

    def __init__(self, settings: CoreSettings, now: float) -> None:
        self.settings, self.now = settings, now
        self.counts: Counter[AgentKey] = Counter()
        """The events of each agent."""
        self.judged_under: defaultdict[AgentKey, set[int]] = defaultdict(set)
        """The checksums of the rules that the daemon has judged each agent under."""
        self.first, self.last = math.inf, -math.inf
        self._kept_at = -math.inf
        self._names = SegmentNames()
        self._sources: dict[tuple[AgentKey, tuple[str, ...]], int] = {}
        """A number for the agent and the signals of each kind of block."""
        self._is_in_order = True
        self._db = sqlite3.connect("")
        self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    @property
    def end(self) -> float:
        """When play ends. A pause since the last run is added to its date, so that a silence which lasts shows."""
        pause = self.now - self._kept_at
        return self.last // 1 + 1 + (pause if pause > GAP_SECONDS else 0.0)

    def add(self, block: Block) -> None:
        """Raises `UserError` for a block that cannot be read."""
        rows, number = [], self._sources.setdefault((block.agent, block.signals), len(self._sources))
        for event in block.events():
            self._names.note(event)
            # A date from a clock that is far ahead is corrected by the judge, as it was in the daemon.
            at = time_of(event) if time_of(event) <= block.kept_at + FUTURE_SECONDS else block.kept_at
            self.first, self.last = min(self.first, at), max(self.last, at)
            run_of = event.trace_id if isinstance(event, RunFacts) else None
            outcome_of = event.trace_id if isinstance(event, LateOutcome) else None
            arrival = at // 1 + 1 + math.ceil(self._wait(event))
            rows.append((arrival, identity(event), at, number, run_of, outcome_of, _encode(event)))
            self._is_in_order &= outcome_of is None
        self._kept_at = max(self._kept_at, block.kept_at)
        try:
            added = self._db.executemany("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?, ?, ?)", rows).rowcount
        except sqlite3.Error as error:
            raise UserError(
                f"cannot hold the runs in a scratch file: {error}. Set TMPDIR to a folder with room"
            ) from None
        self.counts[block.agent] += added
        self.judged_under[block.agent].add(block.rules)

    def moments(
        self, rules: RuleSet, agents: Container[AgentKey], since: float = -math.inf, until: float = math.inf
    ) -> Iterator[tuple[float, list[AgentEvent]]]:
        """The events of these agents by the time at which `replay` would hand them to its judge, then the end."""
        self._put_outcomes_after_runs()
        restater, end = Restater(rules, self._names), self.end
        wanted = {number: signals for (key, signals), number in self._sources.items() if key in agents}
        query = (
            "SELECT min(arrival, ?), source, data FROM events WHERE arrival BETWEEN ? AND ? ORDER BY arrival, identity"
        )
        for arrival, rows in groupby(self._db.execute(query, (end, since, until)), itemgetter(0)):
            events = []
            for _, number, data in (row for row in rows if row[1] in wanted):
                events.append(_decode(data))
                restater.restate(events[-1], wanted[number])
            yield arrival, events
        yield min(end, until), []

    def runs(self, rules: RuleSet) -> Iterator[RunFacts]:
        """The runs in order of their end, each with the outcomes that came after it."""
        restater, signals = Restater(rules, self._names), [signals for _, signals in self._sources]
        query = "SELECT rowid, source FROM events WHERE run_of IS NOT NULL ORDER BY at, identity"
        for row, number in self._db.execute(query):
            run = _decode_run(self._db.execute("SELECT data FROM events WHERE rowid = ?", (row,)).fetchone()[0])
            late = self._db.execute("SELECT data FROM events WHERE outcome_of = ? ORDER BY at", (run.trace_id,))
            outcomes = (_decode_outcome(data) for (data,) in late)
            run.outcomes += tuple(each.outcome for each in outcomes if each.span_id in ("", run.span_id))
            restater.restate(run, signals[number])
            yield run

    def date_before(self, at: float, runs: int) -> float:
        """The time from which there are this many runs until `at`."""
        query = "SELECT arrival FROM events WHERE run_of NOTNULL AND arrival < ? ORDER BY arrival DESC LIMIT 1 OFFSET ?"
        return float((self._db.execute(query, (at, runs)).fetchone() or [-math.inf])[0])

    def _put_outcomes_after_runs(self) -> None:
        """An outcome that came late may bear its run's date, at which the run was still open."""
        if not self._is_in_order:
            early = self._db.execute(_EARLY_OUTCOMES).fetchall()
            self._db.executemany("UPDATE events SET arrival = ? WHERE rowid = ?", early)
            self._is_in_order = True

    def _wait(self, event: AgentEvent) -> float:
        if not isinstance(event, RunFacts):
            return 1.0
        return self.settings.grace if event.complete else self.settings.idle_timeout
