from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from spanwatch.edges.ingest.settings import IngestSettings
from spanwatch.errors import UserError
from spanwatch.tools.drill.exporter import Exporter


class SignInProxy(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(302)
        self.send_header("Location", "/sign-in")
        self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()


def test_a_redirect_to_a_sign_in_page_is_not_taken_for_delivery():
    with HTTPServer(("127.0.0.1", 0), SignInProxy) as proxy:
        Thread(target=proxy.serve_forever, args=[0.01]).start()
        try:
            with pytest.raises(UserError, match="answered 302"):
                Exporter(f"127.0.0.1:{proxy.server_port}", IngestSettings()).post(b"{}")
        finally:
            proxy.shutdown()
