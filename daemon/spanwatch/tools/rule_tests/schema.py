"""JSON Schemas of rule files and test files, as they are written rather than as they are once loaded."""

from __future__ import annotations

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from spanwatch.rules.model import RuleSet
from spanwatch.tools.rule_tests.model import Suite
from spanwatch_detectors.registry import detector_names


class _AsWritten(GenerateJsonSchema):
    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        """Defaults are held in seconds and tuples, which an editor would offer and the loader refuse."""
        return self.generate_inner(schema["schema"])

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        found = super().str_schema(schema)
        return found | {"type": ["string", "number"]} if schema.get("coerce_numbers_to_str") else found


def rules_schema() -> dict[str, Any]:
    schema = RuleSet.model_json_schema(schema_generator=_AsWritten)
    rule = schema["$defs"]["Rule"]
    # A rule that overrides another by name need not repeat its detector.
    rule["required"] = ["name"]
    # A schema cannot refer to the names in a file, so one that has `signals` may name any detector.
    installed = {"properties": {"detector": {"enum": detector_names()}}}
    schema["if"], schema["else"] = {"required": ["signals"]}, {"properties": {"rules": {"items": installed}}}
    rule["properties"]["detector"]["examples"] = detector_names()
    # A section whose entries are all commented out is null.
    for section in schema["properties"].values():
        if section.get("type") in ("array", "object"):
            section["type"] = [section["type"], "null"]
        elif "$ref" in section:
            section["anyOf"] = [{"$ref": section.pop("$ref")}, {"type": "null"}]
    # A policy takes a single demand in place of a list of them.
    for demands in schema["$defs"]["Policy"]["properties"].values():
        if demands.get("type") == "array":
            one = demands.pop("items")
            demands["anyOf"] = [one, {"type": demands.pop("type"), "items": one}, {"type": "null"}]
    return {"$schema": _AsWritten.schema_dialect} | schema | {"title": "spanwatch rules"}


def tests_schema() -> dict[str, Any]:
    schema = Suite.model_json_schema(schema_generator=_AsWritten)
    return {"$schema": _AsWritten.schema_dialect} | schema | {"title": "spanwatch rule tests"}
