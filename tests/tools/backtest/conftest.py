import pytest

from spanwatch.pipeline.history.blocks import Unwritten
from spanwatch.settings import CoreSettings
from spanwatch.tools.backtest.kept_runs import KeptRuns

TWO_POLICIES = (
    "name: refunds, detector: policy, labels: {team: money}, policy: {forbidden_tools: [issue_refund]}",
    "name: searches, detector: policy, labels: {team: web}, policy: {forbidden_tools: [search]}",
)


@pytest.fixture
def keep():
    """A copy of these events, as a backtest would fetch it `pause` seconds after the last."""
    made = []

    def keep(events, now, pause=0.0, judged_under=None):
        unwritten = Unwritten(list(events), rules=judged_under.checksum() if judged_under else 0)
        unwritten.seal(now)
        made.append(KeptRuns(CoreSettings.model_construct(), now + pause))
        for block in unwritten.blocks:
            made[-1].add(block)
        return made[-1]

    yield keep
    for kept in made:
        kept.close()
