"""Gather the samples of a scrape, and write them in Prometheus's text format or in OpenMetrics.

The client library makes a dictionary of each sample's labels, and then checks, escapes and sorts them. For a large
fleet that takes most of a scrape, so here each series is written through one template.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

from prometheus_client.utils import floatToGoString

from spanwatch.edges.metrics.catalogue import Series

Labels = tuple[str, ...]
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

    def text(self, is_openmetrics: bool) -> str:
        """The text lacks the line that ends OpenMetrics. This touches no other state, so any thread may call it."""
        parts: list[str] = []
        for series, values in self._values.items():
            if values:
                parts += _header(series, is_openmetrics), *_lines(series.name, series.labels, values)
        for series, by_names in self._further.items():
            parts.append(_header(series, is_openmetrics))
            for names, values in by_names.items():
                parts += _lines(series.name, series.labels + names, values)
        for series, histograms in self._histograms.items():
            parts += _header(series, is_openmetrics), *_histogram_lines(series, histograms)
        return "".join(parts)


def _header(series: Series, is_openmetrics: bool) -> str:
    name = series.name.removesuffix("_total") if is_openmetrics else series.name
    help = series.help.translate(_ESCAPES) if is_openmetrics else series.help
    return f"# HELP {name} {help}\n# TYPE {name} {series.type}\n"


def _lines(name: str, labels: Labels, values: Mapping[Labels, float]) -> Iterator[str]:
    columns = dict(sorted(zip(labels, zip(*values, strict=True), strict=True)))
    pairs = ",".join(f'{label}="%s"' for label in columns)
    template = f"{name}{{{pairs}}} %r\n" if pairs else f"{name} %r\n"
    return map(template.__mod__, zip(*map(_escaped, columns.values()), map(float, values.values()), strict=True))


def _escaped(texts: Sequence[str]) -> Iterable[str]:
    escaped = {text: text.translate(_ESCAPES) for text in set(texts)}
    return map(escaped.__getitem__, texts)


def _histogram_lines(series: Series, histograms: Mapping[Labels, Sequence[float]]) -> Iterator[str]:
    """OpenMetrics wants the lines of each histogram together."""
    name, own = series.name, series.labels
    bounds = [*map(floatToGoString, series.bounds), "+Inf"]
    buckets = (
        _lines(f"{name}_bucket", (*own, "le"), {(*labels, bound): row[place] for labels, row in histograms.items()})
        for place, bound in enumerate(bounds)
    )
    counts = _lines(f"{name}_count", own, {labels: row[-2] for labels, row in histograms.items()})
    sums = _lines(f"{name}_sum", own, {labels: row[-1] for labels, row in histograms.items()})
    return chain.from_iterable(zip(*buckets, counts, sums, strict=True))
