"""LangSmith."""

from __future__ import annotations

from spanwatch.pipeline.extract.dialects import genai
from spanwatch.pipeline.extract.dialects.dialect import Dialect

DIALECT = Dialect(
    "langsmith",
    genai.read,
    libraries=("langsmith",),
)
