"""A real Apache Kafka broker in KRaft mode on loopback, and small blocking clients for it."""

import asyncio
import base64
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import KafkaError

from tests.support.builds import built, run_build
from tests.support.programs import free_port, program, running, wait_for

SOURCES = Path(__file__).with_name("kafka_build")
JVM_OPTIONS = ["-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Djava.net.preferIPv4Stack=true"]


def kafka_jars():
    def fetch(target):
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={target}"]
        run_build([program("mvn"), "--quiet", "--batch-mode", "--file", SOURCES / "pom.xml", *goal])

    return built("kafka", SOURCES, fetch)


def java(main_class, *arguments):
    return [program("java"), *JVM_OPTIONS, "-cp", f"{kafka_jars()}/*", main_class, *map(str, arguments)]


class Clients:
    """Blocking clients for the brokers at `address`."""

    replication = 1

    def admin(self, action):
        """The result of `await action(admin_client)`."""

        async def act():
            client = AIOKafkaAdminClient(bootstrap_servers=self.address)
            try:
                await client.start()
                return await action(client)
            finally:
                await client.close()

        return asyncio.run(act())

    def create_topic(self, name, partitions=1, **config):
        config = {key.replace("_", "."): str(value) for key, value in config.items()}
        topic = NewTopic(name, partitions, self.replication, topic_configs=config)
        answer = self.admin(lambda client: client.create_topics([topic]))
        assert [code for _, code, *_ in answer.topic_errors] == [0], answer

    def produce(self, topic, records, compression=None):
        """Each record is its value, or the keyword arguments of a send, such as `partition` and `timestamp_ms`."""

        async def send():
            options = {"enable_idempotence": True, "compression_type": compression, "max_request_size": 64 << 20}
            async with AIOKafkaProducer(bootstrap_servers=self.address, **options) as producer:
                fields = (record if isinstance(record, dict) else {"value": record} for record in records)
                await asyncio.gather(*[await producer.send(topic, **each) for each in fields])

        asyncio.run(send())

    def records(self, topic):
        """All that the topic holds now."""

        async def read():
            async with AIOKafkaConsumer(topic, bootstrap_servers=self.address, auto_offset_reset="earliest") as reader:
                partitions = [TopicPartition(topic, number) for number in reader.partitions_for_topic(topic)]
                found = []
                for partition, end in (await reader.end_offsets(partitions)).items():
                    while await reader.position(partition) < end:
                        found += (await reader.getmany(partition, timeout_ms=500)).get(partition, [])
                return found

        return asyncio.run(read())


class Broker(Clients):
    """`listeners` maps the names of further listeners to their security protocols."""

    def __init__(self, folder, listeners=None, properties=None, format_options=(), controller=None):
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"} | (listeners or {})
        self.addresses = {name: f"127.0.0.1:{free_port()}" for name in protocols}
        self.addresses["CONTROLLER"] = controller or self.addresses["CONTROLLER"]
        self.address = self.addresses["PLAINTEXT"]
        self.data = folder / "data"
        self.log = folder / "broker.log"
        self._config = folder / "broker.properties"
        self._stack = ExitStack()
        properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{self.addresses['CONTROLLER']}",
            "controller.listener.names": "CONTROLLER",
            "listeners": ",".join(f"{name}://{address}" for name, address in self.addresses.items()),
            "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in protocols.items()),
            "log.dirs": self.data,
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.backoff.ms": 500,
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            "log.index.size.max.bytes": 1 << 20,
            # A killed broker may register again only once its old session has ended.
            "broker.session.timeout.ms": 6000,
            "broker.heartbeat.interval.ms": 500,
        } | (properties or {})
        self._config.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        cluster = base64.urlsafe_b64encode(b"spanwatch-tests!").decode().rstrip("=")
        run_build(java("kafka.tools.StorageTool", "format", "-t", cluster, "-c", self._config, *format_options))

    def start(self):
        self.launch()
        self.wait_until_started()

    def launch(self):
        self.log.touch()
        self._log_start = self.log.stat().st_size
        self.process = self._stack.enter_context(running(java("kafka.Kafka", self._config), self.log))

    def wait_until_started(self):
        def started():
            output = self.log.read_bytes()[self._log_start :]
            assert self.process.poll() is None, output.decode()[-3000:]
            return b"Kafka Server started" in output

        wait_for(started, "the broker", 180)

    def stop(self):
        self._stack.close()

    def kill(self):
        self.process.kill()
        self.stop()

    @contextmanager
    def running(self):
        try:
            self.start()
            yield self
        finally:
            self.kill()


class ReplicatedBrokers(Clients):
    """Brokers that are also each other's controllers. Each topic has a replica on every one."""

    def __init__(self, folder, count):
        controllers = {number: f"127.0.0.1:{free_port()}" for number in range(1, count + 1)}
        shared = {
            "controller.quorum.voters": ",".join(f"{number}@{address}" for number, address in controllers.items()),
            "offsets.topic.replication.factor": count,
            "min.insync.replicas": count // 2 + 1,
        }
        self.replication, self.brokers = count, []
        for number, address in controllers.items():
            (home := folder / f"broker-{number}").mkdir()
            self.brokers.append(Broker(home, properties=shared | {"node.id": number}, controller=address))
        self.address = ",".join(broker.address for broker in self.brokers)

    @contextmanager
    def running(self):
        with ExitStack() as stack:
            for broker in self.brokers:
                broker.launch()
                stack.callback(broker.kill)
            for broker in self.brokers:
                broker.wait_until_started()
            yield self

    def wait_until_in_sync(self):
        def in_sync():
            with suppress(KafkaError):
                topics = self.admin(lambda client: client.describe_topics())
                return all(len(each["isr"]) == self.replication for topic in topics for each in topic["partitions"])

        wait_for(in_sync, "the replicas", 180)


def unique_name():
    return f"t{uuid.uuid4().hex[:8]}"
