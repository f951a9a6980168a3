"""DSPy."""

from __future__ import annotations

from spanwatch.pipeline.extract.dialects import openinference
from spanwatch.pipeline.extract.dialects.dialect import Dialect

DIALECT = Dialect(
    "dspy",
    openinference.read,
    libraries=("openinference.instrumentation.dspy",),
)
