"""Turn the settings into the choice of a runtime, and into the assembler and judge that it runs."""

from __future__ import annotations

from spanwatch.pipeline.assembly.assembler import Assembler
from spanwatch.pipeline.judging.judge import Judge
from spanwatch.rules.model import RuleSet
from spanwatch.settings import CommaList, CoreSettings, EnvironmentSettings, load_settings


class _Choice(EnvironmentSettings):
    kafka_brokers: CommaList = ()


def uses_kafka() -> bool:
    """Whether brokers are set. Kafka's own settings are not read, as its libraries are slow to import."""
    return bool(load_settings(_Choice).kafka_brokers)


def new_assembler(rules: RuleSet, settings: CoreSettings) -> Assembler:
    return Assembler(rules, settings.grace, idle_timeout=settings.idle_timeout, outcome_window=settings.outcome_window)


def new_judge(rules: RuleSet, settings: CoreSettings) -> Judge:
    return Judge(rules, settings.grace, reorder_window=settings.reorder_window)
