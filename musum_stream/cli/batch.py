"""`musum batch`."""

from pathlib import Path
from typing import Annotated

import typer

from musum_stream.cli import dataset, options
from musum_stream.cli.console import say


def batch(
    source: Annotated[
        Path,
        typer.Argument(metavar="FOLDER|CSV", help="A folder, or a table with a path column."),
    ],
    out: dataset.Folder,
    duration: options.Duration = None,
    method: options.MethodName = "refined",
    seed: options.Seed = 0,
    frame: options.Frame = 0.05,
    target_sr: options.TargetSr = "22050",
    channel: options.Channel = None,
    jobs: dataset.Jobs = None,
    scheduler: dataset.Scheduler = None,
) -> None:
    """Summarize every audio file of a folder or a table.

    Writes a WAV for each, and manifest.csv. Run again, it does only what is new or has changed.

    \b
    Examples:
      musum batch music/ -o small/ -d 5
      musum batch labels.csv -o small/ -d 5 --method gaussian --jobs 4
    """
    from musum_stream.offline.batch import MANIFEST, run_batch
    from musum_stream.offline.workers import Workers
    from musum_stream.run import Plan

    plan = Plan(
        duration=duration,
        method=method,
        seed=seed,
        target_sr=options.target_rate(target_sr),
        frame=frame,
        channel=channel,
    )
    with dataset.showing_progress() as progress:
        tally = run_batch(source, out, plan, Workers(jobs, scheduler), progress)

    if tally.ignored:
        kinds = [
            f"{count:,} {kind or 'with no suffix'}" for kind, count in tally.ignored.most_common(8)
        ]
        say(f"Ignored as not audio: {', '.join(kinds)}{', ...' if len(tally.ignored) > 8 else '.'}")
    if tally.with_gaps:
        say(f"Warning: {tally.with_gaps:,} of the files were read in part. See the column gaps.")
    say(f"Wrote {out / MANIFEST}: {tally.written:,} summarized, {tally.skipped:,} already done.")
    dataset.exit_on_failures(tally.failures, out / MANIFEST)
