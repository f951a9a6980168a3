import pytest

from tests.runtime.embedded.harness import Harness


@pytest.fixture
def harness(tmp_path):
    harness = Harness(tmp_path)
    yield harness
    harness.close()
