"""Settings that every runtime shares. The OTLP servers, the web server, notifiers and Kafka each keep their own."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import BeforeValidator, ByteSize, Field, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from spanwatch.errors import UserError
from spanwatch.rules.base import parse_duration

PREFIX = "SPANWATCH_"


class EnvironmentSettings(BaseSettings):
    """A group of settings. Each field is a SPANWATCH_ variable, and its docstring is its line in the docs."""

    # Kubernetes injects variables such as SPANWATCH_PORT for a Service of that name, so unknown ones are ignored.
    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_ignore_empty=True, extra="ignore", frozen=True, use_attribute_docstrings=True
    )


class HostPort(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def _parse_address(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    host, colon, port = value.strip().rpartition(":")
    if not colon or "/" in host or not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"{value!r} is not an address; write it like 127.0.0.1:4318")
    return HostPort(host.strip("[]") or "0.0.0.0", int(port))


def _split_commas(value: Any) -> Any:
    return tuple(part.strip() for part in value.split(",") if part.strip()) if isinstance(value, str) else value


def _parse_seconds(value: Any) -> float:
    return float(value) if str(value).replace(".", "", 1).isdecimal() else parse_duration(value)


Seconds = Annotated[float, BeforeValidator(_parse_seconds)]
"""A number of seconds, or a duration such as `15m`."""
Address = Annotated[HostPort, NoDecode, BeforeValidator(_parse_address)]
CommaList = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split_commas)]


class CoreSettings(EnvironmentSettings):
    """The settings of the pipeline itself, which `replay` follows as the daemon does."""

    rules: Path | None = None
    """A rule file, or a folder of them, laid over the default pack."""
    excerpts: bool = True
    """Keep short redacted excerpts of answers and errors. False keeps only digests and numbers."""
    grace: Seconds = 10.0
    """How long a run stays open after its root span, for stragglers."""
    idle_timeout: Seconds = 900.0
    """How long a run without a root may be quiet before it closes as incomplete."""
    reorder_window: Seconds = 5.0
    """How long a closed run waits, so that runs are judged in order of event time."""
    outcome_window: Seconds = 3600.0
    """How long after a run closes an outcome can find it by trace id."""
    history_retention: Seconds = 7 * 86400.0
    """How long the daemon [keeps each run's facts](history.md), for backtests. `0` keeps none."""
    max_history_size: Annotated[ByteSize, Field(ge=2**20)] = ByteSize(2**30)
    """The most that the kept runs may take, such as `1GiB`. Beyond it the oldest are deleted early."""


Settings = TypeVar("Settings", bound=EnvironmentSettings)


def load_settings(kind: type[Settings]) -> Settings:
    """Never repeats a value that pydantic rejected, since it may be a secret."""
    try:
        return kind()
    except ValidationError as error:
        lines = []
        for detail in error.errors():
            name = f"{PREFIX}{str(detail['loc'][0]).upper()}: " if detail["loc"] else ""
            lines.append(name + detail["msg"].removeprefix("Value error, "))
        raise UserError("\n".join(lines)) from None
