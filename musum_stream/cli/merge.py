"""`musum merge`."""

import os
from typing import Any

import click

from musum_stream.cli.options import command
from musum_stream.errors import UsageError


@command
@click.argument("states", metavar="STATE... | ARCHIVE", nargs=-1, required=True)
@click.option(
    "-o", "--out", metavar="FILE", required=True, help="An audio file, or a .musum state."
)
@click.option("--name", metavar="NAME", help="Use only this source of the archive.")
@click.option("--from", "start", metavar="DATE", help="Use the archive's windows from this time.")
@click.option("--to", "end", metavar="DATE", help="Use them up to this time, or through this day.")
def merge(
    states: tuple[str, ...],
    out: str,
    as_json: bool,
    name: str | None,
    start: str | None,
    end: str | None,
    **options: Any,
) -> None:
    """Join saved states as if they were one stream, or summarize a period of an archive.

    Give states in time order.

    \b
    Examples:
      musum merge archive -o may.flac --name SITE1 --from 2026-05-01 --to 2026-05-31
      musum merge archive -o heard.flac --method highlights
      musum merge hours/2027-01-04/*.musum -o monday.wav
      musum merge january.musum hours/2027-01-04/*.musum -o january.musum
    """
    from musum_stream.archive.merging import merge_archive
    from musum_stream.archive.reader import Archive
    from musum_stream.cli.reporter import Reporter
    from musum_stream.formats.state import SUFFIX
    from musum_stream.run import Plan
    from musum_stream.run.merging import merge_to_state, merge_to_summary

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
