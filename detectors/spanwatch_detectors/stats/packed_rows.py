"""A task type's latest runs, compressed. They are seldom read, and as objects take four times the memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec import Raw, Struct, msgpack

from spanwatch_detectors import arrays
from spanwatch_detectors.arrays import Array, Packed
from spanwatch_detectors.stats.effect_size import Row


class _Values(Struct, array_like=True, gc=False):
    """The start of a stored `Row`, of which only the values are decoded."""

    at: Raw
    task_type: Raw
    trace_id: Raw
    deploy: Raw
    values: msgpack.Ext


_split = msgpack.Decoder(list[Raw]).decode
_values = msgpack.Decoder(list[_Values]).decode


class PackedRows(Packed):
    """It is read like a list of rows, and gives copies of them."""

    __slots__ = ("_count",)

    def __init__(self, rows: Sequence[Row | Raw]) -> None:
        super().__init__(rows)
        self._count = len(rows)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Row]:
        return iter(arrays.decode(self.stored(), list[Row]))

    def __getitem__(self, place: int) -> Row:
        return arrays.decode(bytes(_split(self.stored())[place]), Row)

    def with_row(self, row: Row, most: int) -> PackedRows:
        rows: list[Row | Raw] = [*_split(self.stored()), row]
        return PackedRows(rows[-most:])

    def latest_values(self, runs: int) -> Array:
        """A table with a row for each of the latest runs."""
        return arrays.stacked([row.values for row in _values(self.stored())[-runs:]])
