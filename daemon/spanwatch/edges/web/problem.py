"""A refusal that the caller can act on."""

from __future__ import annotations


class Problem(Exception):
    """A refused request. The server turns it into a response: JSON under /api, a page elsewhere."""

    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers or {}
