"""Read a token that guards one of the daemon's ports."""

from __future__ import annotations

from pathlib import Path

from pydantic import SecretStr

from spanwatch.errors import UserError


def read_token(name: str, value: SecretStr | None, file: Path | None) -> str | None:
    if value is not None and file is not None:
        raise UserError(f"{name} and {name}_FILE are both set; keep one")
    if file is not None:
        name = f"{name}_FILE: {file}"
        try:
            token = file.read_text(encoding="utf-8-sig", errors="replace").strip()
        except OSError as error:
            raise UserError(f"{name}: {error.strerror}") from None
    elif value is not None:
        token = value.get_secret_value().strip()
    else:
        return None
    # An empty token must not quietly leave the port open.
    if not token or not token.isascii() or not token.isprintable():
        raise UserError(f"{name}: a token is one line of printable ASCII, and not empty")
    return token
