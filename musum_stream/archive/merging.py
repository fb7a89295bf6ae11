"""One summary of a period of an archive, made from the stored summaries of its windows."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from musum_stream.archive.pooling import (
    PoolInput,
    audio_and_segments,
    has_excerpts,
    summarize_pool,
    with_segments,
)
from musum_stream.archive.reader import Archive, Moment, Row
from musum_stream.archive.windows import WindowStats
from musum_stream.core.arrays import Audio
from musum_stream.core.locations import Segment
from musum_stream.errors import OutputError, SourceError, UsageError
from musum_stream.events import Emit, NoticeEvent, SummaryEvent
from musum_stream.formats.files import check_writable
from musum_stream.formats.replacing import check_replaceable
from musum_stream.formats.tags import Tags, load, read_tags
from musum_stream.methods.table import find_method
from musum_stream.run.plan import Plan
from musum_stream.summary import Origin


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
    whole, inputs, has_frames = WindowStats.of(0, 0, 0, 0, None), [], False
    origin, without = math.inf, 0
    for window, model in archive.models(name, start, end):
        whole += WindowStats(
            0, 0, 0, 0, window["heard"], window["silent"], 0, window["level"], model
        )
        origin = min(origin, window["start"].timestamp())
        if tags := _tags_of(window["path"]):
            has_frames |= not has_excerpts(tags)
            read = partial(_stored_audio, archive, window)
            inputs.append(PoolInput(tags.duration, max(model.count, 1), read))
        else:
            without += bool(model.count)
    if not (inputs and sources[0].settings):
        raise UsageError(f"{archive.folder} has no summaries in that time.")
    if without:
        emit(
            NoticeEvent(
                f"{without:,} of the windows have no summary any more. "
                "They count in the statistics, but give no audio."
            )
        )
    is_chosen = (method, plan.embedder, plan.clip) != (None, None, None)
    chosen = plan.chosen if is_chosen else find_method("refined" if has_frames else "excerpts")
    if chosen.passages and has_frames:
        raise UsageError(
            "some of these summaries are made of single frames, from which no excerpts can be cut. "
            "Use --method refined."
        )
    summary, segments = summarize_pool(inputs, whole, sources[0].settings, plan, chosen)
    summary = with_segments(summary, segments, origin)
    summary = replace(summary, origin=Origin(name or archive.folder.name))
    emit(SummaryEvent(summary.write(out, plan.encoding), out))


def _tags_of(path: str | None) -> Tags | None:
    with suppress(SourceError, OSError), open(path or "", "rb") as file:
        return read_tags(file, file.name)
    return None


def _stored_audio(archive: Archive, window: Row) -> tuple[Audio, Sequence[Segment]]:
    path = window["path"]
    return audio_and_segments(load(path), archive.segments(path), window["start"].timestamp())
