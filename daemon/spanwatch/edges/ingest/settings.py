"""Settings of the OTLP receivers."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Self

from pydantic import ByteSize, Field, SecretStr, model_validator

from spanwatch.settings import Address, EnvironmentSettings, HostPort, Seconds


class IngestSettings(EnvironmentSettings):
    otlp_http_address: Address = HostPort("127.0.0.1", 4318)
    """Where OTLP/HTTP and Langfuse's paths listen."""
    otlp_grpc_address: Address = HostPort("127.0.0.1", 4317)
    """Where OTLP/gRPC listens."""
    otlp_token: SecretStr | None = None
    """When set, senders need it as a bearer token or as the password of Basic authentication."""
    otlp_token_file: Path | None = None
    """A file that holds `SPANWATCH_OTLP_TOKEN`; read at start."""
    otlp_tls_cert_file: Path | None = None
    """A PEM certificate chain, which puts both receivers behind TLS; read at start."""
    otlp_tls_key_file: Path | None = None
    """Its private key, without a passphrase."""
    otlp_max_request_size: Annotated[ByteSize, Field(ge=1024, le=1 << 30)] = ByteSize(64 << 20)
    """The largest request, before and after decompression, in bytes or like `16MiB`."""
    otlp_max_in_flight_size: Annotated[ByteSize, Field(ge=1 << 20)] = ByteSize(128 << 20)
    """How much all unanswered requests may hold together. Beyond it senders are told to retry."""
    otlp_timeout: Annotated[Seconds, Field(gt=0)] = 30.0
    """How long a sender may take over a request's body. A connection may idle for twice as long."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.otlp_tls_cert_file is None) != (self.otlp_tls_key_file is None):
            raise ValueError("SPANWATCH_OTLP_TLS_CERT_FILE and SPANWATCH_OTLP_TLS_KEY_FILE go together")
        return self
