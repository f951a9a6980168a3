import base64
import json
import time

import pytest
from aiohttp import web
from aiokafka.protocol.admin import CreateAclsRequest, DeleteAclsRequest

from spanwatch.errors import UserError
from spanwatch.runtime.kafka.connection import Connection, as_user_error, describe
from spanwatch.runtime.kafka.settings import KafkaSettings
from tests.support.wire import agent_run, as_protobuf

pytestmark = pytest.mark.kafka

TOPIC, GROUP, LITERAL, PREFIXED, ALLOW, DENY = 2, 3, 3, 4, 3, 2
READ, WRITE, CREATE, DESCRIBE_CONFIGS = 3, 4, 5, 10
ALL = 2
OUTLASTS_DENIALS_AT_ONCE = """
from spanwatch.runtime.kafka import denials
denials.PROVEN_AFTER = 0
"""


def unsigned_token(expires_in=600):
    parts = [{"alg": "none"}, {"sub": "worker", "iat": time.time() - 1000, "exp": time.time() + expires_in}]
    return "".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts)


@pytest.fixture
def diagnose(broker, certificates):
    def connect(listener, **settings):
        settings = {"brokers": broker.addresses[listener], "tls_ca_file": certificates / "ca.pem"} | settings
        return Connection(KafkaSettings(**{f"kafka_{name}": value for name, value in settings.items()})).diagnose()

    return connect


async def test_a_client_certificate_is_presented(diagnose, certificates):
    assert await diagnose("TLS") is not None
    files = {"tls_cert_file": certificates / "worker.crt", "tls_key_file": certificates / "worker.key"}
    assert await diagnose("TLS", **files) is None


async def test_a_broker_with_an_unknown_authority_is_refused(diagnose):
    problem = await diagnose("TLS", tls=True, tls_ca_file=None)
    assert "SPANWATCH_KAFKA_TLS_CA_FILE" in str(as_user_error(problem))


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "scram-sha-512"])
async def test_only_the_right_password_logs_in(diagnose, mechanism):
    login = {"sasl_mechanism": mechanism, "sasl_username": "worker"}
    assert await diagnose("SASL", **login, sasl_password="sesame") is None
    refused = as_user_error(await diagnose("SASL", **login, sasl_password="barley"))
    assert "refused the credentials" in str(refused)
    assert "barley" not in str(refused)


async def test_a_token_file_logs_in_until_its_token_expires(diagnose, tmp_path):
    file = tmp_path / "token"
    file.write_text(unsigned_token() + "\n")
    assert await diagnose("SASL", sasl_mechanism="OAUTHBEARER", oauth_token_file=file) is None
    file.write_text(unsigned_token(expires_in=-600))
    assert "refused" in str(as_user_error(await diagnose("SASL", sasl_mechanism="OAUTHBEARER", oauth_token_file=file)))


async def test_client_credentials_are_exchanged_for_a_token(diagnose, aiohttp_server):
    async def grant(request):
        known = request.headers["Authorization"] == "Basic " + base64.b64encode(b"worker:sesame").decode()
        if not known or dict(await request.post()) != {"grant_type": "client_credentials", "scope": "kafka"}:
            raise web.HTTPUnauthorized
        return web.json_response({"access_token": unsigned_token(), "expires_in": 600})

    app = web.Application()
    app.router.add_post("/token", grant)
    url = str((await aiohttp_server(app)).make_url("/token"))
    login = {"sasl_mechanism": "OAUTHBEARER", "oauth_token_url": url, "oauth_scope": "kafka", "sasl_username": "worker"}
    assert await diagnose("SASL", **login, sasl_password="sesame") is None
    assert "answered 401" in describe(await diagnose("SASL", **login, sasl_password="barley"))


async def test_msk_iam_signs_a_token_for_the_region_and_uses_tls(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "made-up")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    settings = KafkaSettings(kafka_sasl_mechanism="AWS_MSK_IAM", kafka_aws_region="eu-west-1")
    options = Connection(settings).options("test")
    token = await options["sasl_oauth_token_provider"].token()
    assert (options["security_protocol"], options["sasl_mechanism"]) == ("SASL_SSL", "OAUTHBEARER")
    assert b"eu-west-1%2Fkafka-cluster" in base64.urlsafe_b64decode(token + "==")


def test_a_certificate_that_cannot_be_read_is_named(tmp_path):
    with pytest.raises(UserError, match=r"SPANWATCH_KAFKA_TLS_CERT_FILE.*absent\.pem"):
        Connection(KafkaSettings(kafka_tls_cert_file=tmp_path / "absent.pem"))


def test_the_documented_acls_are_enough_a_missing_one_is_named_and_a_passing_denial_is_outlasted(
    broker, cluster, certificates
):
    def allow(kind, name, pattern, *operations):
        for operation in operations:
            request = CreateAclsRequest(kind, name, pattern, "User:worker", "*", operation, ALLOW)
            assert broker.admin(lambda client, r=request: client._send_request(r)).creation_responses[0][0] == 0

    cluster.create_span_topic()
    cluster.settings |= {
        "kafka_brokers": broker.addresses["SASL"],
        "kafka_tls_ca_file": certificates / "ca.pem",
        "kafka_sasl_mechanism": "SCRAM-SHA-512",
        "kafka_sasl_username": "worker",
        "kafka_sasl_password": "sesame",
        "kafka_log_topics": "none",
    }
    allow(TOPIC, f"{cluster.prefix}-", PREFIXED, READ, WRITE, CREATE, DESCRIBE_CONFIGS)
    allow(TOPIC, cluster.spans, LITERAL, READ)
    denied = cluster.add_worker()
    assert denied.process.wait(120) == 2
    assert "denied access" in denied.log
    assert "GroupAuthorization" in denied.log

    cluster.workers.remove(denied)
    allow(GROUP, cluster.prefix, LITERAL, READ)
    broker.produce(cluster.spans, [as_protobuf(agent_run(1, time.time() - 10))])
    worker = cluster.add_worker(OUTLASTS_DENIALS_AT_ONCE)
    cluster.wait_for_runs(1)

    bans = [(kind, cluster.prefix, PREFIXED, "User:worker", "*", ALL, DENY) for kind in (TOPIC, GROUP)]
    for ban in bans:
        broker.admin(lambda client, ban=ban: client._send_request(CreateAclsRequest(*ban)))
    cluster.wait(lambda: "Kafka denied access; retrying" in worker.log, "the warning")
    broker.produce(cluster.spans, [as_protobuf(agent_run(2, time.time() - 10))])
    # This is long enough for a heartbeat, a commit and a write to be denied.
    time.sleep(2)
    for ban in bans:
        broker.admin(lambda client, ban=ban: client._send_request(DeleteAclsRequest(*ban)))
    cluster.wait_for_runs(2)
