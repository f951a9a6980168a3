"""What the OTLP servers, the web server and `serve` ask of a running daemon, embedded or on Kafka."""

from __future__ import annotations

from collections.abc import AsyncIterator, Collection, Sequence
from typing import Protocol

from spanwatch.pipeline.alerts.fleet import FleetIncident
from spanwatch.pipeline.alerts.model import Alert
from spanwatch.pipeline.alerts.mutes import Mute
from spanwatch.pipeline.assembly.assembler import Assembler
from spanwatch.pipeline.extract.reduced_span import ReducedSpan
from spanwatch.pipeline.history.blocks import Block
from spanwatch.pipeline.history.paging import Extent, Page, Wanted
from spanwatch.pipeline.judging.inputs import JudgeInput
from spanwatch.pipeline.judging.judge import Judge
from spanwatch.pipeline.judging.views import AgentView
from spanwatch.rules.model import RuleSet
from spanwatch_detectors.facts import AgentKey


class Overloaded(Exception):
    """Nothing of the request was taken; the sender should try again."""

    def __init__(self, reason: str, retry_after: int = 1) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class Intake(Protocol):
    """The way in for inputs. Both methods return once the input would survive `kill -9`, or raise `Overloaded`."""

    async def submit(self, spans: Sequence[ReducedSpan]) -> None: ...

    async def send_command(self, message: JudgeInput) -> None: ...


class Fleet(Protocol):
    """The source of answers about all agents, whichever worker owns them."""

    async def agents(self) -> list[AgentView]:
        """A brief view of each agent."""

    async def agent(self, key: AgentKey, task_types: Collection[str] | None = None) -> AgentView | None:
        """The detailed view, with levels only for `task_types` if they are given."""

    async def alerts(self) -> list[Alert]:
        """Firing and past alerts, newest first. Those that a mute or a maintenance window covers are `muted`."""

    async def fleet_incidents(self) -> list[FleetIncident]:
        """Firing and recent incidents of more than one alert, newest first."""

    async def export_agent(self, key: AgentKey) -> bytes | None:
        """The agent's baselines, for an `ImportBaseline`."""


class Muting(Protocol):
    """The mutes of all workers. A change returns once it holds and would survive `kill -9`, or raises `Overloaded`."""

    async def mutes(self) -> list[Mute]:
        """The mutes that hold now, newest first."""

    async def add_mute(self, mute: Mute) -> None:
        """Raises `UserError` if there are too many."""

    async def remove_mute(self, mute_id: str, by: str = "") -> bool:
        """Returns whether there was such a mute."""

    def is_muted(self, alert: Alert) -> bool:
        """Whether a mute or a maintenance window now covers a firing alert of one of this process's judges."""


class History(Protocol):
    """The kept runs of all workers. Both methods may raise `Overloaded`."""

    async def extent(self) -> Extent: ...

    async def page(self, wanted: Wanted, cursor: list[int] | None) -> Page:
        """The first page has no cursor. Raises `UserError` if no runs are kept."""


async def blocks_of(history: History, wanted: Wanted) -> AsyncIterator[Block]:
    cursor = None
    while True:
        page = await history.page(wanted, cursor)
        for block in page.blocks:
            yield block
        if (cursor := page.cursor) is None:
            return


class Runtime(Intake, Fleet, Muting, Protocol):
    """A running daemon's pipeline and state, which `serve` starts, probes and stops."""

    @property
    def history(self) -> History: ...

    async def run(self) -> None:
        """Work until `stop`, then drain and return. Raises on a failure that a restart must mend."""

    def stop(self) -> None: ...

    def set_rules(self, rules: RuleSet) -> None: ...

    def snapshot_soon(self) -> None:
        """A judge has changed in a way that playing its inputs again after a crash would not repeat."""

    def unready(self) -> str | None:
        """Why spans cannot be taken now, if so."""

    def stuck(self) -> str | None:
        """Why the process should be restarted, if so."""

    def assemblers(self) -> Sequence[Assembler]:
        """The assemblers that this process owns now."""

    def just_ended(self) -> list[Alert]:
        """This process's alerts that were not muted, and ended by themselves within the last few minutes."""

    def judges(self) -> Sequence[Judge]:
        """The judges that this process owns now."""
