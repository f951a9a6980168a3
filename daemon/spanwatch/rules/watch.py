"""Reload the rules on SIGHUP and when their files change."""

from __future__ import annotations

import asyncio
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import structlog
from prometheus_client import CollectorRegistry, Counter, Gauge

from spanwatch.errors import UserError
from spanwatch.formatting import printable
from spanwatch.rules.loader import load_rules, rule_files
from spanwatch.rules.model import RuleSet

POLL_SECONDS = 1.0

log = structlog.get_logger()

Fingerprint = list[tuple[Path, int, int, int, int]] | None


class RuleWatcher:
    """The rules in force, reloaded when their files change.

    It polls `stat`, which follows links: a watch on the file itself would miss a ConfigMap's symlink swap.
    """

    def __init__(self, path: Path | None, registry: CollectorRegistry) -> None:
        self._path = path
        self._loaded = self._seen = self._fingerprint()
        self.rules = load_rules(path)
        self.error: str | None = None
        """Why the last reload failed, if it did."""
        self._successful = Gauge(
            "spanwatch_rules_last_reload_successful",
            "1 if the rule files are in force, 0 if they were refused and older rules are.",
            registry=registry,
        )
        self._succeeded_at = Gauge(
            "spanwatch_rules_last_reload_success_timestamp_seconds",
            "When the rules in force were loaded.",
            registry=registry,
        )
        self._failures = Counter(
            "spanwatch_rules_reload_failures_total", "Reloads that were refused.", registry=registry
        )
        self._successful.set(1)
        self._succeeded_at.set_to_current_time()

    async def run(self, on_change: Callable[[RuleSet], None]) -> None:
        """Watch until cancelled. The signal handler stays, so a SIGHUP during shutdown does not end the process."""
        hangup = asyncio.Event()
        # Only the main thread can take signals.
        with suppress(RuntimeError, ValueError):
            asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, hangup.set)
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await hangup.wait()
            if hangup.is_set() or self.changed():
                hangup.clear()
                await self.reload(on_change)

    def changed(self) -> bool:
        """A change counts once the files are the same on two looks, since half a file can be valid rules too."""
        before, self._seen = self._seen, self._fingerprint()
        return self._seen == before and self._seen != self._loaded

    async def reload(self, on_change: Callable[[RuleSet], None]) -> None:
        self._loaded = self._fingerprint()
        try:
            rules = await asyncio.to_thread(load_rules, self._path)
            if rules != self.rules:
                on_change(rules)
        except Exception as error:
            self.error = str(error) if isinstance(error, UserError | OSError) else repr(error)
            self._successful.set(0)
            self._failures.inc()
            log.error("rules refused, keeping the old ones", problems=list(map(printable, self.error.splitlines())))
            return
        self.rules, self.error = rules, None
        self._successful.set(1)
        self._succeeded_at.set_to_current_time()
        log.info("rules reloaded", rules=len(rules.enabled))

    def _fingerprint(self) -> Fingerprint:
        try:
            found = [(file, file.stat()) for file in rule_files(self._path)]
        except OSError:
            return None
        return [(file, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file, stat in found]
