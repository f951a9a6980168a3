"""What a scrape costs an embedded daemon with many agents."""

import random
import time

from benchmarks import traffic
from benchmarks.speed import scale
from benchmarks.speed.live import embedded
from benchmarks.speed.workloads import Cost
from tests.support.daemon import fetch

AGENTS, TASK_TYPES = 500, 20
SCRAPES = 5
_AS_PROMETHEUS = {
    "Accept": "application/openmetrics-text;version=1.0.0;q=0.5,text/plain;version=0.0.4;q=0.2,*/*;q=0.1",
    "Accept-Encoding": "gzip",
}


def cost(python, folder):
    """Every agent has a run before each scrape, so nothing that was worked out for the last one still holds."""
    state, chance = scale.learnt_state(python, folder / "learning", TASK_TYPES), random.Random(7)
    with embedded(python, folder) as live:
        agents, url, seconds = scale.populate(live, state, AGENTS), f"{live.daemons[0].web_url}/metrics", 0
        for number in range(SCRAPES):
            start = time.time() - 86400 + 60 * number
            runs = [traffic.run(chance, agent, "task-0", traffic.usual_tools(chance, 0), start) for agent in agents]
            live.feed(traffic.requests(runs))
            before = live.cpu_seconds()
            status, _, body = fetch(url, headers=_AS_PROMETHEUS)
            assert status == 200, body
            seconds += live.cpu_seconds() - before
        assert live.metric("spanwatch_task_types") == AGENTS * TASK_TYPES
        return Cost(seconds / SCRAPES, live.peak_mb())
