"""`musum merge`."""

import os
from typing import Annotated, Any

import typer

from musum_stream.cli.options import with_options
from musum_stream.errors import UsageError


@with_options
def merge(
    states: Annotated[
        list[str],
        typer.Argument(
            metavar="STATE... | ARCHIVE", help="Saved states in time order, or an archive."
        ),
    ],
    out: Annotated[
        str,
        typer.Option(
            "-o", "--out", metavar="FILE", help="A .wav or .flac file, or a .musum state."
        ),
    ],
    as_json: bool,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Only this source of the archive.")
    ] = None,
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="DATE", help="Only the archive's windows from this time."),
    ] = None,
    end: Annotated[
        str | None,
        typer.Option(
            "--to", metavar="DATE", help="And up to this time, or to the end of this day."
        ),
    ] = None,
    **options: Any,
) -> None:
    """Join saved states as if they were one stream, or summarize a period of an archive.

    \b
    Examples:
      musum merge archive -o may.flac --name SITE1 --from 2026-05-01 --to 2026-05-31
      musum merge hours/2027-01-04/*.musum -o monday.wav
      musum merge january.musum hours/2027-01-04/*.musum -o january.musum
    """
    from musum_stream.cli.reporter import Reporter
    from musum_stream.offline.merging import merge_archive, merge_to_state, merge_to_summary
    from musum_stream.run import Plan
    from musum_stream.store.archive import Archive
    from musum_stream.store.state import SUFFIX

    if out == "-":
        raise UsageError("merge writes to a file. Name a .wav, .flac or .musum file.")
    to_state = out.lower().endswith(SUFFIX)
    plan = Plan(out=None if to_state else out, **options)
    is_archive = any(map(os.path.isdir, states))
    if plan.whole_track:
        raise plan.refuse_whole_track("an archive" if is_archive else "states")
    if is_archive and (to_state or len(states) > 1):
        raise UsageError("an archive is merged by itself, into a .wav, .flac or .opus file.")
    if not is_archive and (name, start, end) != (None, None, None):
        raise UsageError("--name, --from and --to are for an archive, not for states.")
    label, method = states[0] if len(states) == 1 else f"{len(states)} states", options["method"]
    with Reporter(label, as_json) as reporter:
        if is_archive:
            merge_archive(Archive(states[0]), name, start, end, plan, method, reporter.report)
        elif to_state:
            merge_to_state(states, out, plan, reporter.report)
        else:
            merge_to_summary(states, label, plan, method, reporter.report)
