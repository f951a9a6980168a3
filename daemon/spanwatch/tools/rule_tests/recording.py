"""A file of run facts that a rule test plays: JSON Lines, with the format's version on the first."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec.structs import replace

from spanwatch.errors import UserError
from spanwatch.pipeline.otlp.model import LATEST_TIME
from spanwatch.state import formats
from spanwatch_detectors.facts import RunFacts

_decode_run = msgspec.json.Decoder(RunFacts).decode


class _Header(msgspec.Struct):
    spanwatch_runs: int


def encode_recording(runs: Iterable[RunFacts]) -> bytes:
    return msgspec.json.Encoder().encode_lines([_Header(formats.RECORDING.number), *runs])


def read_recording(path: Path) -> list[RunFacts]:
    runs: list[RunFacts] = []
    number = 1
    try:
        header, *lines = path.read_bytes().splitlines() or [b""]
        found = msgspec.json.decode(header, type=_Header).spanwatch_runs
        formats.RECORDING.refuse_newer(found, path)
        for line in lines:
            number += 1
            if line.strip():
                runs.append(run := formats.RECORDING.load(line, _decode_run, found))
                if not 0 <= run.ended <= LATEST_TIME:
                    raise ValueError("its time is out of range")
    except formats.NewerFormat:
        raise
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    except (msgspec.DecodeError, ValueError) as error:
        raise UserError(f"{path}:{number}: not a line that `rules capture` wrote: {error}") from None
    return sorted(runs, key=lambda run: run.ended)


def without_text(run: RunFacts) -> RunFacts:
    """Tests get committed, so not even redacted excerpts go into them."""
    answer = run.answer and replace(
        run.answer, excerpt=None, admissions=tuple(replace(said, sentence=None) for said in run.answer.admissions)
    )
    calls = tuple(replace(call, error_excerpt=None) for call in run.calls)
    model_calls = tuple(replace(call, error_excerpt=None) for call in run.model_calls)
    # JSON has no NaN, which marks an attribute that was not read.
    attributes = run.attributes and {key: value for key, value in run.attributes.items() if value == value}
    return replace(run, attributes=attributes, answer=answer, calls=calls, model_calls=model_calls, error_excerpt=None)
