"""What differs between two sets of rules, for one agent."""

from __future__ import annotations

from spanwatch.rules.model import Rule, RuleSet
from spanwatch_detectors.facts import AgentKey

READING_SECTIONS = ("mapping", "tools", "summaries")
"""These say how spans become facts, which has already happened to a kept run."""


def forms_of(rules: RuleSet, agent: AgentKey) -> dict[str, list[Rule]]:
    """By name, each rule of the agent, followed by what each override for some of its task types makes of it."""
    narrow = [
        each for each in rules.overrides if each.match.covers_agent(agent) and not each.match.is_for_every_task_type
    ]
    forms = {}
    for declared in (rule for rule in rules.enabled if rule.covers_agent(agent)):
        rule = rules.rule_for(declared, agent)
        own = [rule, *(rule.overridden([each]) for each in narrow if each.is_for(rule.name))]
        if enabled := [form for form in own if form.enabled]:
            forms[rule.name] = enabled
    return forms


def changed_rules(old: RuleSet, new: RuleSet, agent: AgentKey) -> set[str]:
    """The agent's rules that the new set adds or changes."""
    before, signals = forms_of(old, agent), {signal.name for signal in new.signals if signal not in old.signals}
    return {
        name
        for name, forms in forms_of(new, agent).items()
        if list(map(Rule.model_dump, forms)) != list(map(Rule.model_dump, before.get(name, ())))
        or forms[0].detector in signals
    }


def judge_alike(old: RuleSet, new: RuleSet, agent: AgentKey) -> bool:
    """Whether both sets must give the agent the same alerts, so that its runs need judging only once."""

    def essence(rules: RuleSet) -> object:
        return rules.model_dump(exclude={"defaults", *READING_SECTIONS, "rules", "overrides", "maintenance"}), [
            *(rule.model_dump() for rule in rules.rules if rule.covers_agent(agent)),
            *((each.model_dump(), each.settings.keys()) for each in rules.overrides if each.match.covers_agent(agent)),
            *(each.model_dump() for each in rules.maintenance if each.match.covers_agent(agent)),
        ]

    return essence(old) == essence(new) and list(old.prices) == list(new.prices)
