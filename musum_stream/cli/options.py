"""Giving a command its options from the table, and grouping them in its --help."""

import sys
from collections.abc import Callable
from functools import wraps

import click

from musum_stream.cli.console import start_logging
from musum_stream.cli.wildcards import expand_wildcards
from musum_stream.options import GROUPS, Option, options_of

HEADINGS = {option.name: heading for heading, group in GROUPS.items() for option in group}


def command(function: Callable[..., None]) -> click.Command:
    """Make a command of a function. It receives the table's options for it, parsed, as keywords."""

    @wraps(function)
    def with_logging(verbose: bool, quiet: bool, **options: object) -> None:
        start_logging(verbose, quiet)
        function(**options)

    made = click.command(cls=GroupedHelp)(with_logging)
    made.short_help = (function.__doc__ or "").partition("\n")[0]  # or click would cut it short
    for argument in made.params:
        if argument.nargs == -1 and sys.platform == "win32":
            argument.callback = lambda context, parameter, typed: expand_wildcards(typed)
    name = function.__name__
    made.params += [TableOption(option, name) for option in options_of(name).values()]
    made.params += [
        click.Option(
            ["-v", "--verbose"],
            is_flag=True,
            help="Also show what is opened, what is decided, and the traceback of any error.",
        ),
        click.Option(["-q", "--quiet"], is_flag=True, help="Show only errors and alerts."),
    ]
    return made


class TableOption(click.Option):
    def __init__(self, option: Option, command: str) -> None:
        flags = option.flags or ("--" + option.name.replace("_", "-"),)
        help = option.help_in.get(command, option.help)
        if option.is_repeated:
            help += " It may be repeated."
        elif option.default is not None and not option.is_switch:
            help += f" By default it is {str(option.default).removesuffix('.0')}."
        super().__init__(
            [*flags, option.name],
            metavar=option.placeholder or None,
            help=help,
            is_flag=option.is_switch or None,
            multiple=option.is_repeated,
            callback=lambda context, parameter, typed: option.read(typed, flags[-1]),
        )
        self.heading = "Options" if command in option.help_in else HEADINGS[option.name]


class GroupedHelp(click.Command):
    """Lists the command's own options first, and then those of the table under their headings."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (row := parameter.get_help_record(ctx)):
                heading = parameter.heading if isinstance(parameter, TableOption) else "Options"
                sections.setdefault(heading, []).append(row)
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)
