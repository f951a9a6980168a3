"""The OTLP ports' TLS certificate."""

from __future__ import annotations

import ssl
from dataclasses import dataclass
from pathlib import Path

from spanwatch.errors import UserError


@dataclass(frozen=True, repr=False)
class Certificate:
    context: ssl.SSLContext
    chain: bytes
    key: bytes

    @classmethod
    def load(cls, chain: Path, key: Path) -> Certificate:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        certificate = cls(context, _read(chain, "CERT"), _read(key, "KEY"))
        try:
            # Without a password, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(chain, key, password=b"")
        except OSError:
            raise UserError(
                f"SPANWATCH_OTLP_TLS_CERT_FILE and SPANWATCH_OTLP_TLS_KEY_FILE: {chain} and {key} "
                "are not a PEM certificate and its unencrypted key"
            ) from None
        return certificate


def _read(path: Path, part: str) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"SPANWATCH_OTLP_TLS_{part}_FILE: {path}: {error.strerror}") from None
