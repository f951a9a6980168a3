import pytest
from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from structlog.testing import capture_logs

from spanwatch.errors import UserError
from spanwatch.runtime.kafka import topics as module
from spanwatch.runtime.kafka.connection import Connection
from spanwatch.runtime.kafka.settings import KafkaSettings
from spanwatch.runtime.kafka.topics import NotVisibleYet, Topics, prepare_topics
from tests.support.kafka import unique_name
from tests.support.programs import wait_for

pytestmark = pytest.mark.kafka


@pytest.fixture
def topics():
    return Topics.named(unique_name())


@pytest.fixture
def prepare(broker, topics):
    def run(**settings):
        settings = KafkaSettings(kafka_brokers=broker.address, **settings)

        def attempt():
            try:
                return broker.admin(lambda _: prepare_topics(Connection(settings), settings, topics))
            except NotVisibleYet:
                return None

        return wait_for(attempt, "the topics")

    return run


def test_topics_are_created_with_the_stated_partitions_and_retention(broker, topics, prepare):
    found = prepare(kafka_partitions=5)
    assert [found[name] for name in topics.configs] == [5, 5, 5, 5, 1, 1, 1]
    asked = [ConfigResource(ConfigResourceType.TOPIC, topics.steps, {"retention.ms": None})]
    [response] = broker.admin(lambda client: client.describe_configs(asked))
    assert response.resources[0][4][0][1] == "86400000"


def test_existing_topics_decide_the_number_of_partitions(topics, prepare):
    prepare(kafka_partitions=2)
    assert prepare(kafka_partitions=7)[topics.steps] == 2


def test_where_creating_is_off_the_error_says_how_to_create_each_topic(topics, prepare):
    with pytest.raises(UserError) as raised:
        prepare(kafka_create_topics=False)
    wanted = f"--topic {topics.runs_state} --partitions 12 --replication-factor 1 --config cleanup.policy=compact"
    assert wanted in str(raised.value)


def test_more_replicas_than_brokers_is_reported_in_the_brokers_words(prepare):
    with pytest.raises(UserError, match="only 1 broker"):
        prepare(kafka_replication=3)


def test_a_state_topic_that_would_expire_is_refused(broker, topics, prepare):
    broker.create_topic(topics.runs_state)
    with pytest.raises(UserError, match=r"cleanup\.policy=delete, and needs compact"):
        prepare()


def test_topics_with_unequal_partitions_are_refused(broker, topics, prepare):
    broker.create_topic(topics.steps, 2)
    broker.create_topic(topics.runs, 3)
    with pytest.raises(UserError, match="same number of partitions"):
        prepare()


def test_settings_that_the_service_refuses_are_left_out_with_a_warning(broker, topics, prepare, monkeypatch):
    monkeypatch.setitem(module._COMPACTED, "segment.bytes", "1")
    monkeypatch.setattr(module, "DAY", -5)
    with capture_logs() as logs:
        prepare(kafka_partitions=1)
    left_out = {each["topic"]: each["of"] for each in logs if each["log_level"] == "warning"}
    assert left_out[topics.runs_state] == ["delete.retention.ms", "segment.bytes", "segment.ms"]
    assert left_out[topics.steps] == ["min.insync.replicas", "retention.ms", "segment.ms"]
    assert topics.control not in left_out


def test_a_service_that_shows_no_topic_settings_is_used_with_a_warning(topics, prepare, monkeypatch):
    def unsupported(*_):
        raise errors.IncompatibleBrokerVersion("DescribeConfigs")

    monkeypatch.setattr(AIOKafkaAdminClient, "describe_configs", unsupported)
    with capture_logs() as logs:
        assert prepare(kafka_partitions=1)[topics.steps] == 1
    [warning] = [each["event"] for each in logs if each["log_level"] == "warning"]
    assert "cleanup.policy=compact" in warning
