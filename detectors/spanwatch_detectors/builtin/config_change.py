"""`config_change`: the agent's version, system prompt or tool definitions changed."""

from __future__ import annotations

from collections.abc import Sequence

from spanwatch_detectors.api import Alarm, Options, Properties
from spanwatch_detectors.facts import LateOutcome, OpenRun, RunFacts
from spanwatch_detectors.features.deploys import Configuration, describe
from spanwatch_detectors.needs import Need

HOLD_SECONDS = 1800.0


class ConfigChange:
    name = "config_change"
    needs: tuple[Need, ...] = (Need.CONFIGURATION,)
    state_type = Configuration
    properties = Properties(standalone=True, marks_change=True, describes_deploy=True, uses_tools=False)

    def observe(
        self, state: Configuration, event: RunFacts | OpenRun | LateOutcome, options: Options
    ) -> Sequence[Alarm]:
        if not isinstance(event, RunFacts):
            return ()
        return [
            Alarm(
                key=f"{swap.kind}:{swap.new}",
                text=describe(swap),
                at=event.ended,
                until=event.ended + HOLD_SECONDS,
                task_type=event.task_type,
                trace_id=event.trace_id,
            )
            for swap in state.swaps(event)
        ]


DETECTOR = ConfigChange()
