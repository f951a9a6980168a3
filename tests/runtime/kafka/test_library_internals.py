"""The private names of Faust and aiokafka that workers rely on. A new version may drop one without a word."""

import ast
import asyncio
import inspect
from operator import attrgetter
from pathlib import Path

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.consumer.group_coordinator import GroupCoordinator

from spanwatch.runtime.kafka import faust_adapter
from spanwatch.runtime.kafka.connection import Connection
from spanwatch.runtime.kafka.faust_adapter import App, _BatchSchema, _Consumer, _GroupThread, _Transport
from spanwatch.runtime.kafka.settings import KafkaSettings

OVERRIDES = {
    App: ["BootStrategy", "_crash", "_new_transport", "_create_directories"],
    App.BootStrategy: ["enable_kafka_producer"],
    _Transport: ["Consumer"],
    _BatchSchema: ["loads_value"],
    _Consumer: ["_new_consumer_thread", "_drain_messages", "seek_to_committed", "verify_all_partitions_active"],
    _GroupThread: ["Worker", "_create_consumer", "on_start", "on_thread_stop"],
}
OF_THE_PRODUCER = ["_sender.sender_task", "_sender._fail_all", "_message_accumulator.fail_all"]
OF_THE_CONSUMER = ["_coordinator", "_subscription.reassignment_in_progress", "_subscription.fetch_context"]
OF_THE_CONSUMER += ["_client.cluster.unauthorized_topics"]
OF_THE_APP = ["_consumer", "consumer._thread._consumer", "consumer._thread.thread_loop"]


def missing(instance, paths):
    def exists(path):
        try:
            attrgetter(path)(instance)
        except AttributeError:
            return False
        return True

    return [path for path in paths if not exists(path)]


@pytest.mark.parametrize(("ours", "name"), [(ours, name) for ours, names in OVERRIDES.items() for name in names])
def test_each_override_replaces_something_of_the_same_kind_in_faust(ours, name):
    override, original = vars(ours)[name], getattr(ours.__base__, name)
    assert inspect.iscoroutinefunction(override) == inspect.iscoroutinefunction(original)
    if inspect.isfunction(original):
        parameters = inspect.signature(original).parameters.values()
        inspect.signature(override).bind(*(each for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD))


def test_no_method_of_ours_hides_one_of_fausts_by_accident():
    for ours, names in OVERRIDES.items():
        methods = {name for name, value in vars(ours).items() if inspect.isfunction(value) and name != "__init__"}
        assert {name for name in methods if hasattr(ours.__base__, name)} <= set(names)


async def test_faust_builds_our_consumer_and_keeps_its_parts_where_we_look():
    settings = KafkaSettings()
    app = App(settings, Connection(settings), member=None)
    assert not missing(app, OF_THE_APP)
    assert isinstance(app.consumer._thread, _GroupThread)


async def test_aiokafka_keeps_the_parts_of_its_clients_where_we_look():
    """The clients are never started, so they connect to nothing."""
    producer, consumer, partition = AIOKafkaProducer(), AIOKafkaConsumer(), TopicPartition("spans", 0)
    subscription = consumer._subscription
    coordinator = GroupCoordinator(consumer._client, subscription)
    try:
        assert not missing(producer, OF_THE_PRODUCER)
        assert not missing(consumer, OF_THE_CONSUMER)
        assert not missing(coordinator, ["generation", "check_errors", "request_rejoin"])
        subscription.assign_from_user([partition])
        subscription.seek(partition, 7)
        assignment = subscription.subscription.assignment
        state = assignment.state_value(partition)
        assert (assignment.tps, assignment.active) == ({partition}, True)
        assert (state.has_valid_position, state.position) == (True, 7)
    finally:
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        await producer.stop()
        await consumer.stop()


def test_these_tests_list_each_private_name_that_the_runtime_reads_from_another_object():
    listed = {name for path in OF_THE_PRODUCER + OF_THE_CONSUMER + OF_THE_APP for name in path.split(".")}
    listed.update(*OVERRIDES.values(), ["_replace", "_unpack_records"])
    for file in Path(faust_adapter.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Attribute) and node.attr.startswith("_") and not node.attr.endswith("__"):
                ours = ast.unparse(node.value) == "self" or (file.stem, ast.unparse(node.value)) == (
                    "stateful",
                    "super()",
                )
                assert ours or node.attr in listed, f"{file.name}:{node.lineno} reads {node.attr}"
