"""Options that take every file that follows them, as a shell pattern gives them."""

from __future__ import annotations

from typing import Any

from typer.core import TyperCommand


def with_variadic(option: str, but: tuple[str, ...] = ()) -> type[TyperCommand]:
    """A command class in which the option's values run up to the next option, or to a word that ends in `but`."""

    class Command(TyperCommand):
        def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
            expanded: list[str] = []
            for word in args:
                is_value = (word == "-" or not word.startswith("-")) and not word.endswith(but)
                expanded += [option, word] if is_value and expanded[-2:-1] == [option] else [word]
            return super().parse_args(ctx, expanded)

    return Command
