"""The file of `spanwatch state export`: gzipped JSON with each agent's baselines, the same for every runtime."""

from __future__ import annotations

import gzip
import io
import zlib
from collections.abc import Mapping

import msgspec
from msgspec import Struct

from spanwatch.errors import UserError
from spanwatch.formatting import rfc3339
from spanwatch.state import formats
from spanwatch_detectors.facts import AgentKey

KIND = "spanwatch-state"
MAX_BYTES = 2**30


class _Header(Struct):
    kind: str
    format: int


class _Agent(Struct):
    agent: str
    environment: str
    service_namespace: str
    state: bytes


class _Backup(_Header):
    exported_at: str
    agents: list[_Agent]


def encode_backup(states: Mapping[AgentKey, bytes], now: float) -> bytes:
    agents = [_Agent(key.name, key.environment, key.namespace, state) for key, state in sorted(states.items())]
    backup = _Backup(KIND, formats.EXPORT.number, rfc3339(now), agents)
    return gzip.compress(msgspec.json.encode(backup), compresslevel=6)


def decode_backup(data: bytes, name: str) -> dict[AgentKey, bytes]:
    foreign = UserError(f"{name} is not a file from `spanwatch state export`")
    text = _unzipped(data, name) if data.startswith(b"\x1f\x8b") else data
    try:
        header = msgspec.json.decode(text, type=_Header)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise foreign from None
    if header.kind != KIND:
        raise foreign
    agents = formats.EXPORT.load(text, msgspec.json.Decoder(_Backup).decode, header.format, name).agents
    return {AgentKey(entry.agent, entry.environment, entry.service_namespace): entry.state for entry in agents}


def _unzipped(data: bytes, name: str) -> bytes:
    try:
        with gzip.open(io.BytesIO(data)) as file:
            text = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{name} is damaged: {error}") from None
    if len(text) > MAX_BYTES:
        raise UserError(f"{name} unpacks to more than {MAX_BYTES // 2**20} MiB")
    return text
