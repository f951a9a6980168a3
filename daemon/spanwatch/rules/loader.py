"""Lay the user's rule files over the default pack."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from spanwatch.errors import UserError
from spanwatch.rules.base import nearest
from spanwatch.rules.document import Document, DocumentError
from spanwatch.rules.flaws import flaws_of
from spanwatch.rules.model import RuleSet
from spanwatch_detectors.registry import GIVE_WAY, PluginError, detectors, replaced_by_plugins

TEST_SUFFIXES = (".test.yaml", ".test.yml")


def load_rules(path: Path | None = None) -> RuleSet:
    """From a file or a folder of them, or the default pack alone. Raises `DocumentError`."""
    return combine(Document.read(file) for file in rule_files(path))


def rule_files(path: Path | None) -> list[Path]:
    if path is None or not path.is_dir():
        return [path] if path else []
    # A mounted ConfigMap keeps its real files in hidden folders.
    return sorted(
        file
        for file in path.iterdir()
        if file.suffix in (".yaml", ".yml") and not file.name.startswith(".") and not file.name.endswith(TEST_SUFFIXES)
    )


@cache
def default_pack() -> Document:
    installed = Path(__file__).with_name("default.yaml")
    return Document.read(installed if installed.exists() else Path(__file__).parents[3] / "rules" / "default.yaml")


@cache
def default_rule_names() -> frozenset[str]:
    return frozenset(rule["name"] for rule in default_pack().data["rules"])


def uses_defaults(documents: Iterable[Document]) -> bool:
    return not any(isinstance(d.data, dict) and d.data.get("defaults") in (False, "no", "off") for d in documents)


def combine(documents: Iterable[Document]) -> RuleSet:
    try:
        detectors()
    except PluginError as error:
        raise UserError(f"{error}; mend or uninstall the package that provides it") from error
    documents = list(documents)
    if uses_defaults(documents):
        documents.insert(0, default_pack())
    sections: dict[str, Any] = {}
    rules: dict[str, dict[str, Any]] = {}
    signals: dict[str, dict[str, Any]] = {}
    parts: list[tuple[Document, RuleSet]] = []
    for document in documents:
        if not isinstance(document.data, dict):
            raise DocumentError(document.problem((), "a rule file starts with 'version: 1' and 'rules:'"))
        # A key whose entries are all commented out reads as null.
        own = {key: value for key, value in document.data.items() if value is not None}
        if own.get("version") == "1":
            own["version"] = 1
        if document is default_pack():
            own["rules"] = [rule for rule in own["rules"] if rule["detector"] not in replaced_by_plugins()]
        if isinstance(own.get("rules"), list):
            own["rules"] = _overriding(document, own["rules"], rules)
        parts.append((document, document.validate(RuleSet, own)))
        rules |= {rule["name"]: rule for rule in own.pop("rules", ())}
        signals |= {signal["name"]: signal for signal in own.pop("signals", ())}
        sections = _merged(sections, own)
    whole = RuleSet.model_validate(sections | {"rules": list(rules.values()), "signals": list(signals.values())})
    for document, part in parts:
        if flaws := [document.problem(*flaw) for flaw in flaws_of(part, whole)]:
            raise DocumentError("\n".join(flaws))
    return whole


def _overriding(document: Document, rules: list[Any], earlier: dict[str, dict[str, Any]]) -> list[Any]:
    result: list[Any] = []
    lines: dict[str, int] = {}
    for index, rule in enumerate(rules):
        if isinstance(rule, dict) and isinstance(name := rule.get("name"), str):
            place = ("rules", index, "name")
            if name in lines:
                raise DocumentError(document.problem(place, f"the name {name!r} is already used on line {lines[name]}"))
            lines[name] = document.line(place)
            if name not in earlier and not any(key.startswith("de") for key in rule):
                message = f"no rule is named {name!r}; {nearest(name, earlier)} A new rule needs a 'detector'"
                raise DocumentError(document.problem(place, message))
            if (
                name in GIVE_WAY
                and rule.get("detector", name) != name
                and earlier.get(name, {}).get("detector") == name
            ):
                # This is a rule of the user's own, which inherits nothing. The default one goes on under another name.
                earlier.setdefault(f"default-{name}", earlier.pop(name) | {"name": f"default-{name}"})
            rule = earlier.get(name, {}) | rule
        result.append(rule)
    return result


def _merged(earlier: Any, later: Any, key: str = "") -> Any:
    if isinstance(earlier, dict) and isinstance(later, dict):
        return later | {name: _merged(value, later.get(name, ...), name) for name, value in earlier.items()}
    if key == "tools" and isinstance(later, list):
        return later + earlier
    if key in ("overrides", "maintenance") and isinstance(later, list):
        return earlier + later
    return earlier if later is ... else later
