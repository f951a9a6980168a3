import pytest
from aiokafka import errors

from spanwatch.errors import UserError
from spanwatch.runtime.kafka.connection import BROKER_ERRORS, Connection, ignoring_outage
from spanwatch.runtime.kafka.settings import KafkaSettings


def options(mechanism, **settings):
    return Connection(KafkaSettings(kafka_sasl_mechanism=mechanism, **settings)).options("test")


@pytest.mark.parametrize("saved", [b" open sesame", b" open sesame\n", b"\xef\xbb\xbf open sesame\r\n"])
def test_a_password_file_gives_the_same_password_however_it_was_saved(tmp_path, saved):
    (tmp_path / "password").write_bytes(saved)
    found = options("PLAIN", kafka_sasl_username="worker", kafka_sasl_password_file=tmp_path / "password")
    assert found["sasl_plain_password"] == " open sesame"


def test_a_password_file_that_cannot_be_read_is_named(tmp_path):
    with pytest.raises(UserError, match=r"SPANWATCH_KAFKA_SASL_PASSWORD_FILE: .*absent: cannot read"):
        options("PLAIN", kafka_sasl_username="worker", kafka_sasl_password_file=tmp_path / "absent")


async def test_a_token_file_that_is_not_there_yet_is_an_outage_and_is_read_once_it_appears(tmp_path):
    tokens = options("OAUTHBEARER", kafka_oauth_token_file=tmp_path / "token")["sasl_oauth_token_provider"]
    with pytest.raises(BROKER_ERRORS, match="SPANWATCH_KAFKA_OAUTH_TOKEN_FILE"):
        await tokens.token()
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfa.b.c \r\n")
    assert await tokens.token() == "a.b.c"


def test_an_outage_is_ignored_but_a_missing_acl_is_not():
    for outage in (errors.KafkaConnectionError, TimeoutError):
        with ignoring_outage("it will be tried again"):
            raise outage
    with pytest.raises(UserError, match="Kafka denied access"), ignoring_outage("it will be tried again"):
        raise errors.GroupAuthorizationFailedError
