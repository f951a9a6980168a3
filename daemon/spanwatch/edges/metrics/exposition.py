"""Gather the samples of a scrape, and write them in Prometheus's text format or in OpenMetrics.

The client library makes a dictionary of each sample's labels, and then checks, escapes and sorts them. For a large
fleet that takes most of a scrape, so here each series is written a column at a time.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

import msgspec
from prometheus_client.utils import floatToGoString

from spanwatch.edges.metrics.catalogue import Series

Labels = tuple[str, ...]
_Template = list[str | Sequence[str]]
"""The pieces of many lines. Each is either the same in all of them, or a column with a text for each."""
_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})


class Scrape:
    """The samples of one scrape. A series that is set twice keeps the later value, as Prometheus refuses duplicates."""

    def __init__(self) -> None:
        self._values: defaultdict[Series, dict[Labels, float]] = defaultdict(dict)
        self._further: defaultdict[Series, dict[Labels, dict[Labels, float]]] = defaultdict(dict)
        self._histograms: defaultdict[Series, dict[Labels, Sequence[float]]] = defaultdict(dict)

    def set(self, series: Series, labels: Labels, value: float) -> None:
        self._values[series][labels] = value

    def samples(self, series: Series) -> dict[Labels, float]:
        """A series' values by their labels, for setting many."""
        return self._values[series]

    def set_with(self, series: Series, labels: Labels, further: Mapping[str, str], value: float) -> None:
        """Set a sample that has further labels beside those of its series."""
        names = tuple(sorted(further.keys() - series.labels))
        self._further[series].setdefault(names, {})[(*labels, *map(further.__getitem__, names))] = value

    def set_histogram(self, series: Series, labels: Labels, values: Sequence[float]) -> None:
        """`values` are the cumulative counts of the buckets, the last of which has no bound, and then the sum."""
        self._histograms[series][labels] = values

    def pieces(self, is_openmetrics: bool) -> Iterator[str]:
        """The text, without the line that ends OpenMetrics. This touches no other state, so any thread may take it."""
        for series, values in self._values.items():
            if values:
                yield _header(series, is_openmetrics)
                yield _lines(series.name, series.labels, values)
        for series, by_names in self._further.items():
            yield _header(series, is_openmetrics)
            for names, values in by_names.items():
                yield _lines(series.name, series.labels + names, values)
        for series, histograms in self._histograms.items():
            yield _header(series, is_openmetrics)
            yield _histogram_lines(series, histograms)


def _header(series: Series, is_openmetrics: bool) -> str:
    name = series.name.removesuffix("_total") if is_openmetrics else series.name
    help = series.help.translate(_ESCAPES) if is_openmetrics else series.help
    return f"# HELP {name} {help}\n# TYPE {name} {series.type}\n"


def _lines(name: str, labels: Labels, values: Mapping[Labels, float]) -> str:
    return _filled(_template(name, _label_columns(labels, values), values.values()), len(values))


def _histogram_lines(series: Series, histograms: Mapping[Labels, Sequence[float]]) -> str:
    """OpenMetrics wants the lines of each histogram together."""
    name, labels = series.name, _label_columns(series.labels, histograms)
    *buckets, sums = zip(*histograms.values(), strict=True)
    template: _Template = []
    for bound, counts in zip([*map(floatToGoString, series.bounds), "+Inf"], buckets, strict=True):
        template += _template(f"{name}_bucket", {**labels, "le": bound}, counts)
    template += _template(f"{name}_count", labels, buckets[-1]) + _template(f"{name}_sum", labels, sums)
    return _filled(template, len(histograms))


def _label_columns(names: Labels, rows: Iterable[Labels]) -> dict[str, Sequence[str]]:
    texts = list(chain.from_iterable(rows))
    return {name: _escaped(texts[place :: len(names)]) for place, name in enumerate(names)}


def _escaped(texts: Sequence[str]) -> Sequence[str]:
    together = "".join(texts)
    if not any(chr(mark) in together for mark in _ESCAPES):
        return texts
    return [text.translate(_ESCAPES) for text in texts]


def _template(name: str, labels: Mapping[str, str | Sequence[str]], values: Iterable[float]) -> _Template:
    template: _Template = []
    for label in sorted(labels):
        template += f'",{label}="' if template else f'{name}{{{label}="', labels[label]
    return [*template, '"} ' if template else f"{name} ", _numbers(values), "\n"]


def _numbers(values: Iterable[float]) -> list[str]:
    """JSON's encoder is several times faster than `repr`, but it has no infinity and no NaN."""
    numbers = list(map(float, values))
    text = msgspec.json.encode(numbers).decode()
    return list(map(repr, numbers)) if "null" in text else text[1:-1].split(",")


def _filled(template: _Template, count: int) -> str:
    pieces = [piece if isinstance(piece, str) else "" for piece in template] * count
    for place, piece in enumerate(template):
        if not isinstance(piece, str):
            pieces[place :: len(template)] = piece
    return "".join(pieces)
