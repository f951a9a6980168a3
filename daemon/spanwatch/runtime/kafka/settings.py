"""How a worker reaches Kafka, and which topics it uses."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from spanwatch.settings import CommaList, EnvironmentSettings, Seconds

Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]


def _check_topic(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", name):
        raise ValueError(f"{name!r} cannot name a topic; use up to 200 letters, digits, dots, dashes and underscores")
    return name


def _check_topics(names: tuple[str, ...]) -> tuple[str, ...]:
    return () if names == ("none",) else tuple(map(_check_topic, names))


def _check_brokers(brokers: tuple[str, ...]) -> tuple[str, ...]:
    for number, broker in enumerate(brokers, 1):
        found = re.fullmatch(r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::(\d{1,5}))?", broker)
        if not found or int(found[1] or 0) > 65535:
            # Not quoted, since a URL may hold a password.
            raise ValueError(f"entry {number} is not an address; write it like kafka-1:9092, without a scheme")
    return brokers


def _check_extensions(pairs: tuple[str, ...]) -> tuple[str, ...]:
    for number, pair in enumerate(pairs, 1):
        # This is the grammar of RFC 7628, which keeps the name `auth` for the token.
        if not re.fullmatch(r"(?!auth=)[A-Za-z]+=[ -~]+", pair):
            raise ValueError(f"entry {number} is not an extension; write it like logicalCluster=lkc-1a2b3c")
    return pairs


TopicList = Annotated[CommaList, AfterValidator(_check_topics)]


class KafkaSettings(EnvironmentSettings):
    kafka_brokers: Annotated[CommaList, AfterValidator(_check_brokers)] = ()
    """Bootstrap brokers as `host:port`, separated by commas. Unset, spanwatch runs embedded."""
    kafka_span_topics: TopicList = ("otlp_spans",)
    """Topics that hold OTLP traces, or `none`. They need not exist yet."""
    kafka_log_topics: TopicList = ("otlp_logs",)
    """Topics that hold OTLP logs, or `none`. They need not exist yet, and may be span topics too."""
    kafka_topic_prefix: Annotated[str, AfterValidator(_check_topic)] = "spanwatch"
    """Starts the name of every topic that spanwatch writes. Each installation needs its own."""
    kafka_group_id: str | None = None
    """The consumer group. Unset, it is the topic prefix."""
    kafka_starting_offset: Literal["earliest", "latest"] = "earliest"
    """Where to start in a span or log topic that the group has not read before."""
    kafka_partitions: Annotated[int, Field(ge=1, le=256)] = 12
    """Of internal topics, when they are created. Workers beyond this number only decode."""
    kafka_replication: Annotated[int | None, Field(ge=1)] = None
    """Of internal topics, when they are created. Unset, it is 3, or the number of brokers if there are fewer."""
    kafka_create_topics: bool = True
    """Create missing internal topics. False only checks them."""
    kafka_session_timeout: Annotated[Seconds, Field(ge=6, le=120)] = 10.0
    """How long a dead worker keeps its partitions."""

    kafka_tls: bool = False
    """Use TLS. A CA file, a client certificate or `AWS_MSK_IAM` turns it on too."""
    kafka_tls_ca_file: Path | None = None
    """The authorities to trust, as PEM, in place of the system's."""
    kafka_tls_cert_file: Path | None = None
    """A client certificate, as PEM."""
    kafka_tls_key_file: Path | None = None
    """Its unencrypted key, unless the certificate's file holds that too."""
    kafka_sasl_mechanism: Annotated[Mechanism | None, BeforeValidator(lambda name: name and str(name).upper())] = None
    """`PLAIN`, `SCRAM-SHA-256`, `SCRAM-SHA-512`, `OAUTHBEARER` or `AWS_MSK_IAM`."""
    kafka_sasl_username: str | None = None
    """The user name, or the OAuth client id."""
    kafka_sasl_password: SecretStr | None = None
    """The password, or the OAuth client secret."""
    kafka_sasl_password_file: Path | None = None
    """A file that holds the password."""
    kafka_sasl_extensions: Annotated[CommaList, AfterValidator(_check_extensions)] = ()
    """Pairs of `name=value`, separated by commas, that `OAUTHBEARER` sends with the token."""
    kafka_oauth_token_url: Annotated[str | None, Field(pattern=r"^https?://")] = None
    """An endpoint that grants tokens for client credentials."""
    kafka_oauth_scope: str | None = None
    """The scope to ask that endpoint for."""
    kafka_oauth_token_file: Path | None = None
    """A file that holds a token, read again for each connection."""
    kafka_aws_region: str | None = None
    """The region of the MSK cluster, for `AWS_MSK_IAM`."""

    @property
    def group_id(self) -> str:
        return self.kafka_group_id or self.kafka_topic_prefix

    @property
    def source_topics(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.kafka_span_topics, *self.kafka_log_topics)))

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.kafka_tls_key_file and not self.kafka_tls_cert_file:
            raise ValueError("SPANWATCH_KAFKA_TLS_KEY_FILE needs SPANWATCH_KAFKA_TLS_CERT_FILE")
        if self.kafka_sasl_password and self.kafka_sasl_password_file:
            raise ValueError("set SPANWATCH_KAFKA_SASL_PASSWORD or SPANWATCH_KAFKA_SASL_PASSWORD_FILE, not both")
        self._check_sasl()
        return self

    def _check_sasl(self) -> None:
        mechanism = self.kafka_sasl_mechanism
        login = self.kafka_sasl_username and (self.kafka_sasl_password or self.kafka_sasl_password_file)
        login_names = "SPANWATCH_KAFKA_SASL_USERNAME and SPANWATCH_KAFKA_SASL_PASSWORD"
        if self.kafka_sasl_extensions and mechanism != "OAUTHBEARER":
            raise ValueError("SPANWATCH_KAFKA_SASL_EXTENSIONS needs SPANWATCH_KAFKA_SASL_MECHANISM=OAUTHBEARER")
        if mechanism is None:
            if self.kafka_sasl_username or self.kafka_oauth_token_file or self.kafka_oauth_token_url:
                raise ValueError("Kafka credentials are set, but SPANWATCH_KAFKA_SASL_MECHANISM is not")
        elif mechanism == "AWS_MSK_IAM":
            if not self.kafka_aws_region:
                raise ValueError("AWS_MSK_IAM needs SPANWATCH_KAFKA_AWS_REGION")
        elif mechanism == "OAUTHBEARER":
            if not (self.kafka_oauth_token_file or (self.kafka_oauth_token_url and login)):
                raise ValueError(
                    "OAUTHBEARER needs SPANWATCH_KAFKA_OAUTH_TOKEN_FILE, "
                    f"or SPANWATCH_KAFKA_OAUTH_TOKEN_URL with {login_names}"
                )
        elif not login:
            raise ValueError(f"{mechanism} needs {login_names}")
