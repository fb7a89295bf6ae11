"""Merging saved states, with no audio counted twice, and merging an archive's summaries."""

import math
import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from musum_stream.compose import check_sound
from musum_stream.core.arrays import Audio
from musum_stream.core.intervals import IntervalSet
from musum_stream.core.locations import Segment
from musum_stream.errors import OutputError, SourceError, StateError, UsageError
from musum_stream.events import Emit, NoticeEvent, StateEvent, SummaryEvent
from musum_stream.methods.table import find_method
from musum_stream.run.plan import Plan
from musum_stream.run.pooling import (
    Material,
    contents_of,
    has_excerpts,
    summarize_pool,
    with_segments,
)
from musum_stream.store import state
from musum_stream.store.archive.reader import Archive, Moment, Row
from musum_stream.store.archive.windows import Figures
from musum_stream.store.files import check_writable
from musum_stream.store.locks import StateLock
from musum_stream.store.replacing import check_replaceable
from musum_stream.store.tags import Tags, load, read_tags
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
    summary = merged.summary(plan.duration, method, plan.seed, embedder=plan.embedder)
    summary = replace(summary, origin=Origin(os.path.basename(name)))
    emit(SummaryEvent(summary.write(out, plan.encoding), out))


def merge_archive(
    archive: Archive,
    name: str | None,
    start: Moment,
    end: Moment,
    plan: Plan,
    method: str | None,
    emit: Emit,
) -> None:
    """Write one summary of some windows to `plan.out`, from their stored summaries."""
    out = os.fspath(plan.out or "")
    check_writable(out)
    if archive.folder.resolve() / "summaries" in Path(out).resolve().parents:
        raise OutputError(f"cannot write {out}: that folder belongs to the archive.")
    check_replaceable(out, sources=[], overwrite=plan.overwrite)
    sources = [source for source in archive.sources(name) if source.settings]
    if len({source.settings for source in sources}) > 1:
        raise UsageError("these sources have different settings. Choose one with --name.")
    whole, materials, has_frames = Figures.of(0, 0, 0, 0, None), [], False
    origin, without = math.inf, 0
    for window, model in archive.models(name, start, end):
        whole += Figures(0, 0, 0, 0, window["heard"], window["silent"], 0, window["level"], model)
        origin = min(origin, window["start"].timestamp())
        if tags := _tags_of(window["path"]):
            has_frames |= not has_excerpts(tags)
            read = partial(_stored_audio, archive, window)
            materials.append(Material(tags.duration, max(model.count, 1), read))
        else:
            without += bool(model.count)
    if not (materials and sources[0].settings):
        raise UsageError(f"{archive.folder} has no summaries in that time.")
    if without:
        emit(
            NoticeEvent(
                f"{without:,} of the windows have no summary any more. "
                "They count in the statistics, but give no audio."
            )
        )
    is_chosen = method is not None or plan.embedder is not None
    chosen = plan.chosen if is_chosen else find_method("refined" if has_frames else "excerpts")
    if chosen.passages and has_frames:
        raise UsageError(
            "some of these summaries are made of single frames, from which no excerpts can be cut. "
            "Use --method refined."
        )
    summary, segments = summarize_pool(materials, whole, sources[0].settings, plan, chosen)
    summary = with_segments(summary, segments, origin)
    summary = replace(summary, origin=Origin(name or archive.folder.name))
    emit(SummaryEvent(summary.write(out, plan.encoding), out))


def _tags_of(path: str | None) -> Tags | None:
    with suppress(SourceError, OSError), open(path or "", "rb") as file:
        return read_tags(file, file.name)
    return None


def _stored_audio(archive: Archive, window: Row) -> tuple[Audio, Sequence[Segment]]:
    path = window["path"]
    return contents_of(load(path), archive.segments(path), window["start"].timestamp())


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
