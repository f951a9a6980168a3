import os

import pytest

# As the command line does: threads only spin on matrices this small.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """A folder's tests share servers, so they stay in one worker. One broker runs at a time, and starts first."""
    for item in items:
        folder = item.path.parent.name
        has_broker = item.get_closest_marker("kafka") or folder == "kafka"
        item.add_marker(pytest.mark.xdist_group("brokers" if has_broker else folder))
    items.sort(key=lambda item: item.get_closest_marker("xdist_group").args[0] != "brokers")
