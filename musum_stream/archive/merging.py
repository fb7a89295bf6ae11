"""One summary of a period of an archive, made from the stored audio of its windows."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from musum_stream.archive.distinct import DISTINCT_SOUNDS, distinct_sounds
from musum_stream.archive.highlight_audio import HighlightAudio, join_highlights, stored_highlights
from musum_stream.archive.pooling import (
    PoolInput,
    audio_and_segments,
    has_excerpts,
    summarize_pool,
    with_segments,
)
from musum_stream.archive.reader import Archive, ArchivedSource, Moment, Row, time_span
from musum_stream.archive.schema import AUDIO_TABLES
from musum_stream.archive.windows import WindowStats
from musum_stream.core.arrays import Audio
from musum_stream.core.highlights import LEAD, SHORTEST_PIECE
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
    """Write one summary of some windows to `plan.out`, from their summaries or highlights."""
    out = os.fspath(plan.out or "")
    check_writable(out)
    if any(archive.folder.resolve() / kind in Path(out).resolve().parents for kind in AUDIO_TABLES):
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
    if without and not plan.chosen.keeps_rare:
        emit(
            NoticeEvent(
                f"{without:,} of the windows have no summary any more. "
                "They count in the statistics, but give no audio."
            )
        )
    is_chosen = (method, plan.embedder, plan.clip) != (None, None, None)
    chosen = plan.chosen if is_chosen else find_method("refined" if has_frames else "excerpts")
    settings = sources[0].settings
    if chosen.keeps_rare:
        sounds = _distinct_audio(archive, sources, start, end, plan, emit)
        # Its tags compare every summary with as much audio chosen at random.
        plan = replace(plan, duration=sum(each.row.length for each in sounds))
        at_random, _ = summarize_pool(inputs, whole, settings, plan, find_method("random"))
        summary, _ = join_highlights(sounds, at_random, origin)
        assert summary is not None
    elif chosen.passages and has_frames:
        raise UsageError(
            "some of these summaries are made of single frames, from which no excerpts can be cut. "
            "Use --method refined."
        )
    else:
        summary = with_segments(*summarize_pool(inputs, whole, settings, plan, chosen), origin)
    summary = replace(summary, origin=Origin(name or archive.folder.name))
    emit(SummaryEvent(summary.write(out, plan.encoding), out))


def _distinct_audio(
    archive: Archive,
    sources: Sequence[ArchivedSource],
    start: Moment,
    end: Moment,
    plan: Plan,
    emit: Emit,
) -> list[HighlightAudio]:
    """Return the sounds that the report shows. With a duration, return the best that fill it."""
    if plan.clip:
        raise UsageError("an archive's highlights are already cut to length. Drop --clip.")
    rows = [
        row
        for source in sources
        for row in archive.window_highlights(source, *time_span(start, end, source.zone))
    ]
    count = max(math.ceil((plan.duration or 0) / SHORTEST_PIECE), DISTINCT_SOUNDS)
    best = [sound.highlight for sound in distinct_sounds(archive, rows, count)]
    sounds, room, deleted = list[HighlightAudio](), plan.duration or math.inf, 0
    for row, y in stored_highlights(archive.folder, best):
        if sounds and room <= LEAD:  # another piece would end before its sound begins
            break
        if y is None:
            deleted += 1
            continue
        length = min(row.length, room)
        y = y[: max(round(len(y) * length / row.length), 1)]
        sounds.append(HighlightAudio(row._replace(length=length), y))
        room -= length
    if not sounds:
        raise UsageError(
            f"{archive.folder} has no audio of highlights in that time. A source keeps them only "
            "if it is archived with --highlights."
        )
    if deleted:
        emit(NoticeEvent(f"left out {deleted:,} of the sounds, whose audio has been deleted."))
    if LEAD < room < math.inf:
        emit(NoticeEvent("too few distinct sounds were heard to fill --duration."))
    return sounds


def _tags_of(path: str | None) -> Tags | None:
    with suppress(SourceError, OSError), open(path or "", "rb") as file:
        return read_tags(file, file.name)
    return None


def _stored_audio(archive: Archive, window: Row) -> tuple[Audio, Sequence[Segment]]:
    path = window["path"]
    return audio_and_segments(load(path), archive.segments(path), window["start"].timestamp())
