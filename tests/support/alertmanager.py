"""A real Alertmanager on loopback, with a webhook that records what it notifies."""

import json
import threading
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.programs import free_port, program, running, wait_for


@dataclass
class Alertmanager:
    url: str
    notifications: list = field(default_factory=list)
    """The bodies that it has posted to its own receiver."""

    def get(self, path):
        with urllib.request.urlopen(self.url + path, timeout=10) as response:
            return response.read()

    def alerts(self):
        """Those that are active now."""
        return json.loads(self.get("/api/v2/alerts"))

    def notified(self, status):
        return [alert for body in self.notifications for alert in body["alerts"] if alert["status"] == status]


@contextmanager
def recording(bodies):
    """The URL of a server that accepts any JSON and appends it to `bodies`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


@contextmanager
def alertmanager(folder, port=None, host="127.0.0.1", configure=None):
    """`configure` takes the URL of the recording webhook, and gives keys to lay over the configuration."""
    executable = program("prometheus-alertmanager", "alertmanager")
    address = f"{host}:{port or free_port()}"
    home = folder / f"alertmanager-{address.replace(':', '-')}"
    home.mkdir(parents=True, exist_ok=True)
    instance = Alertmanager(f"http://{address}")
    with recording(instance.notifications) as hook:
        configuration = {
            "route": {"receiver": "hook", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"},
            "receivers": [{"name": "hook", "webhook_configs": [{"url": hook, "send_resolved": True}]}],
        } | (configure(hook) if configure else {})
        (home / "config.yaml").write_text(json.dumps(configuration))
        command = [
            executable,
            f"--config.file={home / 'config.yaml'}",
            f"--storage.path={home}",
            f"--web.listen-address={address}",
            "--cluster.listen-address=",
        ]
        with running(command, home / "log"):
            wait_for(lambda: instance.get("/-/ready"), "Alertmanager to start")
            yield instance
