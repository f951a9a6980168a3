import asyncio
import resource

import grpc
import pytest

from spanwatch.edges.ingest import connections
from tests.edges.ingest.conftest import METHODS
from tests.support.wire import START, agent_run, as_protobuf

BODY = as_protobuf(agent_run(1, START))


@pytest.fixture(autouse=True)
def room_for_two(monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 2)


async def idle_connection(receivers):
    reader, writer = await asyncio.open_connection(*receivers.servers.http_address)
    writer.write(b"POST /v1/traces HTTP/1.1\r\nHost: x\r\nContent-Type: application/x-protobuf\r\n\r\n")
    assert b" 200 " in await reader.readuntil(b"\r\n\r\n")
    return reader, writer


async def test_an_idle_http_connection_makes_room_before_an_older_busy_one(receivers):
    receivers.flowing.clear()
    busy = asyncio.create_task(receivers.post(BODY))
    await receivers.reached.wait()
    idle, writer = await idle_connection(receivers)

    newcomer = await receivers.post(b"")
    receivers.flowing.set()

    assert (newcomer.status, (await busy).status, await idle.read()) == (200, 200, b"")
    assert receivers.registry.get_sample_value("spanwatch_otlp_dropped_connections_total") == 1
    writer.close()


async def test_a_grpc_connection_past_the_limit_is_told_to_retry(receivers):
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    channels = [grpc.aio.insecure_channel(str(receivers.servers.grpc_address), options) for _ in range(2)]
    for channel, free in zip(channels, (1, 0), strict=True):
        await channel.unary_unary(METHODS["traces"])(BODY, timeout=60)
        assert receivers.registry.get_sample_value("spanwatch_otlp_free_grpc_connections") == free
    assert (await receivers.refused_call(BODY)).code() == grpc.StatusCode.UNAVAILABLE
    for channel in channels:
        await channel.close()


@pytest.mark.parametrize(("hard", "raised_to", "limit"), [(1024, None, 256), (4096, 4096, 1024), (2**20, 16384, 4096)])
def test_connections_leave_half_of_the_open_files_for_the_rest(monkeypatch, hard, raised_to, limit):
    asked = [None]
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 4096)
    monkeypatch.setattr(resource, "getrlimit", lambda _: (1024, hard))
    monkeypatch.setattr(resource, "setrlimit", lambda _, limits: asked.append(limits[0]))
    assert (connections.connection_limit(), asked[-1]) == (limit, raised_to)
