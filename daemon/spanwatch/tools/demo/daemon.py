"""A throwaway `spanwatch serve` for the demonstration."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from spanwatch.edges.web.client import ApiClient, NotListening
from spanwatch.edges.web.settings import WebSettings
from spanwatch.errors import UserError
from spanwatch.settings import PREFIX
from spanwatch.tools.demo.agents import RULES

_START_SECONDS = 120
_STOP_SECONDS = 20


@dataclass(frozen=True)
class DemoDaemon:
    otlp_url: str
    api: ApiClient
    process: subprocess.Popen[bytes]


@contextmanager
def demo_daemon() -> Iterator[DemoDaemon]:
    """The daemon inherits no settings, so it touches no real state and pages nobody."""
    http, grpc, web = _free_addresses(3)
    with tempfile.TemporaryDirectory(prefix="spanwatch-demo-") as folder:
        rules = Path(folder, "prices.yaml")
        rules.write_text(RULES)
        settings = {
            "RULES": str(rules),
            "DATA_DIR": folder,
            "OTLP_HTTP_ADDRESS": http,
            "OTLP_GRPC_ADDRESS": grpc,
            "WEB_ADDRESS": web,
            "GRACE": "0.5",
            "REORDER_WINDOW": "0.5",
        }
        env = {name: value for name, value in os.environ.items() if not name.upper().startswith(PREFIX)}
        env |= {PREFIX + name: value for name, value in settings.items()}
        log = Path(folder, "log")
        with log.open("wb") as output:
            command = [sys.executable, "-m", "spanwatch", "serve"]
            process = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        try:
            daemon = DemoDaemon(f"http://{http}", ApiClient(web, WebSettings.model_construct()), process)
            _wait_until_up(daemon, log)
            yield daemon
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_SECONDS)
            process.kill()
            process.wait()


def _free_addresses(count: int) -> list[str]:
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{listener.getsockname()[1]}" for listener in listeners]


def _wait_until_up(daemon: DemoDaemon, log: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while daemon.process.poll() is None and time.monotonic() < deadline:
        with suppress(NotListening):
            daemon.api.agents()
            return
        time.sleep(0.1)
    raise UserError(f"the demonstration's daemon did not start; its log ends:\n{log.read_text()[-2000:]}")
