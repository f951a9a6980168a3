"""An embedded daemon that holds many task types and open runs."""

import random
import signal
import time
from itertools import islice
from pathlib import Path

from benchmarks import traffic
from benchmarks.speed.live import embedded
from benchmarks.speed.workloads import Cost
from benchmarks.traffic import Fleet
from spanwatch.edges.web.client import ApiClient
from spanwatch_detectors.facts import AgentKey
from tests.support.programs import wait_for

TASK_TYPES_PER_AGENT = 100
RUNS_PER_TASK_TYPE = 40
"""Past what a task type keeps of its latest runs."""
SIZES = ((1000, 5000), (10_000, 50_000))
"""Task types and open runs."""
MEASURED_RUNS = 4000
_RATE = 1 / 60


def learnt_state(python, folder, task_types):
    """Of one agent. Every agent imports a copy, as learning them all would take a quarter of an hour."""
    runs = traffic.runs(Fleet(1, task_types, _RATE), time.time() - 4 * 86400, seed=4)
    with embedded(python, folder) as live:
        live.feed(traffic.requests(islice(runs, task_types * RUNS_PER_TASK_TYPE)))
        return ApiClient(live.daemons[0].web_url).export_agent(AgentKey("agent-0", "production"))


def populate(live, state, count):
    """Gives the names of the agents."""
    agents, client = [f"agent-{number}" for number in range(count)], ApiClient(live.daemons[0].web_url)
    for agent in agents:
        client.import_agent(AgentKey(agent, "production"), state)
    return agents


def cost(task_types, open_runs, python, folder):
    fleet = Fleet(task_types // TASK_TYPES_PER_AGENT, TASK_TYPES_PER_AGENT, _RATE)
    state = learnt_state(python, folder / "learning", TASK_TYPES_PER_AGENT)
    chance, start = random.Random(5), time.time() - 86400
    (rules := folder / "rules.yaml").write_text("version: 1\n")
    with embedded(python, folder, rules=rules) as live:
        agents = populate(live, state, fleet.agents)
        for first in range(0, open_runs, 1000):
            runs = [traffic.unfinished_run(chance, chance.choice(agents), start) for _ in range(first, first + 1000)]
            for request in traffic.requests(runs):
                live.send(request.body)
        runs = traffic.runs(fleet, start)
        live.feed(traffic.requests(islice(runs, 500)))
        seconds_per_span = live.feed(list(traffic.requests(islice(runs, MEASURED_RUNS))))
        assert live.metric("spanwatch_task_types") == task_types
        assert live.metric("spanwatch_open_traces") == open_runs
        _take_snapshot(live.daemons[0])
        peak = live.peak_mb()
        live.daemons[0].kill()
    with embedded(python, folder, rules=rules) as live:
        return Cost(seconds_per_span, peak, restart_mb=live.peak_mb())


def _take_snapshot(daemon):
    """This is when memory peaks. Changed rules bring one on."""
    before = daemon.metric("spanwatch_state_snapshots_total")
    Path(daemon.env["SPANWATCH_RULES"]).write_text("version: 1\nfalse_pages_per_year: 2\n")
    daemon.process.send_signal(signal.SIGHUP)
    wait_for(lambda: daemon.metric("spanwatch_state_snapshots_total") > before, "a snapshot")
