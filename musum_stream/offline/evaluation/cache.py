"""The measures of an evaluation's tracks, each made once."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import astuple
from pathlib import Path
from typing import Any

from musum_stream.errors import SourceError
from musum_stream.offline.evaluation.measuring import Measurer, Measures
from musum_stream.offline.evaluation.setups import FULL, SetUp
from musum_stream.offline.rows import Rows
from musum_stream.offline.tables.collection import Collection, relative
from musum_stream.offline.tables.track import Track
from musum_stream.offline.track_reading import by_track, on_disk, visits
from musum_stream.offline.workers import Failure, Workers
from musum_stream.progress import Progress
from musum_stream.store.result_cache import ResultCache, fingerprint

TRACKS_NOTED = 20


class Cache:
    """The measures of each track under each set-up. Labels and estimators play no part in them."""

    def __init__(
        self,
        ledger: ResultCache,
        collection: Collection,
        made_by: list[Any],
        folder: Path,
        rows: Rows,
    ) -> None:
        self._ledger = ledger
        self._collection = collection
        self._folder = folder
        self._rows = rows
        self._made_by = made_by
        self.failed: set[int] = set()  # by row

    def fill(
        self, setups: Sequence[SetUp], measurer: Measurer, workers: Workers, progress: Progress
    ) -> None:
        """Measure all that is lacking."""
        to_do = len(self._collection)
        if not self._ledger.is_empty():
            to_do = sum(any(self._lacking(track, setups)) for track in self._collection)
        if not to_do:
            return
        progress.begin("Measuring tracks", to_do)
        files: dict[Track, list[int] | None] = {}  # as they were before they were read

        def tasks() -> Iterator[dict[Track, list[SetUp]]]:
            tracks = on_disk(self._collection.distinct(), self._fail, progress)
            for visit in visits(track for track in tracks if any(self._lacking(track, setups))):
                files.update(dict.fromkeys(visit, fingerprint(visit[0].source)))
                yield {track: list(self._lacking(track, setups)) for track in visit}

        with closing(workers.run(measurer, tasks())) as finished:
            for track, lacking, outcome in by_track(finished):
                file = files.pop(track)
                if isinstance(outcome, Failure):
                    self._fail(track, outcome)
                else:
                    for setup, measures in zip(lacking, outcome, strict=True):
                        self._ledger.put(self._key(track, setup), [file, measures])
                progress.advance()
        if len(self.failed) == len(self._collection):
            first, reason = min(self._rows.failures.items())
            raise SourceError(f"no track could be measured.\n{first}: {reason}")

    def all_of(self, setup: SetUp) -> list[Measures]:
        return [self._ledger.get(self._key(track, setup))[1] for track in self._measured()]

    def notes(self) -> list[str]:
        notes = []
        for track, full in zip(self._measured(), self.all_of(FULL), strict=True):
            name = os.path.basename(str(track))
            if full["gaps"]:
                notes.append(f"{name}, of row {track.row}, was read in part: {full['gaps']}.")
            if full["notices"]:
                notes.append(f"{name}, of row {track.row}: {full['notices']}")
        if (more := len(notes) - TRACKS_NOTED) > 0:
            notes[TRACKS_NOTED:] = [f"there are {more:,} more such notes on tracks."]
        return notes

    def _measured(self) -> Iterator[Track]:
        return (track for track in self._collection if track.row not in self.failed)

    def _fail(self, track: Track, failure: Failure) -> None:
        self.failed.add(track.row)
        self._rows.add_failure(str(track), failure.about(track.source))

    def _lacking(self, track: Track, setups: Sequence[SetUp]) -> Iterator[SetUp]:
        file = fingerprint(track.source)
        for setup in setups:
            entry = file and self._ledger.get(self._key(track, setup))
            if not entry or entry[0] != file:
                yield setup

    def _key(self, track: Track, setup: SetUp) -> list[object]:
        return [
            *self._made_by,
            relative(track.source, self._folder),
            track.stretch,
            *astuple(setup),
        ]
