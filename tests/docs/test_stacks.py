import re
from functools import cache
from pathlib import Path

import pytest

from spanwatch.pipeline.assembly.assembler import Assembler
from spanwatch.pipeline.extract.dialects.registry import DIALECTS
from spanwatch.pipeline.extract.reader import SpanReader
from spanwatch.pipeline.extract.setup_hints import cure
from spanwatch.pipeline.otlp.files import read_batches
from spanwatch.rules.loader import load_rules
from spanwatch.runtime.replay.whole_runs import whole_runs
from spanwatch_detectors.needs import Need, carried
from tests.support.rules import parse_rules
from tests.support.wire import CAPTURES

PAGE = (Path(__file__).parents[2] / "docs/stacks.md").read_text()
TABLE = PAGE.partition("|---|---|---|\n")[2].partition("\n\n")[0]
CANNOT_SHOW = {cells[1].strip(): cells[3] for cells in (row.split("|") for row in TABLE.splitlines())}
WORDS = {need.replace("_", " "): need for need in Need}
WORDS |= {"answers": Need.ANSWER, "prompt": Need.CONFIGURATION, "cost": Need.PRICES}
CAPTURE_OF = {
    "Agno 3.1": "openinference-agno",
    "Anthropic SDK 2.25": "anthropic-sdk",
    "AutoGen 0.7": "autogen-openinference",
    "AutoGen 0.7 alone": "autogen-native",
    "Claude Agent SDK 0.2": "claude-agent-sdk",
    "CrewAI 1.15": "openinference-crewai",
    "CrewAI 1.15 alone": "openinference-crewai-alone-untyped",
    "DSPy 3.5": "openinference-dspy",
    "Google ADK 2.17": "google-adk-content",
    "Google ADK 2.17, first schema": "google-adk-legacy",
    "Haystack 3.4": "haystack-native",
    "Haystack 3.4 with OpenInference": "openinference-haystack",
    "LangGraph 1.3 with Langfuse 5.3": "langfuse-langgraph",
    "LangGraph 1.3 with LangSmith 0.18": "langsmith-langgraph",
    "LangGraph 1.3 with MLflow 3.19": "mlflow-langgraph",
    "LangGraph 1.3 with OpenLIT 1.45": "openlit-langgraph",
    "LangGraph 1.3 with OpenLLMetry 0.47 and 0.62": "openllmetry-langgraph",
    "LiteLLM 1.115": "litellm-otel",
    "LlamaIndex 0.14": "openinference-llamaindex",
    "Mastra 1.85": "mastra",
    "Microsoft Agent Framework 1.26": "ms-agent-framework",
    "OpenAI Agents SDK 0.28 with OpenInference": "openinference-openai-agents",
    "OpenAI Agents SDK 0.28 with `genai-*` 1.3b0": "otel-genai-openai-agents",
    "OpenAI Agents SDK with `openai-agents-v2`": "otel-openai-agents-v2",
    "OpenAI client with Langfuse 5.3": "langfuse-openai",
    "OpenAI client with `openai-v2` 2.4b0": "otel-openai-v2-latest",
    "pydantic-ai 2.82": "pydantic-ai",
    "Semantic Kernel 1.45": "semantic-kernel",
    "smolagents 1.26": "openinference-smolagents",
    "Spring AI 1.1": "spring-ai",
    "Strands 1.70": "strands",
    "Vercel AI SDK 6": "vercel-ai-6",
    "Vercel AI SDK 7": "vercel-ai-7",
}
# The first two have recordings of other conversations, which tests/pipeline/extract plays.
WITHOUT_CAPTURE = {"LangGraph 1.3 with OpenInference": "langchain", "MCP Python SDK 2.4": "mcp", "Any other": "custom"}


@cache
def run_in(capture):
    rules = load_rules(None)
    batches = read_batches(sorted((CAPTURES / capture).glob("*.otlp.jsonl")), pytest.fail)
    (run,) = whole_runs(batches, SpanReader(rules), rules, Assembler(rules))
    return run


@pytest.mark.parametrize("stack", CAPTURE_OF)
def test_a_row_names_just_the_inputs_that_its_capture_lacks(stack):
    named = {WORDS[name.strip()] for name in CANNOT_SHOW[stack].partition("(")[0].split(",") if name.strip()}
    lacking = {need for need in Need if carried(run_in(CAPTURE_OF[stack]), need) is False}
    assert named == lacking - {Need.OUTCOMES}


def test_every_row_is_checked_and_every_dialect_has_one():
    assert CANNOT_SHOW.keys() == CAPTURE_OF.keys() | WITHOUT_CAPTURE.keys()
    shown = {name for capture in CAPTURE_OF.values() for name in run_in(capture).dialects}
    assert shown | set(WITHOUT_CAPTURE.values()) >= {dialect.name for dialect in DIALECTS}


@pytest.mark.parametrize(
    ("capture", "need", "setting"),
    [
        ("ms-agent-framework-default", Need.ANSWER, "ENABLE_SENSITIVE_DATA=true"),
        ("google-adk", Need.TOOL_CONTENT, "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only"),
        ("mastra", Need.RESOLVED_MODEL, "attributes.responseModel"),
        ("spring-ai", Need.ANSWER, "ObservationFilter"),
        ("autogen-native", Need.TOKENS, "OpenAIInstrumentor().instrument()"),
        ("openinference-llamaindex", Need.TOKENS, "additional_kwargs"),
    ],
)
def test_a_cure_is_the_librarys_own_and_the_page_shows_it(capture, need, setting):
    run = run_in(capture)
    assert carried(run, need) is False and setting in cure(run.dialects, need) and setting in PAGE


def test_the_example_of_a_mapping_loads():
    (example,) = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
    assert len(parse_rules(example).mapping.spans) == example.count("    - {")
