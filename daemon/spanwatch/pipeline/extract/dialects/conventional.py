"""The frameworks that follow one of the conventions so closely that they need only a name, for their cures."""

from __future__ import annotations

from spanwatch.pipeline.extract.dialects import genai, openinference
from spanwatch.pipeline.extract.dialects.dialect import Dialect

DIALECTS = (
    Dialect(
        "ms-agent-framework",
        genai.read,
        libraries=("agent_framework", "Experimental.Microsoft.Agents"),
        unscoped_markers=("agent_framework.function.invocation.duration",),
    ),
    Dialect("autogen", genai.read, libraries=("autogen",)),
    Dialect(
        "agno",
        openinference.read_framework,
        libraries=("openinference.instrumentation.agno",),
        unscoped_markers=("agno.run.id",),
        unscoped_names=("*.invoke", "*.ainvoke", "*.invoke_stream", "*.ainvoke_stream"),
    ),
)
