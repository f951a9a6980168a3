"""The runs and streams that the benchmark plays, and the pages that come back."""

from __future__ import annotations

from dataclasses import dataclass, field

HOUR, DAY = 3600, 86400


@dataclass(frozen=True)
class Call:
    tool: str
    args: str
    result: str
    error: bool = False
    seconds: float = 0.2


@dataclass(frozen=True)
class Run:
    task_type: str | None
    """None where the agent labels nothing, as most do."""
    calls: tuple[Call, ...]
    answer: str
    model: str = "support-model"
    input_tokens: int | None = None
    output_tokens: int | None = None
    request: str | None = None
    system_prompt: str | None = None
    cached_tokens: int | None = None
    finish_reason: str | None = None
    model_seconds: float = 1.0
    crashed: bool = False
    attributes: dict[str, str] = field(default_factory=dict)
    """Of the run's top span."""
    resource: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Stream:
    """One agent's runs. `change_at` is None where no page is due."""

    family: str
    name: str
    runs: list[Run]
    change_at: int | None = None
    diagnosis: str | None = None
    """The detector that must be among those that fire."""
    culprit: str | None = None
    """A word that the alert's summary must hold."""
    own_page: bool = False
    """The diagnosis must come in a new page, and not as an update to an older alert."""
    times: list[float] | None = None
    """When each run starts, in seconds before the stream ends. None for one run a minute."""
    excused: int = 0
    """Pages before this run are not counted, as nothing could have known better yet."""


@dataclass(frozen=True)
class Page:
    after_run: int
    """Index of the newest run that had started when the alert fired."""
    detectors: tuple[str, ...]
    new: bool = True
    """False where an alert that was already firing gained a detector."""
    summary: str = ""
