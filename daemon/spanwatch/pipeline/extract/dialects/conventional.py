"""The frameworks that follow the GenAI conventions so closely that they need only a name, for their cures."""

from __future__ import annotations

from spanwatch.pipeline.extract.dialects import genai, openinference
from spanwatch.pipeline.extract.dialects.dialect import CONTENT_NEEDS, REPLY_NEEDS, Dialect
from spanwatch_detectors.needs import Need

DIALECTS = (
    Dialect(
        "ms-agent-framework",
        genai.read,
        libraries=("agent_framework", "Experimental.Microsoft.Agents"),
        unscoped_markers=("agent_framework.function.invocation.duration",),
        cures=dict.fromkeys(CONTENT_NEEDS, "set ENABLE_SENSITIVE_DATA=true (in .NET, EnableSensitiveData)"),
    ),
    Dialect(
        "autogen",
        genai.read,
        libraries=("autogen",),
        cures=dict.fromkeys(
            (*CONTENT_NEEDS, *REPLY_NEEDS, Need.MODEL_CALLS),
            f"AutoGen records no model calls and no content; {openinference.CLIENT_CURE}",
        ),
    ),
)
