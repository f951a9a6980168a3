import inspect
import subprocess
import sys

import pytest

from spanwatch import faults
from spanwatch.faults import TransientFault, faulty


def test_a_tool_fails_at_about_the_given_rate_without_running():
    ran = []
    tool = faulty(error_rate=0.25, seed=1)(lambda: ran.append(1))
    failures = 0
    for _ in range(2000):
        try:
            tool()
        except TransientFault:
            failures += 1
    assert 440 < failures < 560
    assert len(ran) == 2000 - failures


async def test_a_coroutine_raises_the_given_error():
    @faulty(error_rate=1, error=lambda: TimeoutError("late"))
    async def tool():
        return 1

    with pytest.raises(TimeoutError, match="late"):
        await tool()


def test_a_slow_tool_waits_and_then_answers(monkeypatch):
    waits = []
    monkeypatch.setattr(faults.time, "sleep", waits.append)
    assert (faulty(slow_rate=1, delay=2.5)(lambda: "ok")(), waits) == ("ok", [2.5])


async def test_a_slow_coroutine_waits_without_blocking(monkeypatch):
    waits = []

    async def sleep(seconds):
        waits.append(seconds)

    @faulty(slow_rate=1)
    async def tool():
        return "ok"

    monkeypatch.setattr(faults.asyncio, "sleep", sleep)
    assert (await tool(), waits) == ("ok", [1.5])


def test_a_stale_tool_returns_the_old_value_of_the_same_record():
    orders = {1: {"status": "open"}, 2: {"status": "sent"}}
    read = faulty(stale_rate=1)(lambda order: orders[order])
    read(1)
    orders[1]["status"] = "refunded"
    assert (read(order=1), read(2)) == ({"status": "open"}, {"status": "sent"})


def test_a_key_ignores_the_context_that_a_framework_passes():
    read = faulty(stale_rate=1, key=lambda context, order: order)(lambda context, order: context)
    assert (read("first", 1), read("second", 1)) == ("first", "first")


def test_only_the_latest_results_are_kept():
    version = 1
    read = faulty(stale_rate=1)(lambda order: version)
    for order in range(faults.MAX_STALE_RESULTS + 1):
        read(order)
    version = 2
    assert (read(1), read(0)) == (1, 2)


def test_frameworks_still_see_the_tools_name_signature_and_kind():
    async def get_order(order_id: str) -> dict:
        """Look an order up."""

    tool = faulty(error_rate=0.1)(get_order)
    assert (tool.__name__, tool.__doc__) == ("get_order", "Look an order up.")
    assert inspect.signature(tool) == inspect.signature(get_order)
    assert inspect.iscoroutinefunction(tool)


def test_with_no_rates_the_tool_is_untouched():
    assert faulty()(len) is len


@pytest.mark.parametrize("options", [{"error_rate": 25}, {"stale_rate": float("nan")}, {"delay": -1}])
def test_a_senseless_rate_is_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        faulty(**options)


def test_it_imports_only_the_standard_library():
    script = (
        "import sys; before = set(sys.modules); import spanwatch.faults; "
        "print(*{name.partition('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["spanwatch"]
