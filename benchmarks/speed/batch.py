"""The cost of `spanwatch replay`, and of the Collector's span metrics."""

import resource
import subprocess
import time
from contextlib import suppress

from benchmarks.processes import cpu_seconds, memory_mb, wait_until_idle
from benchmarks.speed.workloads import Cost, spans_in
from tests.support.collector import collecting
from tests.support.daemon import fetch

COLLECTOR_ROUNDS = 3
"""It is too quick for one round to be timed well."""
_DIMENSIONS = ("gen_ai.operation.name", "gen_ai.tool.name", "gen_ai.response.model", "task.type")
_SPAN_METRICS = {
    "connectors": {"spanmetrics": {"dimensions": [{"name": name} for name in _DIMENSIONS]}},
    "exporters": {"nop": {}},
    "service": {
        "pipelines": {
            "traces": {"receivers": ["otlp"], "exporters": ["spanmetrics"]},
            "metrics": {"receivers": ["spanmetrics"], "exporters": ["nop"]},
        }
    },
}


def replay(workload, python, folder):
    """The command on all of the spans, less the command on the warm-up alone."""
    warm_up, _ = _replayed(python, folder, workload.warm_up)
    whole, peak = _replayed(python, folder, workload.warm_up + workload.measured)
    return Cost((whole - warm_up) / spans_in(workload.measured), peak)


def _replayed(python, folder, requests):
    path = folder / "spans.pb"
    write_spans(path, requests)
    cost = run(python, "replay", path)
    path.unlink()
    return cost


def write_spans(path, requests):
    with path.open("wb") as file:
        file.writelines(len(request.body).to_bytes(4) + request.body for request in requests)


def run(python, *arguments):
    """The CPU seconds and the peak MB of a command."""
    before, peak = _children_cpu(), 0
    with subprocess.Popen([python, "-m", "spanwatch", *arguments], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(ProcessLookupError):
                peak = memory_mb(process, peak=True)
            time.sleep(0.05)
    assert process.returncode == 0
    return _children_cpu() - before, peak


def _children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def collector(folder, workload):
    with collecting(folder, _SPAN_METRICS) as (url, process):

        def cpu_after(requests):
            for request in requests:
                status, _, body = fetch(f"{url}/v1/traces", request.body, {"Content-Type": "application/x-protobuf"})
                assert status == 200, body
            wait_until_idle([process])
            return cpu_seconds(process)

        before, measured = cpu_after(workload.warm_up), workload.measured * COLLECTOR_ROUNDS
        return Cost((cpu_after(measured) - before) / spans_in(measured), memory_mb(process, peak=True))
