"""Check what `serve` reads at its start, without opening a port, the state or a connection."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from spanwatch.edges.ingest.certificate import Certificate
from spanwatch.edges.ingest.settings import IngestSettings
from spanwatch.edges.metrics.caps import MetricsSettings
from spanwatch.edges.notify.config import VariableMissing
from spanwatch.edges.notify.links import Links
from spanwatch.edges.notify.receivers import load_receivers
from spanwatch.edges.notify.settings import NotifySettings
from spanwatch.edges.web.access import Access
from spanwatch.edges.web.settings import WebSettings
from spanwatch.errors import UserError
from spanwatch.formatting import counted
from spanwatch.logs import LogSettings
from spanwatch.rules.loader import load_rules
from spanwatch.runtime.embedded.settings import EmbeddedSettings
from spanwatch.runtime.wiring import uses_kafka
from spanwatch.secrets import read_token
from spanwatch.settings import CoreSettings, load_settings


def preflight(allow_missing: bool) -> list[str]:
    """Return a line on each part, or raise a `UserError` with the faults of all parts.

    With `allow_missing`, a part or a receiver is checked only up to the first file or secret that does not exist.
    """
    parts: dict[str, Callable[[], str]] = {
        "rules": _rules,
        "receivers": lambda: _receivers(allow_missing),
        "ports": _ports,
        "other settings": lambda: _others(allow_missing),
    }
    lines, faults = [], []
    for name, check in parts.items():
        try:
            lines.append(f"{name}: {check()}")
        except UserError as error:
            if allow_missing and _is_missing(error):
                lines.append(f"{name}: not fully checked: {error}")
            else:
                faults.append(str(error))
    if faults:
        raise UserError("\n".join(faults))
    return lines


def _is_missing(error: UserError) -> bool:
    # Where a single file is mounted and its source is missing, Kubernetes puts a folder.
    return isinstance(error, VariableMissing) or isinstance(error.__context__, FileNotFoundError | IsADirectoryError)


def _rules() -> str:
    return f"valid, {counted(len(load_rules(load_settings(CoreSettings).rules).enabled), 'rule')} in force"


def _receivers(allow_missing: bool) -> str:
    """One receiver's missing secret must not hide a mistake in another."""
    settings, missing = load_settings(NotifySettings), []

    @contextmanager
    def noting_what_is_missing() -> Iterator[None]:
        try:
            yield
        except UserError as error:
            if not (allow_missing and _is_missing(error)):
                raise
            missing.append(f"{error.variable} not set" if isinstance(error, VariableMissing) else str(error))

    receivers = load_receivers(settings, Links.of(settings), noting_what_is_missing)
    if missing:
        return f"not fully checked: {'; '.join(missing)}"
    return ", ".join(receiver.name for receiver in receivers) or "none"


def _ports() -> str:
    ingest, web = load_settings(IngestSettings), load_settings(WebSettings)
    read_token("SPANWATCH_OTLP_TOKEN", ingest.otlp_token, ingest.otlp_token_file)
    if ingest.otlp_tls_cert_file and ingest.otlp_tls_key_file:
        Certificate.load(ingest.otlp_tls_cert_file, ingest.otlp_tls_key_file)
    Access(web)
    return "valid"


def _others(allow_missing: bool) -> str:
    load_settings(LogSettings)
    load_settings(MetricsSettings)
    if not uses_kafka():
        load_settings(EmbeddedSettings)
    elif allow_missing:
        # A login whose user name is still to come from a secret would look like a mistake.
        return "valid, but Kafka's are not checked"
    else:
        from spanwatch.runtime.kafka.settings import KafkaSettings

        load_settings(KafkaSettings)
    return "valid"
