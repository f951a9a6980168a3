import shutil
from contextlib import closing

from spanwatch.pipeline.judging.inputs import ImportBaseline
from spanwatch.state.export import decode_backup
from spanwatch.tools.demo.agents import Fault
from tests.runtime.embedded.harness import AGENT, SETTINGS, Harness
from tests.state.make_release_fixture import FIXTURES

FOLDER = FIXTURES / "format-1"
JUDGED_RUNS = 201


async def test_a_state_file_opens_with_its_runs_alert_and_notification(tmp_path):
    shutil.copy(FOLDER / "state.db", tmp_path)
    harness = Harness(tmp_path)
    with closing(harness.store):
        assert (harness.total("runs"), harness.assembler.open_traces) == (JUDGED_RUNS, 2)
        [alert] = harness.judge.firing()
        assert harness.runtime.outbox.head("webhook", harness.wall).event.alert.id == alert.id
        await harness.wait(SETTINGS.idle_timeout + 10)
        assert (harness.total("runs"), harness.total("incomplete_runs")) == (JUDGED_RUNS + 2, 2)


async def test_an_export_gives_baselines_that_catch_a_fault(harness):
    [(key, state)] = decode_backup((FOLDER / "export.json.gz").read_bytes(), "export").items()
    await harness.complete(harness.runtime.send_command(ImportBaseline(agent=key, state=state)))
    harness.simulation.inject(AGENT, Fault.TOOL_CALLS)
    harness.wall += 3600
    await harness.judged(harness.spans(40, apart=60))
    assert any("tool_calls" in alert.detectors for alert in harness.judge.firing())
