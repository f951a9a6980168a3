"""The few words of every language that are needed before a text's language is known."""

from __future__ import annotations

from functools import cache
from pathlib import Path

import msgspec

LANGUAGES = Path(__file__).with_name("languages")


class Wording(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """The content of `wording.toml`; the English one explains each key."""

    common: str
    spelling: str = ""
    relayed_keys: str = ""
    courtesies: str = ""
    fillers: str = ""
    closings: str = ""
    error_keys: str = ""
    no_error: str = ""
    error_opening: str = ""
    nothing_found: str = ""
    permission: str = ""
    transient: str = ""


@cache
def load_wordings(folder: Path) -> dict[str, Wording]:
    """By language code. English is first, and so wins ties."""
    paths = sorted(folder.glob("*/wording.toml"), key=lambda path: (path.parent.name != "en", path))
    return {path.parent.name: msgspec.toml.decode(path.read_bytes(), type=Wording) for path in paths}


def pattern_for(key: str, but: str = "") -> str:
    """One regular expression from that of every language `but` one. The lines of each are its alternatives."""
    return "|".join(line for text in _texts(key, but) for line in text.splitlines() if line)


def words_for(key: str, but: str = "") -> list[str]:
    """The words of every language `but` one."""
    return [word for text in _texts(key, but) for word in text.split()]


def _texts(key: str, but: str) -> list[str]:
    return [getattr(wording, key) for code, wording in load_wordings(LANGUAGES).items() if code != but]
