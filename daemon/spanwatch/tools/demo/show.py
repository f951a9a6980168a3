"""Tell the story on the terminal, and check that each fault raises its alert."""

from __future__ import annotations

import os
import time
from datetime import datetime

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from spanwatch.edges.web.client import ApiClient, Json
from spanwatch.formatting import counted, printable
from spanwatch.tools.demo.agents import FLEET, Agent
from spanwatch.tools.demo.daemon import demo_daemon
from spanwatch.tools.demo.player import HEALTHY_ROUNDS, ROUND_SECONDS, Player
from spanwatch.tools.demo.simulation import Simulation

ALERT_SECONDS = 30.0


def demonstrate(console: Console, keep: bool) -> bool:
    """Whether every fault raised its alert."""
    # The exporter would send even loopback traffic to a proxy named in the environment.
    os.environ["no_proxy"] = "127.0.0.1"
    console.print("Starting spanwatch with the default rules and a temporary data directory.")
    with demo_daemon() as daemon:
        console.print(f"Status page: {daemon.api.url}/\n")
        player = Player(daemon.otlp_url, Simulation())
        _play_healthy(console, player)
        caught = 0
        for number, agent in enumerate(player.victims, start=1):
            _announce(console, agent, f"Fault {number} of {len(player.victims)}")
            began = player.play_fault(agent)
            alert = _wait_for_alert(daemon.api, agent)
            caught += alert is not None
            console.print(Padding(_describe(agent, alert, began), (0, 0, 0, 2), expand=False))
        console.print(f"\n{caught} of {len(player.victims)} faults caught in {player.runs:,} runs.", style="bold")
        if keep:
            console.print(f"The daemon stays up at {daemon.api.url}/ until you press Ctrl-C.")
            daemon.process.wait()
    return caught == len(player.victims)


def send(console: Console, endpoint: str, continuous: bool) -> None:
    player = Player(endpoint, Simulation())
    _play_healthy(console, player)
    for agent in player.victims:
        _announce(console, agent, "Fault")
        player.play_fault(agent)
    console.print(f"\nSent {player.runs:,} runs.")
    if continuous:
        for victim in player.play_live():
            if victim:
                _announce(console, victim, "Fault")
            else:
                console.print("\nAll agents are healthy.")


def _wait_for_alert(api: ApiClient, agent: Agent) -> Json | None:
    deadline = time.monotonic() + ALERT_SECONDS
    while True:
        for alert in api.alerts(agent=agent.name):
            if agent.fault in alert["detectors"]:
                return alert
        if time.monotonic() >= deadline:
            return None
        time.sleep(0.2)


def _play_healthy(console: Console, player: Player) -> None:
    hours = HEALTHY_ROUNDS * ROUND_SECONDS / 3600
    console.print(f"{len(FLEET)} agents work normally for {hours:.0f} simulated hours, each once a minute.")
    player.play_healthy()


def _announce(console: Console, agent: Agent, title: str) -> None:
    console.print(Text.assemble("\n", (f"{title}, {agent.name}: ", "bold"), f"{agent.story}."))


def _describe(agent: Agent, alert: Json | None, began: float) -> Text:
    if alert is None:
        return Text(f"MISSED: no {agent.fault} alert fired", "bold red")
    runs = max(1, int((datetime.fromisoformat(alert["fired_at"]).timestamp() - began) / ROUND_SECONDS))
    return Text.assemble(
        ("FIRING ", "bold red"),
        (", ".join(alert["detectors"]), "bold"),
        f" ({alert['severity']}) after {counted(runs, 'run')}\n",
        printable(alert["summary"]),
        *((f"\nExample trace: {trace_id}", "dim") for trace_id in alert["trace_ids"][:1]),
    )
