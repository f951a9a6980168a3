"""Send the simulated fleet through the OTLP exporter. Its runs are backdated, so hours pass in seconds."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterator

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import SpanExportResult

from spanwatch.errors import UserError
from spanwatch.tools.demo.agents import Agent
from spanwatch.tools.demo.simulation import Simulation

ROUND_SECONDS = 60.0
"""Each agent runs once in a round."""
HEALTHY_ROUNDS = 240
FAULT_ROUNDS = 60
LIVE_ROUND_SECONDS = 2.0
LIVE_FAULT_ROUNDS = 150
_ROUNDS_PER_REQUEST = 10


class Player:
    """A sender of the fleet's runs to one OTLP/HTTP endpoint."""

    def __init__(self, endpoint: str, simulation: Simulation, timeout: float = 60.0) -> None:
        """`timeout` is how long the exporter retries a request."""
        self._url = endpoint.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
        self._exporter = OTLPSpanExporter(self._url, timeout=timeout)
        self._simulation = simulation
        self.victims = [agent for agent in simulation.agents if agent.fault]
        self.runs = 0
        self._at = time.time() - ROUND_SECONDS * (HEALTHY_ROUNDS + FAULT_ROUNDS * len(self.victims))

    def play_healthy(self) -> None:
        self._play(HEALTHY_ROUNDS)

    def play_fault(self, agent: Agent) -> float:
        """Returns when the fault began. The fault stays until the fleet is healed."""
        began = self._at
        self._inject(agent)
        self._play(FAULT_ROUNDS)
        return began

    def play_live(self, sleep: Callable[[float], None] = time.sleep) -> Iterator[Agent | None]:
        """For ever, in real time: a healthy phase, then a fault. Yields each phase's victim as it begins."""
        for victim in itertools.cycle([phase for agent in self.victims for phase in (None, agent)]):
            self._simulation.heal()
            if victim:
                self._inject(victim)
            yield victim
            for _ in range(LIVE_FAULT_ROUNDS):
                sleep(LIVE_ROUND_SECONDS)
                self._send([time.time()])

    def _inject(self, agent: Agent) -> None:
        if agent.fault:
            self._simulation.inject(agent, agent.fault)

    def _play(self, rounds: int) -> None:
        for _ in range(rounds // _ROUNDS_PER_REQUEST):
            times = [self._at + ROUND_SECONDS * (index + 1) for index in range(_ROUNDS_PER_REQUEST)]
            self._send(times)
            self._at = times[-1]

    def _send(self, times: list[float]) -> None:
        spans = [span for ended in times for span in self._simulation.round(ended)]
        if self._exporter.export(spans) is not SpanExportResult.SUCCESS:
            raise UserError(f"{self._url} did not take the spans; is it an OTLP/HTTP receiver?")
        self.runs += len(times) * len(self._simulation.agents)
