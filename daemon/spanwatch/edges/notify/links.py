"""Where an alert sends its reader: traces, the runbook and the status page."""

from __future__ import annotations

import re
import shlex
import socket
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import quote, urlsplit

from pydantic import AfterValidator, field_validator

from spanwatch.pipeline.alerts.fleet import FleetIncident
from spanwatch.pipeline.alerts.model import Alert
from spanwatch.settings import EnvironmentSettings, HostPort

# Grafana's links hold JSON, and an encoder that escapes its braces escapes these too.
_PLACEHOLDER = re.compile(r"\{trace_id\}|%7[Bb]trace_id%7[Dd]")


def check_url(url: str) -> str:
    """The error never repeats the URL, which may be a credential."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.isprintable():
        raise ValueError("expected a URL that starts with http:// or https:// and names a host")
    return url


Url = Annotated[str, AfterValidator(check_url)]


def clickable(url: str) -> str:
    """Escape the characters that would end a link in Slack or in plain text."""
    return quote(url, safe="%/:?#@!$&'()*+,;=[]")


class LinkSettings(EnvironmentSettings):
    external_url: Url | None = None
    """Where people reach the status page, for links in notifications. Unset, the web server's own address."""
    trace_url_template: Url | None = None
    """A trace's address in your tracing system, with `{trace_id}` in place of its id."""

    @field_validator("trace_url_template")
    @classmethod
    def _has_placeholder(cls, template: str | None) -> str | None:
        if template and not _PLACEHOLDER.search(template):
            raise ValueError("needs {trace_id}, as in https://jaeger.example.com/trace/{trace_id}")
        return template


@dataclass(frozen=True)
class Links:
    """A builder of the URLs in notifications and pages."""

    external_url: str | None = None
    trace_url_template: str | None = None

    @classmethod
    def of(cls, settings: LinkSettings, web_address: HostPort | None = None) -> Links:
        external_url = settings.external_url
        if external_url is None and web_address is not None:
            host = socket.gethostname() if web_address.host in ("0.0.0.0", "::") else web_address.host
            external_url = f"http://{HostPort(host, web_address.port)}"
        return cls(external_url, settings.trace_url_template)

    def trace(self, trace_id: str) -> str | None:
        if self.trace_url_template is None:
            return None
        return clickable(_PLACEHOLDER.sub(quote(trace_id, safe=""), self.trace_url_template))

    def alert_page(self, alert: Alert) -> str | None:
        return self._page(f"alerts/{quote(alert.id, safe='')}")

    def incident_page(self, fleet: FleetIncident) -> str | None:
        return self._page(f"incidents/{quote(fleet.id, safe='')}")

    def accept_command(self, alert: Alert) -> str:
        address = ["--url", self.external_url.rstrip("/")] if self.external_url else []
        return shlex.join(["spanwatch", "alerts", "accept", alert.id, *address])

    def runbook(self, alert: Alert) -> str | None:
        return clickable(alert.runbook) if alert.runbook else self._page(f"runbook#{alert.lead_detector}")

    def _page(self, path: str) -> str | None:
        return clickable(f"{self.external_url.rstrip('/')}/{path}") if self.external_url else None
