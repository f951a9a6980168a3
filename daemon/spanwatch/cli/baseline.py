"""`spanwatch baseline`"""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from spanwatch.cli.inputs import settings_and_rules
from spanwatch.cli.output import Problems, say
from spanwatch.cli.state import Url
from spanwatch.errors import UserError

command = typer.Typer(no_args_is_help=True, help="Accept a new normal, learn afresh, or learn from span files.")

Agent = Annotated[str, typer.Argument(help="The agent's name, by default its service.name.")]
Environment = Annotated[str | None, typer.Option(help="Needed when the agent runs in several.")]
Namespace = Annotated[str | None, typer.Option(help="The service namespace; needed when the agent runs in several.")]
TaskType = Annotated[str | None, typer.Option(help="Only this task type.")]


@command.command()
def accept(
    agent: Agent,
    environment: Environment = None,
    namespace: Namespace = None,
    task_type: TaskType = None,
    rule: Annotated[str | None, typer.Option(help="Only what this rule watches.")] = None,
    version: Annotated[str | None, typer.Option(help="Only this version of the agent, even before it runs.")] = None,
    url: Url = None,
) -> None:
    """Adopt an agent's current behaviour as normal, which resolves its alerts."""
    from spanwatch.cli.target import target

    with target(url) as (client, place):
        key = client.accept(agent, environment, namespace, task_type=task_type, rule=rule, version=version)
    say(f"Accepted the behaviour of {key}{_only(task_type=task_type, rule=rule, version=version)} in {place}.")


@command.command()
def reset(
    agent: Agent,
    environment: Environment = None,
    namespace: Namespace = None,
    task_type: TaskType = None,
    url: Url = None,
) -> None:
    """Forget an agent's baselines and learn them again."""
    from spanwatch.cli.target import target

    with target(url) as (client, place):
        key = client.reset(agent, environment, namespace, task_type=task_type)
    say(f"Reset the baselines of {key}{_only(task_type=task_type)} in {place}.")


@command.command()
def seed(
    files: Annotated[list[Path], typer.Argument(help="Span files or folders of healthy runs; - is standard input.")],
    rules: Annotated[Path | None, typer.Option(help="The daemon's rules; by default SPANWATCH_RULES.")] = None,
    url: Url = None,
) -> None:
    """Learn baselines from span files. They replace those of the agents in the files."""
    from spanwatch.cli.target import target
    from spanwatch.runtime.replay.runtime import Replay

    settings, rule_set = settings_and_rules(rules)
    replay, problems = Replay(rule_set, settings), Problems()
    with target(url, create=True) as (client, place):
        # An unreachable daemon should be reported before the files are read, not after.
        client.agents()
        for event in replay.events(files, problems):
            if event.status == "firing" and event.alert.severity != "info":
                say(f"Warning: not all runs of {event.alert.agent} look healthy: {event.alert.headline}", err=True)
        views = replay.judge.agents()
        for view in views:
            if state := replay.judge.export_agent(view.agent):
                client.import_agent(view.agent, state)
                runs = sum(task_type.totals.runs for task_type in view.task_types)
                say(f"Seeded {view.agent} from {runs:,} runs in {place}.")
    problems.exit_if_any()
    if not views:
        raise UserError("the files hold no agent runs, so nothing was seeded")


def _only(**limits: str | None) -> str:
    given = [f"{name.replace('_', ' ')} {value}" for name, value in limits.items() if value is not None]
    return f", {', '.join(given)}," if given else ""
