import ssl
from base64 import b64encode

import aiohttp
import grpc
import pytest
import trustme

from spanwatch.edges.ingest.settings import IngestSettings
from spanwatch.errors import UserError
from spanwatch.settings import load_settings
from tests.support.wire import START, agent_run, as_protobuf

BODY = as_protobuf(agent_run(1, START))


@pytest.mark.parametrize(
    "authorization", ["Bearer s3cret", "bearer s3cret", f"Basic {b64encode(b'pk:s3cret').decode()}"]
)
async def test_the_token_opens_both_transports(start, tmp_path, authorization):
    (tmp_path / "token").write_text("s3cret\n")
    receivers = await start(otlp_token_file=tmp_path / "token")
    await receivers.post(BODY, headers={"authorization": authorization})
    await receivers.call(BODY, metadata=[("authorization", authorization)])
    assert len(receivers.steps) == 8


@pytest.mark.parametrize(
    "authorization", ["", "s3cret", "Bearer s3cre", "Basic abc", f"Basic {b64encode(b's3cret:').decode()}"]
)
async def test_without_the_token_nothing_is_taken(start, authorization):
    receivers = await start(otlp_token="s3cret")
    response = await receivers.post(BODY, headers={"authorization": authorization})
    error = await receivers.refused_call(BODY, metadata=[("authorization", authorization)])
    assert (response.status, error.code(), receivers.steps) == (401, grpc.StatusCode.UNAUTHENTICATED, [])


@pytest.fixture
def authority(tmp_path):
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "cert")
    certificate.private_key_pem.write_to_path(tmp_path / "key")
    return authority


async def test_with_a_certificate_both_transports_speak_only_tls(start, tmp_path, authority):
    receivers = await start(otlp_tls_cert_file=tmp_path / "cert", otlp_tls_key_file=tmp_path / "key")
    authority.configure_trust(context := ssl.create_default_context())
    await receivers.post(BODY, ssl=context)
    await receivers.call(BODY, credentials=grpc.ssl_channel_credentials(authority.cert_pem.bytes()))
    with pytest.raises(aiohttp.ClientError):
        await receivers.post(BODY)
    await receivers.refused_call(BODY)
    assert len(receivers.steps) == 8


@pytest.mark.parametrize(
    ("key", "cause"), [("cert", "not a PEM certificate and its"), ("gone", "KEY_FILE.*No such file")]
)
async def test_an_unusable_key_is_named(start, tmp_path, authority, key, cause):
    with pytest.raises(UserError, match=cause):
        await start(otlp_tls_cert_file=tmp_path / "cert", otlp_tls_key_file=tmp_path / key)


def test_a_certificate_without_a_key_is_refused(monkeypatch):
    monkeypatch.setenv("SPANWATCH_OTLP_TLS_CERT_FILE", "cert")
    with pytest.raises(UserError, match="go together"):
        load_settings(IngestSettings)


@pytest.mark.parametrize("transport", ["http", "grpc"])
async def test_a_second_daemon_cannot_share_a_port(start, receivers, transport):
    taken = getattr(receivers.servers, f"{transport}_address")
    with pytest.raises(
        UserError, match=f"{taken}: Address already in use. Set SPANWATCH_OTLP_{transport.upper()}_ADDRESS"
    ):
        await start(**{f"otlp_{transport}_address": str(taken)})
