"""Keep an evaluation's measurements, so that each is made only once."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any

from musum_stream.datasets.evaluation.measuring import Measurements, Measurer
from musum_stream.datasets.evaluation.setups import FULL, SetUp
from musum_stream.datasets.rows import Rows
from musum_stream.datasets.tables.collection import Collection, relative
from musum_stream.datasets.tables.track import Track
from musum_stream.datasets.track_reading import process_tracks
from musum_stream.datasets.workers import Workers
from musum_stream.errors import SourceError
from musum_stream.formats.result_cache import ResultCache, fingerprint
from musum_stream.progress import Progress

TRACKS_NOTED = 20


@dataclass
class MeasurementCache:
    """The measurements of each track under each set-up. They do not depend on labels or models."""

    cache: ResultCache
    collection: Collection
    made_by: list[Any]  # what all the measurements depend on
    folder: Path  # keys hold paths relative to this, so that the data set can be moved with it
    rows: Rows  # receives the failures
    failed: set[int] = field(default_factory=set)  # row numbers

    def fill(
        self, setups: Sequence[SetUp], measurer: Measurer, workers: Workers, progress: Progress
    ) -> None:
        """Make the measurements that are not in the cache yet."""
        to_do = len(self.collection)
        if not self.cache.is_empty():
            to_do = sum(any(self._missing(track, setups)) for track in self.collection)
        if not to_do:
            return
        progress.begin("Measuring tracks", to_do)
        files: dict[Track, list[int] | None] = {}  # their fingerprints before they were read

        def request_for(track: Track) -> list[SetUp]:
            files[track] = fingerprint(track.source)
            return list(self._missing(track, setups))

        tracks = (each for each in self.collection.distinct() if any(self._missing(each, setups)))
        results = process_tracks(tracks, request_for, measurer, workers, self._fail, progress)
        with closing(results):
            for track, missing, outcome in results:
                file = files.pop(track)
                for setup, measures in zip(missing, outcome, strict=True):
                    self.cache.put(self._key(track, setup), [file, measures])
        if len(self.failed) == len(self.collection):
            first, reason = min(self.rows.failures.items())
            raise SourceError(f"no track could be measured.\n{first}: {reason}")

    def all_of(self, setup: SetUp) -> list[Measurements]:
        return [self.cache.get(self._key(track, setup))[1] for track in self._measured()]

    def notes(self) -> list[str]:
        notes = []
        for track, full in zip(self._measured(), self.all_of(FULL), strict=True):
            name = os.path.basename(str(track))
            if full["gaps"]:
                notes.append(
                    f"{name}, of row {track.row}, could be read only in part: {full['gaps']}."
                )
            if full["notices"]:
                notes.append(f"{name}, of row {track.row}: {full['notices']}")
        if (more := len(notes) - TRACKS_NOTED) > 0:
            notes[TRACKS_NOTED:] = [f"there are {more:,} more such notes on tracks."]
        return notes

    def _measured(self) -> Iterator[Track]:
        return (track for track in self.collection if track.row not in self.failed)

    def _fail(self, track: Track, reason: str) -> None:
        self.failed.add(track.row)
        self.rows.add_failure(str(track), reason)

    def _missing(self, track: Track, setups: Sequence[SetUp]) -> Iterator[SetUp]:
        file = fingerprint(track.source)
        for setup in setups:
            entry = file and self.cache.get(self._key(track, setup))
            if not entry or entry[0] != file:
                yield setup

    def _key(self, track: Track, setup: SetUp) -> list[object]:
        return [*self.made_by, relative(track.source, self.folder), track.stretch, *astuple(setup)]
