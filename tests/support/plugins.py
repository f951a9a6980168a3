"""Install a detector of the user's own behind a real entry point."""

import sys

from spanwatch_detectors import registry

PRELUDE = """
import msgspec
from spanwatch_detectors import *

class Notes(msgspec.Struct):
    kept: list = []

def shift(**parts):
    usual = {"name": "mine", "signals": (Signal("retried", "runs with a retry"),)}
    return ShiftDetector(**usual | {"measure": lambda run, usual: (run.retries > 0,)} | parts)

def sentinel(observe, state_type=Notes):
    return type("Mine", (), {"name": "mine", "needs": (), "state_type": state_type, "observe": observe})()
"""


def install(folder, source, entries):
    """What pip leaves behind."""
    (folder / "my_detectors.py").write_text(source)
    (info := folder / "my_detectors-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: my-detectors\nVersion: 1.0\n")
    lines = [f"[{registry.ENTRY_POINT_GROUP}]", *(f"{name} = {target}" for name, target in entries.items())]
    (info / "entry_points.txt").write_text("\n".join(lines))


def forget_detectors():
    sys.modules.pop("my_detectors", None)
    registry.detectors.cache_clear()
