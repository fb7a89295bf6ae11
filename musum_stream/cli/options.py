"""Giving a command its options from the table, and grouping them in its --help."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from musum_stream.options import GROUPS, Option, options_of

HEADINGS = {option.name: heading for heading, group in GROUPS.items() for option in group}


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that the table lists for a command. It receives them parsed, as keywords."""
    options = options_of(command.__name__)
    own = [
        parameter
        for parameter in inspect.signature(command).parameters.values()
        if parameter.name not in options and parameter.kind != parameter.VAR_KEYWORD
    ]

    @wraps(command)
    def parse_and_run(**typed: Any) -> None:
        parsed = {name: each.read(typed[name], _flags(each)[-1]) for name, each in options.items()}
        command(**typed | parsed)

    parameters = [*own, *map(_parameter, options.values())]
    # Typer reads these two to learn what a command takes.
    parse_and_run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    parse_and_run.__annotations__ = {each.name: each.annotation for each in parameters}
    return parse_and_run


class GroupedHelp(TyperCommand):
    """Lists options under their headings. Typer does so only in its slower, boxed help."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        rows: dict[str, list[Any]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
            heading = getattr(parameter, "rich_help_panel", None) or usual
            rows.setdefault(heading, []).append(parameter.get_help_record(ctx))
        for heading in filter(rows.get, rows):
            with formatter.section(heading):
                formatter.write_dl(rows[heading])


def _flags(option: Option) -> tuple[str, ...]:
    return option.flags or ("--" + option.name.replace("_", "-"),)


def _parameter(option: Option) -> inspect.Parameter:
    kind: Any = str | None
    help = option.help
    if option.is_switch:
        kind = bool
    elif option.is_repeated:
        kind, help = list[str] | None, f"{help} It may be repeated."
    elif option.default is not None:
        help = f"{help} By default it is {str(option.default).removesuffix('.0')}."
    declaration = typer.Option(
        *_flags(option),
        metavar=option.placeholder or None,
        help=help,
        rich_help_panel=HEADINGS[option.name],
    )
    return inspect.Parameter(
        option.name,
        inspect.Parameter.KEYWORD_ONLY,
        default=False if option.is_switch else None,
        annotation=Annotated[kind, declaration],
    )
