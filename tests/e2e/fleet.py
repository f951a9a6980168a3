"""Send simulated runs to a real daemon."""

import time

from spanwatch.tools.demo.agents import Fault
from spanwatch.tools.demo.simulation import Simulation
from tests.runtime.embedded.harness import AGENT, as_request
from tests.support.programs import wait_for


def request(simulation, runs, apart=1.0):
    now = time.time()
    return as_request([span for age in reversed(range(runs)) for span in simulation.round(now - age * apart)])


def wait_for_runs(daemon, runs, **labels):
    wait_for(lambda: daemon.metric("spanwatch_runs_total", **labels) >= runs, f"{runs} runs to be judged")


def firing(daemon):
    return daemon.json("/api/v1/alerts")["alerts"]


def raise_alert(daemon, agent=AGENT):
    simulation = Simulation([agent])
    assert daemon.send(request(simulation, 60, apart=60))[0] == 200
    simulation.inject(agent, Fault.MODEL_CHANGE)
    assert daemon.send(request(simulation, 1))[0] == 200
    return wait_for(lambda: [alert for alert in firing(daemon) if alert["agent"] == agent.name], "an alert")[0]
