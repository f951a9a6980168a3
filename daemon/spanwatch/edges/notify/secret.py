"""A credential, from the environment or a file."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import model_validator

from spanwatch.errors import UserError
from spanwatch.rules.base import Strict

MAX_BYTES = 65536


@dataclass(frozen=True)
class Secret:
    origin: str
    """Names it in errors, in place of its value."""
    source: str | Path = field(repr=False)

    def read(self) -> str:
        """A file is read anew each time, so that a rotated secret needs no restart."""
        if isinstance(self.source, str):
            text = self.source
        else:
            try:
                with self.source.open("rb") as file:
                    text = file.read(MAX_BYTES).decode("utf-8-sig")
            except OSError as error:
                # Not the path: a secret that was put in the wrong setting would show.
                raise UserError(f"{self.origin}: cannot read the file: {error.strerror}") from None
            except ValueError:
                raise UserError(f"{self.origin}: the file is not UTF-8 text") from None
        if not (text := text.strip()) or not text.isprintable():
            raise UserError(f"{self.origin}: expected one line of text")
        return text


class SecretSource(Strict):
    """How a receivers file names a secret without holding it."""

    env: str | None = None
    file: Path | None = None

    @model_validator(mode="before")
    @classmethod
    def _names_one_place(cls, value: Any) -> Any:
        if not isinstance(value, dict) or [key for key in value if value[key]] not in (["env"], ["file"]):
            raise ValueError("a secret is written as {env: NAME} or {file: PATH}, never as its value")
        return value

    def locate(self, origin: str, folder: Path) -> Secret:
        if self.file is not None:
            return Secret(origin, folder / self.file)
        if not (value := os.environ.get(self.env or "")):
            raise UserError(f"{origin}: the environment variable that it names is not set")
        return Secret(origin, value)
