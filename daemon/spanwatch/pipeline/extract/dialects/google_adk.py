"""Google ADK."""

from __future__ import annotations

from spanwatch.pipeline.extract.dialects import genai
from spanwatch.pipeline.extract.dialects.dialect import Dialect

DIALECT = Dialect(
    "google-adk",
    genai.read,
    libraries=("gcp.vertex.agent",),
)
