"""Find, start and wait for the real programs that tests run on loopback."""

import os
import random
import shutil
import socket
import subprocess
import time
from collections import deque
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
CACHE = ROOT / ".cache"
_recent_ports = deque(maxlen=2000)
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_PORTS = range(12_000 + _WORKER, 32_000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))
"""Each of pytest's workers has its own, below those that the system hands out."""


def unavailable(reason):
    """CI must run everything, so there a skip is a failure."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def program(*names):
    """The path of the first of these that is installed."""
    for name in names:
        if path := shutil.which(name):
            return path
    return unavailable(f"{names[0]} is not installed")


def free_port():
    """Never a recent one again, since the program that it was meant for may not have bound it yet."""
    while True:
        if (port := random.SystemRandom().choice(_PORTS)) not in _recent_ports:
            with socket.socket() as probe, suppress(OSError):
                probe.bind(("127.0.0.1", port))
                _recent_ports.append(port)
                return port


def wait_for(condition, what, seconds=90):
    """Poll another process until `condition` gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if last := condition():
                return last
        except OSError as error:
            last = error
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}; last saw {last!r}")
        time.sleep(0.1)


@contextmanager
def running(command, log, **options):
    with Path(log).open("ab") as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(30)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
