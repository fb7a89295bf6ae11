"""`musum info`."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from datetime import UTC
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from musum_stream.cli.console import printable, report_error
from musum_stream.cli.options import command
from musum_stream.errors import MusumError, SourceError, UsageError
from musum_stream.times import from_unix
from musum_stream.units import format_time

if TYPE_CHECKING:
    from musum_stream.formats.state import Header
    from musum_stream.formats.tags import Tags

SPANS_SHOWN = 12


@command
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=Path)
@click.option(
    "--labels",
    type=click.Choice(["raven", "audacity"], case_sensitive=False),
    help="Write where a summary's pieces lie in its source, as a selection table for Raven or a "
    "label track for Audacity.",
)
def info(files: tuple[Path, ...], labels: str | None, as_json: bool) -> None:
    """Describe a summary or a saved state, and check that it is undamaged.

    \b
    Examples:
      musum info song.summary.wav
      musum info small/*.flac --json
      musum info night.summary.wav --labels raven > night.selections.txt
    """
    if labels:
        if as_json or len(files) > 1:
            raise UsageError("--labels takes one summary, and cannot be used with --json.")
        _write_labels(files[0], labels)
        return
    failed = False
    for path in files:
        try:
            facts = _read(path)
        except MusumError as error:
            report_error(str(error))
            failed = True
        else:
            click.echo(facts.to_json(path) if as_json else facts.to_text(path))
    sys.exit(int(failed))


@dataclass(frozen=True)
class _Facts:
    kind: str
    values: dict[str, Any]  # for programs
    words: dict[str, str | None]  # for people

    def to_json(self, path: Path) -> str:
        from musum_stream.events import Event

        values = {"kind": self.kind, "path": str(path)} | self.values

        class InfoEvent(Event):
            event = "info"

            def to_dict(self) -> dict[str, Any]:
                return super().to_dict() | values

        return InfoEvent().to_json(str(path))

    def to_text(self, path: Path) -> str:
        rows = (f"  {label:<9} {words}" for label, words in self.words.items() if words)
        lines = [f"{path}: a {self.kind}", *rows]
        return "\n".join(printable(line.replace("\n", "?")) for line in lines)


def _write_labels(path: Path, kind: str) -> None:
    from musum_stream.cli.labels import labels_of
    from musum_stream.formats.labels import audacity_labels, raven_table

    write = raven_table if kind == "raven" else audacity_labels
    click.echo(write(labels_of(path)).encode(), nl=False)


def _read(path: Path) -> _Facts:
    from musum_stream.archive.database import INDEX
    from musum_stream.formats import state
    from musum_stream.formats.tags import NotSummaryError, load

    if os.path.isfile(path / INDEX):
        raise SourceError(f"{path} is an archive. To see what it holds, run: musum report {path}")
    try:
        return _with_window(_of_summary(load(path)), path)
    except NotSummaryError:
        if not (path.is_file() and (path.suffix.lower() == state.SUFFIX or _begins_as_state(path))):
            raise
    state.read(path)  # the header alone would not show damage
    return _of_state(state.read_header(path))


def _begins_as_state(path: Path) -> bool:
    from musum_stream.formats.state import MAGIC

    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def _of_summary(tags: Tags) -> _Facts:
    from musum_stream.cli.wording import describe_kl, has_kl, network_loss, skimmed_from

    chosen = f"{tags.method}, by {tags.embedder}" if tags.embedder else tags.method
    spans = [f"{start:.2f}–{end:.2f}" for start, end in tags.spans[:SPANS_SHOWN]]
    more = f", and {len(tags.spans) - SPANS_SHOWN} more" * (len(tags.spans) > SPANS_SHOWN)
    words = {
        "Source": tags.origin.name,
        "Digest": tags.origin.digest,
        "Heard": f"{format_time(tags.heard)}{skimmed_from(tags)}, "
        f"with {format_time(tags.silent)} of silence",
        "Audio": f"{format_time(tags.duration)} at {tags.sr} Hz, as {tags.encoding}",
        "Channels": str(tags.channels or ""),
        "Gain": None if tags.gain == 1 else f"{tags.gain:.3g}, so that it is not clipped",
        "Method": f"{chosen}, seed {tags.seed}, frames of {tags.settings.frame:g} s",
        "KL": "an estimated " * tags.skimmed + describe_kl(tags) if has_kl(tags.method) else None,
        "Network": network_loss(tags),
        "Spans": f"{', '.join(spans)} s{more}" if spans else None,
        "Stand out": _describe_highlights(tags),
        "Made by": f"musum {tags.version}",
    }
    return _Facts("summary", tags.as_dict() | {"sr": tags.sr, "duration": tags.duration}, words)


def _describe_highlights(tags: Tags) -> str:
    shown = [f"{each.start:.2f} s ({each.score:.1f} dB)" for each in tags.highlights[:SPANS_SHOWN]]
    more = len(tags.highlights) - SPANS_SHOWN
    return ", ".join(shown) + f", and {more} more" * (more > 0)


def _with_window(facts: _Facts, path: Path) -> _Facts:
    """Add the clock times and the files of a summary that lies in an archive."""
    from musum_stream.archive.reader import window_of_summary

    if not (found := window_of_summary(path)):
        return facts
    archive, window = found
    start, end = window["start"], window["end"]
    locations, lines = [], {}
    for number, segment in enumerate(archive.segments(window["path"]), 1):
        time = None if segment.time is None else from_unix(segment.time, start.tzinfo or UTC)
        file, first, last = segment.location
        place = {"file": file, "start": file and first, "end": file and last}
        locations.append(place | {"time": time and time.isoformat(timespec="milliseconds")})
        if number <= SPANS_SHOWN:
            where = [
                f"{time:%Y-%m-%d %H:%M:%S}" if time else "",
                file and f"{file}, {first:.2f}–{last:.2f} s",
            ]
            lines[f"Span {number}"] = "  ".join(filter(None, where))
    values = {"window": [start.isoformat(), end.isoformat()], "locations": locations}
    words = {"Window": f"{start:%Y-%m-%d %H:%M:%S} to {end:%Y-%m-%d %H:%M:%S %Z}"} | lines
    return _Facts(facts.kind, facts.values | values, facts.words | words)


def _of_state(header: Header) -> _Facts:
    from musum_stream.run.catalog.base import count_recordings

    holds = "frames" if header.passages is None else "passages"
    held = header.frames * header.settings.frame_seconds
    sources = count_recordings(header.contents)
    values = {
        "version": header.version,
        "sr": header.sr,
        "target_sr": header.settings.target_sr,
        "frame": header.settings.frame,
        "max_duration": header.max_duration,
        "heard": header.heard,
        "silent": header.silent,
        "missed": header.missed,
        "holds": holds,
        "held": held,
        "sources": sources,
    }
    words = {
        "Heard": f"{format_time(header.heard)}, with {format_time(header.silent)} of silence",
        "Missed": format_time(header.missed) if header.missed else None,
        "Sources": f"{sources:,} on record" if sources else None,
        "Holds": f"{format_time(held)} of sound as {holds}, "
        f"for summaries of up to {format_time(header.max_duration)}",
        "Frames": str(header.settings),
        "Format": f"version {header.version}",
    }
    return _Facts("state", values, words)
