"""`spanwatch drill`."""

from __future__ import annotations

import signal
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from spanwatch.cli.inputs import RulesOption, seconds_in, settings_and_rules
from spanwatch.cli.output import Format, FormatOption, Problems, note, print_json
from spanwatch.errors import UserError
from spanwatch.formatting import printable

if TYPE_CHECKING:
    from spanwatch.tools.drill.fault import Fault
    from spanwatch.tools.drill.live import LiveDrill
    from spanwatch.tools.drill.plan import Plan
    from spanwatch.tools.drill.results import Result

_LIVE = "With --send"
_ASK_OFFLINE = "To see why, run it without --send and with the daemon's --rules. If that passes, check the spans' path."
# Spans dated a little back are still in the past for a daemon whose clock is behind.
_CLOCK_MARGIN = 60.0


def command(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE...]", readable=False, help="Spans of healthy runs; else a simulated agent."),
    ] = None,
    fault: Annotated[list[str] | None, typer.Option(help="Only this fault, such as slow-tools. Repeatable.")] = None,
    runs: Annotated[int, typer.Option(min=1, max=10_000, help="The faulty runs within which a rule must page.")] = 200,
    rules: RulesOption = None,
    format: FormatOption = Format.TEXT,
    send: Annotated[bool, typer.Option("--send", help="Play it through a running daemon, to its receivers.")] = False,
    endpoint: Annotated[
        str | None, typer.Option(rich_help_panel=_LIVE, help="Its OTLP/HTTP port; else SPANWATCH_OTLP_HTTP_ADDRESS.")
    ] = None,
    url: Annotated[
        str | None, typer.Option(rich_help_panel=_LIVE, help="Its web port; else SPANWATCH_WEB_ADDRESS.")
    ] = None,
    timeout: Annotated[str, typer.Option(rich_help_panel=_LIVE, help="To wait for alerts, then for delivery.")] = "2m",
    hold: Annotated[
        str | None, typer.Option(rich_help_panel=_LIVE, help="To leave the alerts firing; else 45s for Alertmanager.")
    ] = None,
) -> None:
    """Inject known faults into healthy runs and report which rule catches each. Exits with 1 on a miss."""
    from spanwatch.edges.ingest.settings import IngestSettings
    from spanwatch.edges.web.client import ApiClient
    from spanwatch.runtime.replay.runtime import read_runs
    from spanwatch.settings import load_settings
    from spanwatch.tools.drill.exporter import Exporter
    from spanwatch.tools.drill.live import LiveDrill
    from spanwatch.tools.drill.offline import OfflineDrill
    from spanwatch.tools.drill.plan import Plan
    from spanwatch.tools.drill.pool import gather
    from spanwatch.tools.drill.simulated import simulated_pool

    if not send and (endpoint or url or hold):
        raise UserError("--endpoint, --url and --hold go with --send")
    faults = [each for each in _faults(fault) if fault or not (send and each.optional)]
    if send and not any(each.pages for each in faults):
        raise UserError(f"{faults[0].name} is due no page, so by itself it proves nothing; add another --fault")
    wait_seconds, hold_seconds = seconds_in("--timeout", timeout), None if hold is None else seconds_in("--hold", hold)
    settings, rule_set = settings_and_rules(rules)
    problems = Problems()
    pools = gather(read_runs(files, rule_set, settings, problems)) if files else [simulated_pool()]
    passed = True
    for pool in pools:
        plan = Plan(pool, runs, rule_set.summaries, ends_at=time.time() - _CLOCK_MARGIN)
        if send:
            exporter = Exporter(endpoint, load_settings(IngestSettings))
            live = LiveDrill(plan, faults, exporter, ApiClient(url), wait_seconds)
            passed &= _send(live, plan, hold_seconds, format)
        else:
            offline = OfflineDrill(plan, rule_set)
            results = [offline.result(each, by_name=bool(fault)) for each in faults]
            passed &= _show(plan, results, format, offline.reasons)
    problems.exit_if_any()
    if not passed:
        raise typer.Exit(1)


def _send(live: LiveDrill, plan: Plan, hold: float | None, format: Format) -> bool:
    # A job that is stopped must still resolve the alerts that it raised.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    note(f"sending a drill of {plan.pool.agent}; its alerts carry the label `drill`")
    passed = False
    try:
        passed = _show(plan, live.play(), format, [_ASK_OFFLINE]) and not live.undelivered
        for line in live.describe_delivery():
            note(line)
        if seconds := live.default_hold if hold is None else hold:
            note(f"leaving the alerts firing for {seconds:g} s")
            time.sleep(seconds)
    finally:
        live.end(passed)
    return passed


def _show(plan: Plan, results: Sequence[Result], format: Format, reasons: Iterable[str]) -> bool:
    from spanwatch.tools.drill.results import describe

    passed = all(result.result != "missed" for result in results)
    why = () if passed else reasons
    if format is Format.JSON:
        for result in results:
            print_json(msgspec.to_builtins(result))
        for line in filter(None, why):
            note(line)
    else:
        print("\n".join(map(printable, [*describe(plan, results), *why])), flush=True)
    return passed


def _faults(names: Sequence[str] | None) -> list[Fault]:
    from spanwatch.tools.drill.injections import FAULTS

    known = {fault.name: fault for fault in FAULTS}
    for name in names or ():
        if name not in known:
            raise UserError(f"--fault: {name!r} is not one of {', '.join(known)}")
    return [fault for fault in FAULTS if not names or fault.name in names]
