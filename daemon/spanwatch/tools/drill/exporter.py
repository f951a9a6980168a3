"""Post a drill's spans to a daemon, or to a Collector in front of it."""

from __future__ import annotations

import time
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.request import Request

from spanwatch.edges.ingest.settings import IngestSettings
from spanwatch.edges.web.http_client import base_url, opener_for, reachable
from spanwatch.errors import UserError
from spanwatch.secrets import read_token

_ATTEMPTS = 30
_RETRYABLE = (429, 502, 503, 504)


class Exporter:
    """An OTLP/HTTP client that uses the daemon's own address and token, and follows no redirect."""

    def __init__(self, endpoint: str | None, settings: IngestSettings) -> None:
        own = f"{'https' if settings.otlp_tls_cert_file else 'http'}://{reachable(settings.otlp_http_address)}"
        self.url = base_url(endpoint or own, "--endpoint", 4318).removesuffix("/v1/traces") + "/v1/traces"
        self._token = read_token("SPANWATCH_OTLP_TOKEN", settings.otlp_token, settings.otlp_token_file)
        self._opener = opener_for(self.url)

    def post(self, body: bytes) -> None:
        request = Request(self.url, body, {"Content-Type": "application/x-protobuf"})
        if self._token:
            request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                self._opener.open(request, timeout=60).close()
                return
            except HTTPError as error:
                error.close()
                if error.code not in _RETRYABLE or attempt == _ATTEMPTS:
                    hint = "set SPANWATCH_OTLP_TOKEN" if error.code == 401 else "is it a healthy OTLP/HTTP port?"
                    raise UserError(f"{self.url} answered {error.code} {error.reason}; {hint}") from None
            except (OSError, HTTPException) as error:
                raise UserError(f"cannot send spans to {self.url}: {getattr(error, 'reason', error)}") from None
            time.sleep(1)
