"""Command groups that ignore no input. Click alone keeps only the last of a repeated option."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import click
import typer
from typer.core import TyperArgument, TyperCommand
from typer.utils import get_params_from_function

Function = TypeVar("Function", bound=Callable[..., Any])


class StrictCommand(TyperCommand):
    """A command that rejects NaN, and a single-valued option that is given twice."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        declarations = get_params_from_function(options["callback"])
        for parameter in self.params:  # Click 8.5 clears the help that Typer gives an argument.
            if isinstance(parameter, TyperArgument):
                parameter.help = declarations[str(parameter.name)].default.help

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, options = self.make_parser(ctx).parse_args(list(args))
        for option in options:
            is_single = isinstance(option, click.Option) and not (option.multiple or option.is_flag)
            if is_single and options.count(option) > 1:
                raise click.UsageError(f"{option.opts[0]} is given twice, and takes one value.")
        remaining_arguments = super().parse_args(ctx, args)
        for option in options:  # No range rejects NaN, as every comparison with it is false.
            if isinstance(value := ctx.params.get(str(option.name)), float) and math.isnan(value):
                raise click.UsageError(f"{option.opts[0]} takes a number.")
        return remaining_arguments


class CommandGroup(typer.Typer):
    """A group of `StrictCommand`s."""

    def __init__(self, help: str) -> None:
        super().__init__(help=help, no_args_is_help=True, add_completion=False)

    def command(self, name: str | None = None, **options: Any) -> Callable[[Function], Function]:
        return super().command(name, cls=StrictCommand, **options)
