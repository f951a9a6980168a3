"""Microsoft Agent Framework."""

from __future__ import annotations

from spanwatch.pipeline.extract.dialects import genai
from spanwatch.pipeline.extract.dialects.dialect import Dialect

DIALECT = Dialect(
    "ms-agent-framework",
    genai.read,
    libraries=("agent_framework",),
)
