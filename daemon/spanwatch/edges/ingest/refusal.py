"""Why a request was not taken, in the terms of both transports."""

from __future__ import annotations

from enum import Enum

from google.protobuf import any_pb2, duration_pb2
from google.rpc import code_pb2, error_details_pb2, status_pb2


class Cause(Enum):
    """A reason for refusal, with its HTTP status and gRPC code. Its name in lower case is a metric's label."""

    MALFORMED = 400, code_pb2.INVALID_ARGUMENT
    UNAUTHENTICATED = 401, code_pb2.UNAUTHENTICATED
    UNKNOWN_PATH = 404, code_pb2.UNIMPLEMENTED
    WRONG_METHOD = 405, code_pb2.UNIMPLEMENTED
    # Not 408, which OTLP forbids a sender to retry.
    TOO_SLOW = 504, code_pb2.DEADLINE_EXCEEDED
    TOO_LARGE = 413, code_pb2.RESOURCE_EXHAUSTED
    UNSUPPORTED = 415, code_pb2.INVALID_ARGUMENT
    FAILED = 500, code_pb2.INTERNAL
    # Not 429, which older Python exporters do not retry.
    OVERLOADED = 503, code_pb2.UNAVAILABLE

    def __init__(self, http_status: int, grpc_code: int) -> None:
        self.http_status = http_status
        self.grpc_code = grpc_code


class Refusal(Exception):
    """A refused request, of which nothing was taken."""

    def __init__(self, cause: Cause, message: str, retry_after: int | None = None) -> None:
        super().__init__(message)
        self.cause = cause
        self.retry_after = retry_after

    def status(self) -> bytes:
        """A serialised `google.rpc.Status`."""
        status = status_pb2.Status(code=self.cause.grpc_code, message=str(self))
        if self.retry_after is not None:
            detail = any_pb2.Any()
            detail.Pack(error_details_pb2.RetryInfo(retry_delay=duration_pb2.Duration(seconds=self.retry_after)))
            status.details.append(detail)
        return bytes(status.SerializeToString())
