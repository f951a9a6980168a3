"""Read passwords, tokens and keys from the environment and from files."""

from __future__ import annotations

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
            raise UserError(f"{self.origin}: expected one line of text")
        return text


def read_token(name: str, value: SecretStr | None, file: Path | None) -> str | None:
    """Return the token that guards a port, from the variable `name` or from its `_FILE` twin."""
    if value is not None and file is not None:
        raise UserError(f"{name} and {name}_FILE are both set; keep one")
    if file is not None:
        name = f"{name}_FILE: {file}"
        token = read_secret_file(file, name).strip()
    elif value is not None:
        token = value.get_secret_value().strip()
    else:
        return None
    # An empty token must not quietly leave the port open.
    if not token or not token.isascii() or not token.isprintable():
        raise UserError(f"{name}: a token is one line of printable ASCII, and not empty")
    return token
