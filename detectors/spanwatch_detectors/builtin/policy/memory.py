"""What a policy remembers of earlier runs: digests with a time, bounded in age and in number."""

from __future__ import annotations

from hashlib import blake2b
from itertools import islice

from msgspec import Struct, field

MAX_NOTES = 50_000
"""The limit for each rule and agent."""
_SWEEP_SECONDS = 600.0


class Note(Struct, array_like=True, gc=False):
    at: float
    detail: int = 0


class Sighting(Struct, array_like=True, gc=False):
    """How often the calls of a tool have had an argument that the policy reads."""

    found: int = 0
    absent: int = 0
    streak: int = 0
    """The latest calls in a row without it, which `absent` does not count yet."""
    has_content: bool = True
    """The latest call showed some arguments."""


def digest(*parts: object) -> int:
    return int.from_bytes(blake2b(repr(parts).encode(), digest_size=8).digest(), signed=True)


class Memory(Struct):
    notes: dict[int, Note] = field(default_factory=dict)
    """Oldest first."""
    swept_at: float = 0.0
    forgotten: int = 0
    """Notes that were dropped before their time, for lack of room."""
    sightings: dict[str, Sighting] = field(default_factory=dict)
    """By tool pattern and argument."""

    def write(self, about: int, at: float, detail: int = 0) -> None:
        self.notes.pop(about, None)
        self.notes[about] = Note(at, detail)

    def read(self, about: int, since: float) -> Note | None:
        note = self.notes.get(about)
        return note if note is not None and note.at >= since else None

    def sweep(self, now: float, keep: float) -> bool:
        """Drop what is too old, then what does not fit. True if anything went early."""
        full = len(self.notes) > MAX_NOTES
        if not full and abs(now - self.swept_at) < _SWEEP_SECONDS:
            return False
        self.swept_at = now
        self.notes = {about: note for about, note in self.notes.items() if note.at >= now - keep}
        # Making room for a tenth at once keeps the cost per note constant.
        excess = len(self.notes) - MAX_NOTES * 9 // 10
        if not full or excess <= 0:
            return False
        self.notes = dict(islice(self.notes.items(), excess, None))
        self.forgotten += excess
        return True
