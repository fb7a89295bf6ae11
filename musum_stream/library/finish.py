"""The last step: from a source's snapshot to a summary that says where its audio came from."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath

from musum_stream.compose import make_summary
from musum_stream.core.intervals import key_of
from musum_stream.core.locations import Placement, locations_of, segments_of
from musum_stream.core.snapshot import Snapshot
from musum_stream.library.channels import with_channels
from musum_stream.library.options import SummaryOptions
from musum_stream.library.skimming import without_edges
from musum_stream.logs import get_logger
from musum_stream.sources import Part, Source
from musum_stream.sources.files.digest import digest_of
from musum_stream.summary import Origin, Summary

log = get_logger(__name__)


def summary_of(
    snapshot: Snapshot,
    source: Source,
    options: SummaryOptions,
    offset: float = 0.0,
    placements: Sequence[Placement] = (),
    quiet: bool = False,
) -> Summary:
    """Make the summary that the options ask for.

    Args:
        offset: The seconds into the source at which the snapshot's audio began.
        placements: Which file each part of that audio is from.
        quiet: Show no progress bar for an embedder.
    """
    summary = make_summary(
        without_edges(snapshot, source),
        options.duration,
        options.method,
        options.seed,
        embedder=options.embedder,
        clip=options.clip,
        quiet=quiet,
        length=source.skimmed_length,
    )
    length = "the length asked for" if options.duration else "a quarter of the sound, 3 to 30 s"
    log.info(
        f"{summary.method} chose {summary.duration:.1f} s ({length}). The reservoir held "
        f"{len(snapshot.frames):,} of {snapshot.model.count:,} frames with sound, and "
        f"{snapshot.silent:.1f} s were silent."
    )
    if options.keep_channels and source.reopen:
        summary = with_channels(summary, source.reopen())
    return replace(
        summary.delayed(offset),
        locations=locations_of(segments_of(summary.spans, placements)),
        source=source.file if isinstance(source.file, str) else None,
    )


def origin_of(source: Source) -> Origin:
    """Return what a summary's tags are to say of its source."""
    name = PurePath(source.name).name.strip("…") or source.stem
    if not source.parts:
        return Origin(name)
    first, *others = source.parts
    digest = digest_of(first.path)
    if others:  # a whole card would take too long to read twice
        last = digest_of(others[-1].path, others[-1].track)
        digest = key_of(digest, last, [_size(part) for part in others])
    return Origin(name, digest)


def _size(part: Part) -> int | None:
    try:
        return os.path.getsize(part.path)
    except OSError:
        return None
