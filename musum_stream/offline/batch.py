"""Summarize every track of a collection into a folder, with a manifest of how each went."""

import os
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from musum_stream import __version__
from musum_stream.errors import GapWarning, OutputError, SourceError
from musum_stream.methods import find_method
from musum_stream.offline.collection import (
    BATCH_LEDGER,
    Folder,
    Listing,
    Track,
    open_collection,
    regular_file,
)
from musum_stream.offline.table import column_key, write_table
from musum_stream.offline.workers import Failure, Progress, Workers
from musum_stream.run import Plan
from musum_stream.run.summarize import summarize
from musum_stream.store.files import check_distinct, make_folder, remove_drafts
from musum_stream.store.ledger import Ledger, fingerprint, open_ledger

MANIFEST = "manifest.csv"
FIGURES = ["kl", "kl_random", "heard", "duration", "gaps"]
COLUMNS = ["path", "output", "status", *FIGURES, "error"]
# The parts of a plan that a summary depends on.
OPTIONS = ["duration", "method", "seed", "target_sr", "frame", "channel"]


@dataclass
class Tally:
    written: int = 0
    skipped: int = 0  # done by an earlier run
    with_gaps: int = 0  # done, but some of the source was damaged or unread
    failures: dict[Path, str] = field(default_factory=dict)
    ignored: Counter[str] = field(default_factory=Counter)  # not audio, by suffix


def run_batch(
    source: Path, output: Path, plan: Plan, workers: Workers, progress: Progress
) -> Tally:
    """Summarize the tracks of a folder or table that `output` does not hold yet."""
    collection = open_collection(source, output)
    check_distinct(output / MANIFEST, source)
    if not any(collection):
        raise SourceError(f"{source} holds no audio files. List unusual ones in a CSV table.")
    if (output / MANIFEST).exists() and not (output / BATCH_LEDGER).exists():
        raise OutputError(f"{output / MANIFEST} is in the way, and no batch wrote it. Move it.")
    with open_ledger(output / BATCH_LEDGER) as ledger:
        batch = _Batch(collection, output.resolve(), plan, ledger)
        try:
            batch.run(workers, progress)
        finally:  # after Ctrl-C too, so that the manifest says what is left
            write_table(output / MANIFEST, _header(collection.header), batch.manifest())
    return batch.tally


class _Batch:
    """The ledger has an entry for each summary that is ours: what it is made from, and how.

    A summary stays until a new one replaces it, since its source may be gone for good.
    """

    def __init__(
        self, collection: Folder | Listing, output: Path, plan: Plan, ledger: Ledger
    ) -> None:
        self._collection = collection
        self._output = output
        self._options = {option: getattr(plan, option) for option in OPTIONS}
        self._options["method"] = find_method(plan.method).name
        self._ledger = ledger
        self._running: dict[str, list[object]] = {}
        self.tally = Tally(ignored=collection.ignored)

    def run(self, workers: Workers, progress: Progress) -> None:
        tally = self.tally
        to_do = self._survey()
        if not to_do:
            return
        (self._output / MANIFEST).unlink(missing_ok=True)  # after kill -9 it would be out of date
        progress("Summarizing", 0, to_do)
        work = partial(_summarize, self._options, self._output)
        for track, outcome in workers.run(work, self._claim_tracks()):
            recipe = self._running.pop(track.name)
            if isinstance(outcome, Failure):
                tally.failures[track.source] = outcome.about(track.source)
            else:
                file = fingerprint(self._output / track.name)
                self._ledger.put(track.name, {"recipe": recipe, "file": file, **outcome})
                tally.written += 1
            progress("Summarizing", tally.written + len(tally.failures), to_do)

    def manifest(self) -> Iterator[list[object]]:
        for track in self._collection:
            row = {"path": os.path.relpath(track.source, self._output), "status": "pending"}
            if entry := self._finished(track):
                row |= {"status": "ok", "output": track.name, **entry}
                self.tally.with_gaps += bool(entry["gaps"])
            elif track.source in self.tally.failures:
                row |= {"status": "failed", "error": self.tally.failures[track.source]}
            yield [*map(row.get, COLUMNS), *track.cells]

    def _survey(self) -> int:
        """Count the tracks that are left to do, and clear up after a run that was killed."""
        to_do = 0
        remove_drafts(self._output / MANIFEST)
        for track in self._collection:
            if self._finished(track):
                self.tally.skipped += 1
                continue
            to_do += 1
            if "started" in (self._ledger.get(track.name) or {}):
                remove_drafts(self._output / track.name)
        return to_do

    def _recipe(self, track: Track) -> list[object]:
        # A relative path stays the same when the collection and its summaries move together.
        source = os.path.relpath(track.source, self._output)
        return [source, fingerprint(track.source), __version__, self._options]

    def _finished(self, track: Track) -> dict[str, Any] | None:
        entry = self._ledger.get(track.name)
        current = entry and entry.get("recipe") == self._recipe(track)
        return (
            entry if current and entry["file"] == fingerprint(self._output / track.name) else None
        )

    def _claim_tracks(self) -> Iterator[Track]:
        """Yield the tracks that are left to do, each with its place claimed."""
        for track in self._collection:
            listed_twice = track.name in self._running or track.source in self.tally.failures
            if listed_twice or self._finished(track):
                continue
            entry = self._ledger.get(track.name) or {}
            if why := self._why_not_ours(track, entry):
                reason = f"{track.name} is in the way, and {why}. Move or delete it."
                self.tally.failures[track.source] = reason
                continue
            self._ledger.put(track.name, entry | {"started": True})
            self._running[track.name] = self._recipe(track)
            yield Track(track.source, track.name)

    def _why_not_ours(self, track: Track, entry: dict[str, Any]) -> str | None:
        """Say why the file in this track's place may not be replaced, if there is one."""
        if not os.path.lexists(self._output / track.name):
            return None
        if not entry:
            return "no batch wrote it"
        earlier = self._output / entry["recipe"][0] if "recipe" in entry else track.source
        if earlier.exists() and earlier.resolve() != track.source.resolve():
            return f"it is the summary of {earlier.resolve()}"
        return None


def _summarize(options: dict[str, Any], output: Path, track: Track) -> dict[str, object]:
    file = output / track.name
    make_folder(file.parent)
    with warnings.catch_warnings(action="ignore", category=GapWarning):  # the manifest has them
        summary = summarize(regular_file(track.source), **options)
    summary.write(file)
    return {
        "kl": summary.kl,
        "kl_random": summary.kl_random,
        "heard": round(summary.heard, 3),
        "duration": round(summary.duration, 3),
        "gaps": "; ".join(dict.fromkeys(gap.reason for gap in summary.gaps)),
    }


def _header(carried: Sequence[str]) -> list[str]:
    """Add the input's columns to ours, renaming any that would be mistaken for another."""
    header = [*COLUMNS]
    for title in carried:
        while title and column_key(title) in map(column_key, header):
            title = f"input_{title}"
        header.append(title)
    return header
