"""`musum merge`."""

from typing import Annotated, Any

import typer

from musum_stream.cli.options import with_options
from musum_stream.errors import UsageError


@with_options
def merge(
    states: Annotated[
        list[str], typer.Argument(metavar="STATE...", help="Saved states, in the order heard.")
    ],
    out: Annotated[
        str,
        typer.Option(
            "-o", "--out", metavar="FILE", help="A .wav or .flac file, or a .musum state."
        ),
    ],
    as_json: bool,
    **options: Any,
) -> None:
    """Join saved states, as if their streams had been one.

    \b
    Examples:
      musum merge archive/2027-01-04/*.musum -o monday.wav
      musum merge january.musum archive/2027-01-04/*.musum -o january.musum
    """
    from musum_stream.cli.reporter import Reporter
    from musum_stream.offline.merging import merge_to_state, merge_to_summary
    from musum_stream.run import Plan
    from musum_stream.store.state import SUFFIX

    if out == "-":
        raise UsageError("merge writes to a file. Name a .wav, .flac or .musum file.")
    to_state = out.lower().endswith(SUFFIX)
    plan = Plan(out=None if to_state else out, **options)
    if plan.whole_track:
        raise plan.refuse_whole_track("states")
    name = states[0] if len(states) == 1 else f"{len(states)} states"
    with Reporter(name, as_json) as reporter:
        if to_state:
            merge_to_state(states, out, plan, reporter.report)
        else:
            merge_to_summary(states, name, plan, options["method"], reporter.report)
