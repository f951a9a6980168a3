"""The first release learnt its baselines with a reader that knew less. What it missed must not page."""

import json
import shutil

import pytest

from spanwatch.rules.model import Override
from tests.state.make_release_fixture import FIXTURES, Traffic, altered, summary
from tests.support.agent_spans import Run


@pytest.fixture
def traffic(tmp_path):
    folder = shutil.copytree(FIXTURES / "0.1.0", tmp_path / "data")
    started = Traffic(folder, seed=2)
    started.wall = json.loads((folder / "expected.json").read_text())["written_at"]
    started.crash(down_for=60)
    summary(started)
    yield started
    started.store.close()


async def detectors_paging(traffic, runs, answer="Your order is up to date.", result="state 0", every=1):
    for number in range(runs):
        odd = number % every == 0
        run = Run(traffic.wall, "get_order", agent="nightly", **({"answer": answer} if odd else {}))
        await traffic.play(altered(run, "gen_ai.tool.call.result", result) if odd else run)
    alerts = [alert for alert in traffic.judge.firing() if alert.agent.name == "nightly"]
    return {name for alert in alerts for name in alert.detectors}


async def test_admissions_that_were_always_there_are_learnt_and_a_later_rise_pages(traffic):
    # These answers also differ in form, and nothing is learnt while that alert fires.
    quiet = Override(rules=("answer_drift",), enabled=False)
    traffic.judge.set_rules(traffic.rules.model_copy(update={"overrides": (quiet,)}))
    admission = "There is no tool for refunds."
    assert "summary_uncertainty" not in await detectors_paging(traffic, 72, admission, every=4)
    assert "summary_uncertainty" in await detectors_paging(traffic, 30, admission)


@pytest.mark.parametrize(("result", "pages"), [("Zugriff verweigert", False), ("Access denied", True)])
async def test_only_errors_that_are_newly_understood_are_learnt(traffic, result, pages):
    paging = await detectors_paging(traffic, 30, result=result, every=2)
    assert bool(paging & {"permission_denied", "hidden_tool_error"}) is pages
