"""The `policy` key of a rule: what an agent must and must not do."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from spanwatch.rules.base import Duration, Strict, Texts
from spanwatch.rules.signals import AttributeSource, Values
from spanwatch_detectors.attributes import Attribute, PerRun
from spanwatch_detectors.builtin.policy import terms
from spanwatch_detectors.builtin.policy.terms import Tools


def _not_empty(texts: tuple[str, ...]) -> tuple[str, ...]:
    if not texts or not all(texts):
        raise ValueError("needs at least one name, and none may be empty")
    return texts


Names = Annotated[Texts, AfterValidator(_not_empty)]


class ArgumentCheck(Strict):
    """Calls that lack the argument pass."""

    tool: Names = ("*",)
    argument: Annotated[str, Field(min_length=1)]
    """Its name, or a dotted path into a nested one."""
    min: float | None = None
    max: float | None = None
    equals_attribute: Annotated[str, Field(min_length=1)] | None = None
    """A run attribute that the argument must equal, such as the customer's id."""

    @model_validator(mode="after")
    def _can_be_met_and_broken(self) -> Self:
        if self.min is None and self.max is None and self.equals_attribute is None:
            raise ValueError("an argument needs 'min', 'max' or 'equals_attribute'")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("'min' is above 'max'")
        return self


class AttributeCheck(AttributeSource):
    """A limit on an attribute of the run. Runs that lack the attribute pass."""

    min: float | None = None
    max: float | None = None
    per_run: PerRun | None = None
    """Hold one value for the whole run to `min` and `max`, such as the `sum`, and not that of each span."""
    allowed: Values | None = None
    """Every other value is forbidden."""
    forbidden: Values | None = None

    @model_validator(mode="after")
    def _can_be_met_and_broken(self) -> Self:
        if not any(self.limits()):
            raise ValueError("an attribute needs 'min', 'max', 'allowed' or 'forbidden'")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("'min' is above 'max'")
        if self.per_run and self.min is None and self.max is None:
            raise ValueError("'per_run' goes with 'min' or 'max'")
        return self

    def limits(self) -> Iterator[terms.AttributeLimit]:
        if self.min is not None:
            yield terms.AttributeLimit(self.declared(self.per_run or "min"), min=self.min)
        if self.max is not None:
            yield terms.AttributeLimit(self.declared(self.per_run or "max"), max=self.max)
        if self.allowed:
            yield terms.AttributeLimit(
                self.declared("min", self.allowed), min=1, quoted=self.declared("last", as_number=False)
            )
        if self.forbidden:
            yield terms.AttributeLimit(self.declared("max", self.forbidden), max=0)


class Order(Strict):
    tool: Names
    after: Names
    """One of these must have succeeded first, in this run or an earlier turn of its conversation."""
    same: Texts = ()
    """Arguments that both calls must agree on."""


class ReadBack(Strict):
    tool: Names
    read: Names
    """One of these must succeed later in the same run."""
    same: Texts = ()
    """Arguments that both calls must agree on."""


class Once(Strict):
    tool: Names
    key: Names
    """The arguments that make two writes the same."""
    per: Literal["run", "conversation", "agent"] = "agent"
    """Where a second successful write counts."""


class HandOff(Strict):
    tool: Names = ("*",)
    max_failures: Annotated[int, Field(ge=0)]
    """The failed calls that one run may make before it hands off."""
    to: Names
    """The tools that hand off."""


class Policy(Strict):
    """Wherever a tool is named, a shell-style pattern matches its name or its scope."""

    forbidden_tools: Texts = ()
    allowed_tools: Texts | None = None
    """Every other tool is forbidden."""
    arguments: tuple[ArgumentCheck, ...] = ()
    """Limits on arguments."""
    attributes: tuple[AttributeCheck, ...] = ()
    """Limits on the run's attributes."""
    order: tuple[Order, ...] = ()
    """Tools that may only follow another."""
    read_back: tuple[ReadBack, ...] = ()
    """Writes that must be checked."""
    at_most_once: tuple[Once, ...] = ()
    """Writes that must not be repeated."""
    hand_off: tuple[HandOff, ...] = ()
    """When to stop trying."""
    required_tools: Texts = ()
    """A run whose outcome is success must have called each of these, or an earlier turn must have."""
    remember: Annotated[Duration, Field(gt=0)] = 86400.0
    """How long an approval or a write of an earlier run counts."""

    @model_validator(mode="before")
    @classmethod
    def _one_entry_is_a_list(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        # A key whose entries are all commented out reads as null.
        given = {key: value for key, value in data.items() if value is not None}
        return {key: [value] if isinstance(value, dict) else value for key, value in given.items()}

    @model_validator(mode="after")
    def _demands_something(self) -> Self:
        if self.compiled() == terms.Terms(remember=self.remember):
            raise ValueError("a policy needs at least one demand, such as 'forbidden_tools'")
        return self

    def compared_arguments(self) -> set[str]:
        """Dotted paths of the arguments whose digests must be kept."""
        names = {check.argument for check in self.arguments}
        names.update(*(order.same for order in self.order), *(write.same for write in self.read_back))
        return names.union(*(once.key for once in self.at_most_once))

    def limited_arguments(self) -> set[str]:
        """Dotted paths of the arguments whose numbers must be kept."""
        return {check.argument for check in self.arguments if check.min is not None or check.max is not None}

    def run_attributes(self) -> set[str]:
        """The run attributes whose digests must be kept."""
        return {check.equals_attribute for check in self.arguments if check.equals_attribute}

    def limited_attributes(self) -> list[Attribute]:
        """The span attributes whose values must be kept."""
        limits = (limit for check in self.attributes for limit in check.limits())
        return [attribute for limit in limits for attribute in (limit.attribute, limit.quoted) if attribute]

    def compiled(self) -> terms.Terms:
        """The form that the detector takes."""
        return terms.Terms(
            forbidden=Tools(self.forbidden_tools) if self.forbidden_tools else None,
            allowed=None if self.allowed_tools is None else Tools(self.allowed_tools),
            arguments=tuple(
                terms.ArgumentCheck(Tools(c.tool), c.argument, c.min, c.max, c.equals_attribute) for c in self.arguments
            ),
            order=tuple(terms.Order(Tools(c.tool), Tools(c.after), c.same) for c in self.order),
            read_back=tuple(terms.ReadBack(Tools(c.tool), Tools(c.read), c.same) for c in self.read_back),
            once=tuple(terms.Once(Tools(c.tool), c.key, c.per) for c in self.at_most_once),
            hand_off=tuple(terms.HandOff(Tools(c.tool), c.max_failures, Tools(c.to)) for c in self.hand_off),
            required=tuple(Tools((pattern,)) for pattern in self.required_tools),
            remember=self.remember,
            attributes=tuple(limit for check in self.attributes for limit in check.limits()),
        )
