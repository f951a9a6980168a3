"""Read passwords, tokens and keys from the environment and from files, and check the token of a request."""

from __future__ import annotations

import hmac
from base64 import b64decode
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import SecretStr

from spanwatch.errors import UserError

MAX_CHARACTERS = 65536


def read_secret_file(path: Path, origin: str) -> str:
    """Return the file's text without a byte order mark or a final line break. Errors start with `origin`."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(MAX_CHARACTERS).rstrip("\n")
    except OSError as error:
        # The path is left out, since it could be a secret that was put in the wrong setting.
        raise UserError(f"{origin}: cannot read the file: {error.strerror}") from None
    except ValueError:
        raise UserError(f"{origin}: the file is not UTF-8 text") from None


@dataclass(frozen=True)
class Secret:
    """A credential of one line, given as its value or as the file that holds it."""

    origin: str
    """The setting that it came from, which errors name in place of the value."""
    source: str | Path = field(repr=False)

    def read(self) -> str:
        """A file is read anew each time, so that a rotated secret needs no restart."""
        text = self.source if isinstance(self.source, str) else read_secret_file(self.source, self.origin)
        if not (text := text.strip()) or not text.isprintable():
            raise UserError(f"{self.origin}: expected one line of text that is not empty")
        return text


def secret_of(variable: str, value: SecretStr | None, file: Path | None) -> Secret | None:
    """Return the secret that a variable or its `_FILE` twin gives."""
    if value is not None and file is not None:
        raise UserError(f"set {variable} or {variable}_FILE, not both")
    if file is not None:
        return Secret(f"{variable}_FILE", file)
    return None if value is None else Secret(variable, value.get_secret_value())


def read_token(variable: str, value: SecretStr | None, file: Path | None) -> str | None:
    """Return the token that guards a port. An empty one is an error, so that it cannot leave the port open."""
    if (secret := secret_of(variable, value, file)) is None:
        return None
    if not (token := secret.read()).isascii():
        raise UserError(f"{secret.origin}: a token is printable ASCII")
    return token


def carries_token(authorization: str, token: str | None, allow_basic: bool = True) -> bool:
    """Whether an Authorization header holds the token, as a bearer token or as the password of any user."""
    scheme, _, credentials = authorization.strip().partition(" ")
    given = credentials.strip().encode(errors="replace")
    if scheme.lower() == "basic" and allow_basic:
        try:
            given = b64decode(given).partition(b":")[2]
        except ValueError:
            return False
    elif scheme.lower() != "bearer":
        return False
    return token is not None and hmac.compare_digest(given, token.encode())
