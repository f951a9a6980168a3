"""Write the fixture of the current state format: `python -m tests.state.make_state_fixture`.

Run it once for each new format. The fixture of a released format never changes.
"""

import asyncio
import shutil
import tempfile
from pathlib import Path

from spanwatch.state.export import encode_backup
from spanwatch.state.formats import STATE_FILE
from spanwatch.tools.demo.agents import Fault
from tests.runtime.embedded.harness import AGENT, Harness, split_root
from tests.support.programs import ROOT

FIXTURES = ROOT / "tests" / "fixtures" / "state"
JUDGED_RUNS = 201


async def write(folder):
    """Both the snapshot and the journal hold judged runs and an open one. An alert fires and is undelivered."""
    with tempfile.TemporaryDirectory() as scratch:
        harness = Harness(Path(scratch))
        await harness.judged(harness.steps(JUDGED_RUNS - 1, apart=60))
        await harness.submit(split_root(harness.steps())[0])
        await harness.runtime.checkpoint()
        harness.simulation.inject(AGENT, Fault.MODEL_CHANGE)
        await harness.judged(harness.steps())
        harness.runtime.outbox.route(lambda event: ["webhook"])
        await harness.submit(split_root(harness.steps())[0])
        harness.store.close()
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(harness.store.path, folder)
    states = {view.agent: harness.judge.export_agent(view.agent) for view in harness.judge.agents()}
    (folder / "export.json.gz").write_bytes(encode_backup(states, harness.wall))


if __name__ == "__main__":
    asyncio.run(write(FIXTURES / f"format-{STATE_FILE.number}"))
