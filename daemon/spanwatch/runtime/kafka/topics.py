"""The topics that spanwatch writes: their names and settings, and creating or checking them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import structlog
from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from spanwatch.errors import UserError
from spanwatch.runtime.kafka.connection import Connection, describe
from spanwatch.runtime.kafka.settings import KafkaSettings
from spanwatch.settings import CoreSettings

MINUTE = 60_000
HOUR = 60 * MINUTE
DAY = 24 * HOUR
_SET_ON_TOPIC = 1
"""The source that a broker gives for a setting of the topic itself."""

log = structlog.get_logger()


def _expiring(retention: int, segment: int) -> dict[str, str]:
    return {"cleanup.policy": "delete", "retention.ms": str(retention), "segment.ms": str(segment)}


# The open segment is never compacted, so it is kept short.
_COMPACTED = {
    "cleanup.policy": "compact",
    "segment.ms": str(10 * MINUTE),
    "segment.bytes": str(128 << 20),
    "delete.retention.ms": str(HOUR),
}
# Managed services allow only some settings, and some values. A topic cannot do without the last.
_FEWER_SETTINGS = (
    ("cleanup.policy", "message.timestamp.type", "retention.ms", "retention.bytes", "min.insync.replicas"),
    ("cleanup.policy", "message.timestamp.type", "retention.ms"),
    ("cleanup.policy", "message.timestamp.type"),
    ("cleanup.policy",),
)


@dataclass(frozen=True)
class Topics:
    """The names of the topics. `steps` holds reduced spans, and each `_state` topic the snapshots of its reader."""

    steps: str
    steps_state: str
    runs: str
    runs_state: str
    control: str
    alerts: str
    dead_letters: str
    history: str

    @classmethod
    def named(cls, prefix: str) -> Topics:
        names = ("steps", "steps-state", "runs", "runs-state", "control", "alerts", "dead-letters", "history")
        return cls(*(f"{prefix}-{name}" for name in names))

    @property
    def partitioned(self) -> tuple[str, ...]:
        return self.steps, self.steps_state, self.runs, self.runs_state

    @property
    def configs(self) -> dict[str, dict[str, str]]:
        return {
            self.steps: _expiring(DAY, HOUR),
            self.steps_state: _COMPACTED,
            self.runs: _expiring(DAY, HOUR),
            self.runs_state: _COMPACTED,
            self.control: _expiring(10 * MINUTE, 10 * MINUTE) | {"message.timestamp.type": "LogAppendTime"},
            self.alerts: _expiring(30 * DAY, DAY),
            self.dead_letters: _expiring(7 * DAY, DAY),
        }


async def prepare_topics(connection: Connection, settings: KafkaSettings, topics: Topics) -> dict[str, int]:
    """Create or check our topics, and return the number of partitions of each topic. Retry after a KafkaError."""
    admin = AIOKafkaAdminClient(**connection.options("admin"), request_timeout_ms=15_000)
    try:
        await admin.start()
        # Asking for a topic by name could make the broker create it with its own defaults.
        found = {topic["topic"]: len(topic["partitions"]) for topic in await admin.describe_topics()}
        counts = {name: found[name] for name in topics.partitioned if found.get(name)}
        if len(set(counts.values())) > 1:
            listed = ", ".join(f"{name} has {count}" for name, count in counts.items())
            raise UserError(f"these Kafka topics must have the same number of partitions, but {listed}")
        partitions = next(iter(counts.values()), settings.kafka_partitions)
        if missing := [name for name in topics.configs if name not in found]:
            shapes = {name: (partitions if name in topics.partitioned else 1, topics.configs[name]) for name in missing}
            await _create(admin, settings, shapes)
            raise NotVisibleYet
        await _check_compaction(admin, topics)
        await _check_sources(admin, settings, found)
    finally:
        await admin.close()
    if partitions != settings.kafka_partitions and "kafka_partitions" in settings.model_fields_set:
        log.warning("SPANWATCH_KAFKA_PARTITIONS is ignored, since the topics exist", partitions=partitions)
    return found


class NotVisibleYet(Exception):
    """Topics were just created, perhaps by another worker and with other partitions, so they are checked afresh."""


async def prepare_history_topic(connection: Connection, settings: KafkaSettings, core: CoreSettings) -> int:
    """Create the topic of kept runs or set its retention, and return its partitions. Call it after `prepare_topics`."""
    topics = Topics.named(settings.kafka_topic_prefix)
    admin = AIOKafkaAdminClient(**connection.options("admin"), request_timeout_ms=15_000)
    try:
        await admin.start()
        found = {topic["topic"]: len(topic["partitions"]) for topic in await admin.describe_topics()}
        partitions = found.get(topics.history) or found.get(topics.runs) or settings.kafka_partitions
        configs = _history_configs(core, partitions)
        if not found.get(topics.history):
            await _create(admin, settings, {topics.history: (partitions, configs)})
            raise errors.LeaderNotAvailableError(f"{topics.history} has only just been created")
        await _follow_retention(admin, topics.history, configs, settings.kafka_create_topics)
    finally:
        await admin.close()
    return partitions


def _history_configs(core: CoreSettings, partitions: int) -> dict[str, str]:
    """A broker deletes whole segments, and so keeps up to one more than it is told."""
    retention, share = max(int(core.history_retention * 1000), 1), core.max_history_size // partitions
    segment = min(max(share // 8, 1 << 20), 1 << 30)
    sizes = {"retention.bytes": str(max(share - segment, segment)), "segment.bytes": str(segment)}
    return _expiring(retention, min(max(retention // 24, 10 * MINUTE), DAY)) | sizes


async def _follow_retention(admin: Any, name: str, wanted: dict[str, str], may_alter: bool) -> None:
    """Kafka replaces all of a topic's own settings at once, so the others are sent again."""
    try:
        [response] = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name)])
        [(code, _message, _kind, _name, entries)] = response.resources
        found = {entry[0]: entry[1] for entry in entries}
        differing = {key: wanted[key] for key in ("retention.ms", "retention.bytes") if found.get(key) != wanted[key]}
        if differing and may_alter and not code:
            own = {entry[0]: entry[1] for entry in entries if entry[3] == _SET_ON_TOPIC}
            [response] = await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, name, own | wanted)])
            differing = differing if response.resources[0][0] else {}
    except errors.KafkaError as error:
        if error.retriable:
            raise
        differing = wanted
    if differing:
        log.warning("cannot set the retention of a Kafka topic; set it yourself", topic=name, to=differing)


async def _create(admin: Any, settings: KafkaSettings, shapes: dict[str, tuple[int, dict[str, str]]]) -> None:
    """`shapes` has the partitions and the settings of each topic."""
    replicas = settings.kafka_replication or min(3, len((await admin.describe_cluster())["brokers"]))
    safety = {"min.insync.replicas": "2" if replicas > 2 else "1"}
    wanted = [NewTopic(name, count, replicas, None, configs | safety) for name, (count, configs) in shapes.items()]
    if not settings.kafka_create_topics:
        raise _missing(wanted, "SPANWATCH_KAFKA_CREATE_TOPICS is false")
    for number, topic in enumerate(wanted):
        if refusal := await _create_with_what_is_allowed(admin, topic):
            raise _missing(wanted[number:], f"creating them failed ({refusal})")


async def _create_with_what_is_allowed(admin: Any, topic: Any) -> str | None:
    """Leave out more and more settings until the service takes the rest. Return its refusal if it takes none."""
    refusal = None
    for kept in (topic.topic_configs, *_FEWER_SETTINGS):
        configs = {name: value for name, value in topic.topic_configs.items() if name in kept}
        attempt = NewTopic(topic.name, topic.num_partitions, topic.replication_factor, None, configs)
        try:
            [(_, code, *words)] = (await admin.create_topics([attempt])).topic_errors
        except errors.IncompatibleBrokerVersion:
            return "the service does not offer it"
        error = errors.for_code(code)
        message = (words and words[0]) or error.__name__
        if error is errors.NoError:
            log.info("created a Kafka topic", topic=topic.name, replicas=topic.replication_factor)
            if refusal:
                left_out = sorted(topic.topic_configs.keys() - configs.keys())
                log.warning("a Kafka topic has the service's defaults", topic=topic.name, of=left_out, reason=refusal)
        elif error.retriable:
            raise error(message)
        if error in (errors.NoError, errors.TopicAlreadyExistsError):
            return None
        refusal = message
        if error not in (errors.InvalidConfigurationError, errors.PolicyViolationError, errors.InvalidRequestError):
            break
    return refusal


def _missing(wanted: list[Any], reason: str) -> UserError:
    lines = [
        f"  --topic {topic.name} --partitions {topic.num_partitions} --replication-factor {topic.replication_factor} "
        + " ".join(f"--config {name}={value}" for name, value in topic.topic_configs.items())
        for topic in wanted
    ]
    head = (
        f"Kafka topics are missing or hidden from this user, and {reason}. Run kafka-topics.sh --create with each of:"
    )
    return UserError("\n".join([head, *lines, "Leave out any --config that your service refuses, but cleanup.policy."]))


async def _check_compaction(admin: Any, topics: Topics) -> None:
    """A state topic that expires would lose the baselines; a compacted log would lose what has no key."""
    asked = [ConfigResource(ConfigResourceType.TOPIC, name, {"cleanup.policy": None}) for name in topics.partitioned]
    try:
        responses = await admin.describe_configs(asked)
    except errors.KafkaError as error:
        if error.retriable:
            raise
        log.warning("cannot check that the Kafka state topics have cleanup.policy=compact", reason=describe(error))
        return
    for response in responses:
        for code, _message, _kind, name, entries in response.resources:
            wanted = topics.configs[name]["cleanup.policy"]
            if code or not entries:
                log.warning("cannot check a Kafka topic's cleanup.policy", topic=name, wanted=wanted)
            elif (found := entries[0][1]) != wanted:
                raise UserError(f"the Kafka topic {name} has cleanup.policy={found}, and needs {wanted}")


async def _check_sources(admin: Any, settings: KafkaSettings, found: dict[str, int]) -> None:
    unseen = [name for name in settings.source_topics if name not in found]
    for topic in await admin.describe_topics(unseen) if unseen else ():
        name = topic["topic"]
        if errors.for_code(topic["error_code"]) is errors.TopicAuthorizationFailedError:
            setting = "SPAN" if name in settings.kafka_span_topics else "LOG"
            raise UserError(
                f"Kafka denied access to the topic {name}: allow this user to read it, "
                f"or change SPANWATCH_KAFKA_{setting}_TOPICS (`none` reads no topic)"
            )
        log.info("a Kafka topic does not exist yet; it will be read once it does", topic=name)
