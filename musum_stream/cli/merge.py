"""`musum merge`."""

import os
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated

import typer

from musum_stream.cli import options
from musum_stream.errors import StateError, UsageError

if TYPE_CHECKING:
    from musum_stream.summarizer import Summarizer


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
    duration: options.Duration = None,
    method: options.MethodName = "refined",
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Join saved states, as if their streams had been one.

    \b
    Examples:
      musum merge archive/2027-01-04/*.musum -o monday.wav
      musum merge archive/2027-01-*/*.musum -o january.musum
    """
    from musum_stream.cli.reporter import Reporter
    from musum_stream.compose import check_sound
    from musum_stream.run import Plan, SummaryEvent
    from musum_stream.run.checkpoint import Checkpoint
    from musum_stream.run.events import StateEvent
    from musum_stream.store.files import check_distinct, check_writable
    from musum_stream.store.state import SUFFIX

    to_state = out.lower().endswith(SUFFIX)
    plan = Plan(out=None if to_state else out, duration=duration, method=method, seed=seed)
    if plan.whole_track:
        raise plan.refuse_whole_track("states")
    if out == "-":
        raise UsageError("merge writes to a file. Name a .wav, .flac or .musum file.")
    if len(set(map(os.path.realpath, states))) < len(states):
        raise UsageError("a state is named twice, so its audio would count twice.")
    for path in states:
        check_distinct(out, path)
    check_writable(out)

    name = states[0] if len(states) == 1 else f"{len(states)} states"
    with Reporter(name, as_json) as reporter, ExitStack() as stack:
        if to_state:
            checkpoint = Checkpoint(out)
            checkpoint.claim()
            stack.callback(checkpoint.release)
        merged = merge_all(states, duration)
        if to_state:
            merged.save(out)
            reporter.report(StateEvent(out, merged.heard))
        else:
            check_sound(merged.snapshot(), name)
            reporter.report(SummaryEvent(merged.summary(duration, method, seed).write(out), out))


def merge_all(paths: list[str], duration: float | None) -> "Summarizer":
    from musum_stream.summarizer import Summarizer

    merged: Summarizer | None = None
    for path in paths:
        part = Summarizer.load(path)
        merged = merged or Summarizer(
            part.sr,
            target_sr=part.settings.target_sr,
            frame=part.settings.frame,
            max_duration=max(duration or 0, part.max_duration),
        )
        try:
            merged.merge(part).check_duration(duration)
        except (StateError, UsageError) as error:
            raise StateError(f"cannot merge {path}: {error}") from error
        del part  # or two states would be in memory while the next one loads
    assert merged is not None
    return merged
