import os

import pytest

# As the command line does: threads only spin on matrices this small.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

SERIAL_FOLDER = "kafka"
"""Its tests take longest, and mostly wait for their one broker."""
_USUAL_NICENESS = os.nice(0)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """A folder's tests share servers, so they stay in one worker. The longest folder starts first."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group(item.path.parent.name))
    items.sort(key=lambda item: item.path.parent.name != SERIAL_FOLDER)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """The other folders give way to that one, which would else end long after them and could miss its heartbeats."""
    if "PYTEST_XDIST_WORKER" in os.environ and item.path.parent.name != SERIAL_FOLDER:
        os.nice(max(0, _USUAL_NICENESS + 5 - os.nice(0)))
