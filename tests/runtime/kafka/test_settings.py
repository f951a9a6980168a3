import pytest

from spanwatch.errors import UserError
from spanwatch.runtime.kafka.settings import KafkaSettings
from spanwatch.settings import load_settings


@pytest.fixture
def load(monkeypatch):
    def with_variables(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"SPANWATCH_KAFKA_{name.upper()}", value)
        return load_settings(KafkaSettings)

    return with_variables


def test_the_defaults_read_what_the_collector_writes(load):
    settings = load(brokers="a:9092, [::1]:9092")
    assert settings.kafka_brokers == ("a:9092", "[::1]:9092")
    assert (settings.kafka_span_topics, settings.kafka_log_topics) == (("otlp_spans",), ("otlp_logs",))


def test_a_topic_that_holds_both_signals_is_read_once(load):
    assert load(span_topics="otlp,more", log_topics="otlp").source_topics == ("otlp", "more")


def test_the_group_follows_the_prefix_unless_it_is_set(load):
    assert load(topic_prefix="staging").group_id == "staging"
    assert load(group_id="other").group_id == "other"


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"brokers": "kafka://me:hunter2@host:9092"}, "BROKERS: entry 1 is not an address"),
        ({"topic_prefix": "a b"}, "TOPIC_PREFIX: 'a b' cannot name a topic"),
        ({"sasl_extensions": "pool=a,hunter2"}, "SASL_EXTENSIONS: entry 2 is not an extension"),
        ({"sasl_extensions": "auth=hunter2"}, "entry 1 is not an extension"),
        ({"sasl_extensions": "pool=a"}, "needs SPANWATCH_KAFKA_SASL_MECHANISM=OAUTHBEARER"),
        ({"sasl_mechanism": "plain", "sasl_password": "hunter2"}, "PLAIN needs SPANWATCH_KAFKA_SASL_USERNAME"),
        ({"sasl_username": "me", "sasl_password": "hunter2"}, "SPANWATCH_KAFKA_SASL_MECHANISM is not"),
        ({"sasl_mechanism": "OAUTHBEARER"}, "needs SPANWATCH_KAFKA_OAUTH_TOKEN_FILE"),
        ({"sasl_mechanism": "AWS_MSK_IAM"}, "needs SPANWATCH_KAFKA_AWS_REGION"),
        ({"tls_key_file": "key.pem"}, "needs SPANWATCH_KAFKA_TLS_CERT_FILE"),
    ],
)
def test_a_mistake_is_named_without_repeating_a_secret(load, variables, message):
    with pytest.raises(UserError, match=message) as raised:
        load(**variables)
    assert "hunter2" not in str(raised.value)
