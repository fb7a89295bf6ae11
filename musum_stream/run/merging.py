"""Merging saved states, with no audio counted twice."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

from musum_stream.compose import check_sound
from musum_stream.core.intervals import IntervalSet
from musum_stream.errors import OutputError, StateError, UsageError
from musum_stream.events import Emit, NoticeEvent, StateEvent, SummaryEvent
from musum_stream.formats import state
from musum_stream.formats.files import check_writable
from musum_stream.formats.locks import StateLock
from musum_stream.formats.replacing import check_replaceable
from musum_stream.run.plan import Plan
from musum_stream.summarizer import Summarizer
from musum_stream.summary import Origin


def merge_to_state(paths: Sequence[str], out: str, plan: Plan, emit: Emit) -> None:
    """Write the joined state. It may replace one of its inputs, but no other file."""
    is_input = os.path.exists(out) and any(
        os.path.exists(path) and os.path.samefile(path, out) for path in paths
    )
    with ExitStack() as stack:
        lock = StateLock(out)
        lock.claim()
        stack.callback(lock.release)
        if os.path.isfile(out) and os.path.getsize(out) and not (is_input or plan.overwrite):
            raise OutputError(
                f"cannot write {out}: what it holds would be lost. To add to it, name it among "
                "the states too. To replace it, give --overwrite."
            )
        merged = merge(paths, plan.duration, emit)
        merged.save(out)
    emit(StateEvent(out, merged.heard))


def merge_to_summary(
    paths: Sequence[str], name: str, plan: Plan, method: str | None, emit: Emit
) -> None:
    """Write the joined states' summary to `plan.out`. With no `method`, they choose their own."""
    out = os.fspath(plan.out or "")
    check_writable(out)
    check_replaceable(out, sources=paths, overwrite=plan.overwrite)
    merged = merge(paths, plan.duration, emit)
    check_sound(merged.snapshot(), name)
    summary = merged.summary(
        plan.duration, method, plan.seed, embedder=plan.embedder, clip=plan.clip
    )
    summary = replace(summary, origin=Origin(os.path.basename(name)))
    emit(SummaryEvent(summary.write(out, plan.encoding), out))


def merge(paths: Sequence[str], duration: float | None, emit: Emit) -> Summarizer:
    """Read states one at a time, so that a month takes no more memory than a day."""
    merged: Summarizer | None = None
    for path in _without_repeats(paths, emit):
        part = state.read(path)
        merged = merged or Summarizer(
            part.sr,
            target_sr=part.snapshot.settings.target_sr,
            frame=part.snapshot.settings.frame,
            max_duration=max(duration or 0, part.max_duration),
        )
        try:
            merged.merge(part).check_duration(duration)
        except (StateError, UsageError) as error:
            raise StateError(f"cannot merge {path}: {error}") from error
        del part  # or two states would be in memory while the next one loads
    assert merged is not None
    return merged


def _without_repeats(paths: Sequence[str], emit: Emit) -> list[str]:
    """Leave out each state whose audio is all in other states of the list."""
    headers = [state.read_header(path) for path in paths]
    contents = [header.contents for header in headers]
    kept: list[int] = []
    held = IntervalSet()
    # The largest first, so that a month is kept and not its days.
    for index in sorted(range(len(paths)), key=lambda n: -headers[n].heard):
        mine = contents[index]
        others = (
            [paths[n] for n in kept if contents[n].overlaps(mine)] if held.overlaps(mine) else []
        )
        if others and held.holds(mine):
            emit(NoticeEvent(f"skipped {paths[index]}, which {others[0]} already has."))
        elif others:
            raise StateError(
                f"cannot merge {paths[index]}: part of its audio is also in {others[0]}, and would "
                "count twice. Leave one out, or merge the states that they were made from."
            )
        else:
            kept.append(index)
            held |= mine
    return [paths[index] for index in sorted(kept)]
