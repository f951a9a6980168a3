import ssl

import pytest
import trustme
from aiokafka import errors
from aiokafka.conn import OAuthAuthenticator

from spanwatch.errors import UserError
from spanwatch.runtime.kafka.connection import BROKER_ERRORS, Connection
from spanwatch.runtime.kafka.denials import OVER_AFTER, PATIENCE, PROVEN_AFTER, Denials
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
    ignoring_outage = Connection(KafkaSettings()).ignoring_outage
    for outage in (errors.KafkaConnectionError, TimeoutError):
        with ignoring_outage("it will be tried again"):
            raise outage
    with pytest.raises(UserError, match="Kafka denied access"), ignoring_outage("it will be tried again"):
        raise errors.GroupAuthorizationFailedError


def deny(moments):
    now = [0.0]
    denials = Denials(lambda: now[0])
    denials.began_working()
    for now[0] in moments:
        denials.check(errors.TopicAuthorizationFailedError("spans"))


def test_denials_that_pass_are_outlasted_however_often_they_come():
    spell = range(0, int(PATIENCE), 10)
    deny([start + second for start in (3600, 3600 + PATIENCE + 2 * OVER_AFTER, 86400) for second in spell])


@pytest.mark.parametrize("moments", [[PROVEN_AFTER - 1], range(3600, 3620 + int(PATIENCE), 10)])
def test_a_denial_at_the_start_or_one_that_lasts_stops_the_worker(moments):
    with pytest.raises(UserError, match=r"Kafka denied access: .*spans"):
        deny(moments)


async def test_sasl_extensions_are_sent_with_the_token(tmp_path):
    (tmp_path / "token").write_text("a.b.c")
    extensions = "logicalCluster=lkc-1, identityPoolId=pool-a=b"
    found = options("OAUTHBEARER", kafka_oauth_token_file=tmp_path / "token", kafka_sasl_extensions=extensions)
    sent, _ = await OAuthAuthenticator(sasl_oauth_token_provider=found["sasl_oauth_token_provider"]).step(None)
    assert sent == b"n,,\x01auth=Bearer a.b.c\x01logicalCluster=lkc-1\x01identityPoolId=pool-a=b\x01\x01"


def test_a_private_authority_is_verified_alike_on_every_python(tmp_path, monkeypatch):
    create = ssl.create_default_context

    def as_in_python_3_13(**options):
        context = create(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    trustme.CA().cert_pem.write_to_path(tmp_path / "ca.pem")
    context = options(None, kafka_tls_ca_file=tmp_path / "ca.pem")["ssl_context"]
    assert not context.verify_flags & ssl.VERIFY_X509_STRICT
    assert (context.verify_mode, context.check_hostname) == (ssl.CERT_REQUIRED, True)
