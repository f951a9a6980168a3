"""Connect to the brokers, and tell an outage from a mistake in the settings."""

from __future__ import annotations

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import structlog
from aiokafka import errors
from aiokafka.conn import collect_hosts, create_conn
from aiokafka.protocol.metadata import MetadataRequest

from spanwatch.errors import UserError
from spanwatch.runtime.kafka.denials import Denials
from spanwatch.runtime.kafka.settings import KafkaSettings
from spanwatch.runtime.kafka.tokens import ClientCredentials, MskIam, TokenFile
from spanwatch.secrets import read_secret_file

BROKER_ERRORS = (errors.KafkaError, OSError)
"""What an outage raises, timeouts included."""
RETRY_SECONDS = 1.0

log = structlog.get_logger()


class Connection:
    """The broker addresses and security options that all Kafka clients of a worker use."""

    def __init__(self, settings: KafkaSettings) -> None:
        self.brokers = list(settings.kafka_brokers)
        self.denials = Denials()
        self._security = _security_options(settings)

    def options(self, role: str) -> dict[str, Any]:
        return self._security | {
            "bootstrap_servers": self.brokers,
            "client_id": f"spanwatch-{role}",
            "retry_backoff_ms": 250,
        }

    @contextmanager
    def ignoring_outage(self, message: str, **fields: object) -> Iterator[None]:
        """Log a broker error as `message` and carry on, for a caller that will try again."""
        try:
            yield
        except BROKER_ERRORS as error:
            self.denials.check(error)
            log.debug(message, **fields, reason=describe(error))

    async def diagnose(self) -> Exception | None:
        """Return why no broker accepts a connection, or None if one does. aiokafka's clients hide the cause."""
        problem: Exception | None = None
        for host, port, _family in collect_hosts(self.brokers):
            try:
                link = await create_conn(host, port, client_id="spanwatch", request_timeout_ms=10_000, **self._security)
                try:
                    # aiokafka takes the challenge that follows a bad token for success; the next answer is empty.
                    if not (await link.send(MetadataRequest([]))).brokers and "sasl_mechanism" in self._security:
                        raise errors.SaslAuthenticationFailed("the token is invalid or has expired")
                finally:
                    link.close()
            except BROKER_ERRORS as error:
                problem = error
            else:
                return None
        return problem


def as_user_error(problem: Exception) -> UserError | None:
    """Return the error to show if the problem lies in the settings, or None if a retry may help."""
    if isinstance(problem, ssl.SSLCertVerificationError):
        reason = problem.verify_message
        return UserError(f"the broker's certificate is not trusted ({reason}); check SPANWATCH_KAFKA_TLS_CA_FILE")
    if isinstance(problem, errors.SaslAuthenticationFailed):
        return UserError(f"Kafka refused the credentials in SPANWATCH_KAFKA_SASL_*: {problem}")
    if isinstance(problem, errors.UnsupportedSaslMechanismError | errors.IllegalSaslStateError):
        return UserError("this Kafka listener does not offer the mechanism in SPANWATCH_KAFKA_SASL_MECHANISM")
    return None


def describe(problem: BaseException) -> str:
    return str(problem) or type(problem).__name__


def _security_options(settings: KafkaSettings) -> dict[str, Any]:
    context, mechanism = _tls_context(settings), settings.kafka_sasl_mechanism
    protocol = "SSL" if context else "PLAINTEXT"
    if mechanism is None:
        return {"security_protocol": protocol, "ssl_context": context}
    options: dict[str, Any] = {"security_protocol": f"SASL_{protocol}", "ssl_context": context}
    user, password = settings.kafka_sasl_username or "", _password(settings)
    if mechanism == "AWS_MSK_IAM":
        tokens: Any = MskIam(settings.kafka_aws_region or "")
    elif mechanism != "OAUTHBEARER":
        return options | {"sasl_mechanism": mechanism, "sasl_plain_username": user, "sasl_plain_password": password}
    elif settings.kafka_oauth_token_file:
        tokens = TokenFile(settings.kafka_oauth_token_file)
    else:
        tokens = ClientCredentials(settings.kafka_oauth_token_url or "", user, password, settings.kafka_oauth_scope)
    tokens.extensions = lambda: dict(pair.split("=", 1) for pair in settings.kafka_sasl_extensions)
    return options | {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": tokens}


def _password(settings: KafkaSettings) -> str:
    if path := settings.kafka_sasl_password_file:
        return read_secret_file(path, f"SPANWATCH_KAFKA_SASL_PASSWORD_FILE: {path}")
    return settings.kafka_sasl_password.get_secret_value() if settings.kafka_sasl_password else ""


def _tls_context(settings: KafkaSettings) -> ssl.SSLContext | None:
    authority, certificate = settings.kafka_tls_ca_file, settings.kafka_tls_cert_file
    if not (settings.kafka_tls or authority or certificate or settings.kafka_sasl_mechanism == "AWS_MSK_IAM"):
        return None
    try:
        context = ssl.create_default_context(cafile=authority)
    except OSError as error:
        raise UserError(f"SPANWATCH_KAFKA_TLS_CA_FILE: cannot load {authority}: {error.strerror}") from None
    if authority:
        # Python 3.13 began to demand an Authority Key Identifier, which Strimzi's certificates lack.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if certificate:
        try:
            # Without a password OpenSSL would prompt for one.
            context.load_cert_chain(certificate, settings.kafka_tls_key_file, password="")
        except OSError as error:
            problem = f"cannot load {certificate} with its key: {error.strerror}"
            raise UserError(f"SPANWATCH_KAFKA_TLS_CERT_FILE: {problem}") from None
    return context
