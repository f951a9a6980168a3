"""List everything that spanwatch stores. After a planned change, `python -m tests.state.schema` declares it again.

With each release, copy the declared file into that release's folder of fixtures.
"""

import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Literal

from msgspec import defstruct

from spanwatch.edges.notify import outbox
from spanwatch.pipeline.alerts.fleet import FleetIncident
from spanwatch.pipeline.alerts.model import Alert
from spanwatch.pipeline.alerts.mutes import Mute
from spanwatch.pipeline.assembly import assembler, closed
from spanwatch.pipeline.history import blocks
from spanwatch.pipeline.history.paging import Page
from spanwatch.pipeline.judging import saving, state
from spanwatch.pipeline.judging.inputs import AgentEvent
from spanwatch.pipeline.judging.views import AgentView
from spanwatch.runtime.embedded import pipeline, store
from spanwatch.runtime.kafka import control, snapshots, stages
from spanwatch.state import export, formats
from spanwatch.tools.rule_tests import recording
from spanwatch_detectors.facts import RunFacts
from spanwatch_detectors.registry import BUILT_IN, detectors, sentinel_of
from tests.state.schema_changes import changes
from tests.state.schema_text import describe, from_text, to_text
from tests.support.programs import ROOT

DECLARED = ROOT / "daemon/spanwatch/state/schema.txt"
RELEASED = sorted((ROOT / "tests/fixtures/state").glob("*/schema.txt"))
HOW_TO_MEND = """
Give a new field a default, keep a renamed field's stored name with `field(name="old")`, and add to a positional
record only at its end. For any other change, add an upgrade step in daemon/spanwatch/state/formats.py to each kind of
data that is named above."""


def stored_types():
    """By the name of its `Format`, each type that bytes are decoded into, including bytes inside another record."""
    found = {name: sentinel_of(detectors()[name]) for name in sorted(BUILT_IN)}
    sentinels = {f"sentinel {name}": sentinel.state_type for name, sentinel in found.items() if sentinel}
    return {
        "JUDGE": {"snapshot": saving.Snapshot} | sentinels,
        "BASELINES": {"agent": state.Backup} | sentinels,
        "ASSEMBLER": {"snapshot": assembler._Snapshot, "closed runs": list[closed.ClosedRun]},
        "OUTBOX": {"snapshot": outbox._Stored},
        "STATE_FILE": {
            "journal record": list[pipeline.Entry],
            "clock part": pipeline.Clock,
            "unwritten part": blocks.Unwritten,
        }
        | tables(store.Store),
        "KAFKA": {
            "spans topic": stages.AssemblyStage.decoder.type,
            "runs topic": stages.JudgingStage.decoder.type,
            "control topic": control._decoder.type,
            "answer on agents": list[AgentView],
            "answer on alerts": list[Alert],
            "answer on mutes": list[Mute],
            "answer on incidents": list[FleetIncident],
            "answer on unwritten runs": list[blocks.Block],
            "snapshot": snapshots.Snapshot,
            "assembly state": stages._StoredAssembly,
            "judging state": stages._StoredJudging,
        },
        "HISTORY": {"block": blocks.Block, "events": list[AgentEvent], "page": Page},
        "EXPORT": {"file": export._Backup},
        "RECORDING": {"header": recording._Header, "run": RunFacts},
    }


def tables(store_class):
    """Each table of a new state file as a positional record, and the number that marks the file as ours."""
    types = {"INTEGER": int, "REAL": float, "TEXT": str, "BLOB": bytes}
    with tempfile.TemporaryDirectory() as folder:
        store_class(Path(folder), 2**20).close()
        with closing(sqlite3.connect(Path(folder) / "state.db")) as db:
            found = {"application id": Literal[db.execute("PRAGMA application_id").fetchone()[0]]}
            for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY name"):
                columns = [(name, types[kind]) for _, name, kind, *_ in db.execute(f"PRAGMA table_info({table})")]
                found[f"table {table}"] = defstruct(table, columns, module="sqlite", array_like=True)
    return found


def current():
    return describe(
        {
            f"{format_name} {name}": (getattr(formats, format_name).number, kind)
            for format_name, kinds in stored_types().items()
            for name, kind in kinds.items()
        }
    )


def breaks(released, schema):
    """A message, or None if the schema can read all that this released one describes."""
    found = [f"  {change}" for change in changes(from_text(released.read_text()), schema) if change.breaks]
    heading = f"What release {released.parent.name} stored would no longer open whole:"
    return "\n".join([heading, *found, HOW_TO_MEND]) if found else None


if __name__ == "__main__":
    schema = current()
    for released in RELEASED:
        if message := breaks(released, schema):
            sys.exit(message)
    DECLARED.write_text(to_text(schema))
