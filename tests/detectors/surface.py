"""Describe the public Python surface: the exported names, and the members of every type that they hold."""

import dataclasses
import inspect
import typing
from enum import Enum

import numpy as np

import spanwatch.faults
import spanwatch_detectors


def held_types():
    """By name, the exported classes and all of the project's own that their fields hold."""
    found, waiting = {}, [getattr(spanwatch_detectors, name) for name in spanwatch_detectors.__all__]
    while waiting:
        kind = waiting.pop()
        waiting += kind if isinstance(kind, list) else typing.get_args(kind)
        if inspect.isclass(kind) and kind.__module__.startswith("spanwatch") and kind.__name__ not in found:
            found[kind.__name__] = kind
            waiting += typing.get_type_hints(kind, localns={"Array": np.ndarray}).values()
    return found


def surface():
    """Each entry is a list whose start must stay as it is, since callers may pass arguments by position."""
    entries = {f"spanwatch_detectors.{name}": [] for name in spanwatch_detectors.__all__}
    entries |= {name: _parameters(getattr(spanwatch.faults, name)) for name in spanwatch.faults.__all__}
    for name, kind in held_types().items():
        if issubclass(kind, Enum):
            entries |= {f"{name}.{member.name}": [member.value] for member in kind}
            continue
        if dataclasses.is_dataclass(kind) or hasattr(kind, "__struct_fields__"):
            parameters = inspect.signature(kind).parameters.values()
            entries[name] = [each.name for each in parameters if each.kind is not each.KEYWORD_ONLY]
            entries |= {f"{name}.{each.name}": [] for each in parameters}
        for member, value in vars(kind).items():
            if not member.startswith("_") and (inspect.isfunction(value) or isinstance(value, property)):
                entries[f"{name}.{member}"] = _parameters(value) if callable(value) else []
    return entries


def _parameters(function):
    return list(inspect.signature(function).parameters)
