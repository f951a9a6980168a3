"""A credential, from the environment or a file."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from pydantic import model_validator

from spanwatch.errors import UserError
from spanwatch.rules.base import Strict
from spanwatch.secrets import Secret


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
