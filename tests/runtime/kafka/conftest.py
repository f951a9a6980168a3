"""One broker for all tests. It trusts its plain listener, and has two more for the tests of TLS, SASL and ACLs."""

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from tests.support.cluster import FORBID_WIPING, Cluster
from tests.support.kafka import Broker

MODULES = "org.apache.kafka.common.security"


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("certificates"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    for name in ("broker", "worker"):
        issued = authority.issue_cert("127.0.0.1", common_name=name)
        key = serialization.load_pem_private_key(issued.private_key_pem.bytes(), None).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        (folder / f"{name}.key").write_bytes(key)
        issued.cert_chain_pems[0].write_to_path(folder / f"{name}.crt")
        (folder / f"{name}.pem").write_bytes(key + issued.cert_chain_pems[0].bytes())
    return folder


@pytest.fixture(scope="session")
def broker(tmp_path_factory, certificates):
    scram = f"{MODULES}.scram.ScramLoginModule required;"
    properties = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": certificates / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": certificates / "ca.pem",
        "ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        "listener.name.sasl.plain.sasl.jaas.config": f'{MODULES}.plain.PlainLoginModule required user_worker="sesame";',
        "listener.name.sasl.scram-sha-256.sasl.jaas.config": scram,
        "listener.name.sasl.scram-sha-512.sasl.jaas.config": scram,
        "listener.name.sasl.oauthbearer.sasl.jaas.config": (
            f'{MODULES}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";'
        ),
    }
    users = [f"--add-scram=SCRAM-SHA-{bits}=[name=worker,password=sesame]" for bits in (256, 512)]
    listeners = {"TLS": "SSL", "SASL": "SASL_SSL"}
    with Broker(tmp_path_factory.mktemp("broker"), listeners, properties, users).running() as running:
        yield running


@pytest.fixture
def cluster(broker, tmp_path):
    rules = tmp_path / "rules.yaml"
    rules.write_text(FORBID_WIPING)
    with Cluster(broker, tmp_path, rules=rules) as made:
        yield made
