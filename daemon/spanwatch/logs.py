"""The daemon's log: structlog on stderr, with the records of libraries in the same form."""

from __future__ import annotations

import logging
import sys
from typing import Annotated, Literal

import structlog
from pydantic import BeforeValidator
from structlog.typing import EventDict, Processor

from spanwatch.formatting import printable
from spanwatch.settings import EnvironmentSettings

_ANY_CASE = BeforeValidator(lambda value: str(value).lower())


class LogSettings(EnvironmentSettings):
    log_level: Annotated[Literal["debug", "info", "warning", "error"], _ANY_CASE] = "info"
    """The least severe messages to write. Libraries write warnings and errors only, unless this is `debug`."""
    log_format: Annotated[Literal["auto", "json", "console"], _ANY_CASE] = "auto"
    """`auto` is `console` on a terminal and `json` elsewhere."""


def _escape_controls(_logger: object, _method: str, event: EventDict) -> EventDict:
    """Agent text reaches the log, and must neither forge a line nor steer a terminal."""
    for key, value in event.items():
        if key == "exception":
            event[key] = "\n".join(printable(line) for line in str(value).splitlines())
        elif isinstance(value, str):
            event[key] = printable(value)
    return event


def configure_logging(settings: LogSettings) -> None:
    on_terminal = sys.stderr.isatty()
    renderers: list[Processor] = [structlog.processors.JSONRenderer()]
    if settings.log_format == "console" or (settings.log_format == "auto" and on_terminal):
        # The rich traceback would print local variables, and with them secrets and agent text.
        console = structlog.dev.ConsoleRenderer(colors=on_terminal, exception_formatter=structlog.dev.plain_traceback)
        renderers = [_escape_controls, console]
    stamps: list[Processor] = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", utc=True),
        structlog.processors.format_exc_info,
    ]
    # A standard handler survives a failed write, so a full disk under the log does not stop the daemon.
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[structlog.stdlib.add_logger_name, *stamps],
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *renderers],
        )
    )
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    library_level = logging.INFO if level == logging.DEBUG else max(level, logging.WARNING)
    logging.basicConfig(handlers=[handler], level=library_level, force=True)
    logging.captureWarnings(True)
    own = logging.getLogger("spanwatch")
    own.setLevel(level)
    structlog.configure(
        processors=[structlog.stdlib.filter_by_level, *stamps, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=lambda *_: own,
        wrapper_class=structlog.stdlib.BoundLogger,
    )
