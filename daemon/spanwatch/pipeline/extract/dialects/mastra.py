"""Mastra."""

from __future__ import annotations

from spanwatch.pipeline.extract.dialects import genai
from spanwatch.pipeline.extract.dialects.dialect import Dialect

DIALECT = Dialect(
    "mastra",
    genai.read,
    libraries=("@mastra/",),
)
