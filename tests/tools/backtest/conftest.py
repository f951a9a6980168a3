import pytest

from spanwatch.pipeline.history.blocks import Unwritten
from spanwatch.settings import CoreSettings
from spanwatch.tools.backtest.kept_runs import KeptRuns


@pytest.fixture
def keep():
    """A copy of these events, as a backtest would fetch it `pause` seconds after the last."""
    made = []

    def keep(events, now, pause=0.0):
        unwritten = Unwritten(list(events))
        unwritten.seal(now)
        made.append(KeptRuns(CoreSettings.model_construct(), now + pause))
        for block in unwritten.blocks:
            made[-1].add(block)
        return made[-1]

    yield keep
    for kept in made:
        kept.close()
