"""Summarize every track of a collection into a folder, with a manifest of how each went."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from musum_stream.core.settings import DEFAULT_FRAME
from musum_stream.datasets.batch.audiofolder import write_metadata
from musum_stream.datasets.batch.checks import check_apart, check_labels_kept, check_unrecorded
from musum_stream.datasets.batch.earlier import EarlierSummaries
from musum_stream.datasets.batch.manifest import MANIFEST, Manifest
from musum_stream.datasets.batch.models import (
    discard_models,
    update_models,
)
from musum_stream.datasets.batch.notes import add_notes, size_change
from musum_stream.datasets.batch.worker import Request, Worker
from musum_stream.datasets.rows import Rows
from musum_stream.datasets.tables.collection import (
    Collection,
    TableLike,
    Where,
    open_collection,
    relative,
)
from musum_stream.datasets.tables.table import Row
from musum_stream.datasets.tables.times import Times
from musum_stream.datasets.tables.track import Track
from musum_stream.datasets.track_reading import process_tracks
from musum_stream.datasets.workers import Workers
from musum_stream.formats.audio import find_encoding
from musum_stream.formats.files import StrPath, check_distinct, remove_drafts
from musum_stream.formats.result_cache import (
    BATCH_CACHE,
    ResultCache,
    fingerprint,
    matches_entry,
    open_cache,
)
from musum_stream.library.options import SummaryOptions
from musum_stream.logs import get_logger
from musum_stream.methods.embedder import Embedder
from musum_stream.methods.table import Method
from musum_stream.options import OPTIONS, Rate, Time
from musum_stream.progress import Progress
from musum_stream.version import __version__

log = get_logger(__name__)

NEW_DEFAULTS = ["keeps low rates, writes 16 bits"]  # a key in the cache; no summary's is a list


def batch(
    table: TableLike,
    out: StrPath,
    duration: Time | None = None,
    *,
    method: str | Method | None = None,
    embedder: Embedder | str | None = None,
    clip: Time | None = None,
    encoding: str | None = None,
    path: str | None = None,
    where: Where | str | Sequence[str] | None = None,
    times: Times | None = None,
    seed: int = 0,
    frame: Time = DEFAULT_FRAME,
    target_sr: Rate | None = None,
    keep_channels: bool = False,
    skim: bool = False,
    channel: int | None = None,
    overwrite: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool | Progress = True,
    return_rows: bool = True,
) -> Rows:
    """Summarize the tracks that `out` does not hold yet, and return the rows of its manifest.

    The keywords are the options of `musum batch`. A track that fails raises no error. Its row
    has the `status` "failed". A summary whose source is missing keeps its row, with a notice.

    Args:
        table: A folder, a CSV or TSV file, or a DataFrame (with paths from the current folder).
        path: Makes each path from columns, as "genres/{label}/{filename}" does.
        where: Keeps the rows that have these values, as {"genre": ["rock", "pop"]} does.
        times: The columns of each row's start and end, as ("onset", "offset"), or "none".
        return_rows: With False, the rows are only written to the manifest, which saves memory.
    """
    codec = find_encoding(encoding)
    options = SummaryOptions.among(locals())
    if isinstance(options.target_sr, int):
        codec.check_rate(options.target_sr)
    progress = Progress.of(progress)
    workers = Workers(jobs, scheduler, progress.say, options.embedder is not None)
    folder, wanted = Path(out).resolve(), OPTIONS["where"].read(where) or None
    if isinstance(table, str | os.PathLike):
        check_distinct(Path(out, MANIFEST), table)
    with progress, ExitStack() as stack:
        # A new cache is made only after the checks, so that a refused run writes nothing.
        has_cache = Path(out, BATCH_CACHE).exists()
        cache = stack.enter_context(open_cache(Path(out, BATCH_CACHE) if has_cache else None))
        earlier = EarlierSummaries(folder, cache, stack.enter_context(closing(sqlite3.connect(""))))
        collection = stack.enter_context(
            open_collection(table, path, wanted, Path(out), times, earlier)
        )
        if folder.exists():
            check_apart(Path(out), collection.folders())
        manifest = Manifest(collection, folder, codec.suffix, options)
        if earlier.folder_lacks_files and not overwrite:
            check_labels_kept(Path(out), manifest)
        if not has_cache:
            if Path(out, MANIFEST).exists():
                check_unrecorded(Path(out), collection, manifest, overwrite)
            cache = stack.enter_context(open_cache(Path(out, BATCH_CACHE)))

        is_old = _has_old_defaults(cache)
        if is_old:
            log.info("An earlier release made this folder, so its defaults are kept.")
            options = replace(options, target_sr=options.target_sr or options.usual_sr)
        named = codec.name if encoding or is_old else None
        work = _BatchRun(manifest, cache, earlier, Worker(options, folder, named, overwrite))
        work.find_finished(collection)
        try:
            work.summarize(collection, workers, progress)
            work.model_summaries(workers, progress)
        finally:  # after Ctrl-C too, so that the manifest says what is left
            manifest.write()
        notes = [
            update_models(manifest, folder, cache, options),
            write_metadata(manifest, folder, cache, overwrite),
        ]
        rows = Rows([*collection.notes, *filter(None, notes)], collection.unlisted)
        add_notes(manifest, collection, rows)
        if return_rows:
            rows += (dict(zip(manifest.header, row, strict=True)) for row in manifest.rows())
        done = f"{work.written:,} summarized, {work.skipped:,} already done"
        sizes = size_change(*manifest.sizes(), codec.name)
        rows.print_outcome(progress, f"Wrote {Path(out, MANIFEST)}: {done}.{sizes}")
    return rows


def _has_old_defaults(cache: ResultCache) -> bool:
    """Say whether a folder is from before 0.4.0, when all tracks got one rate and 32-bit floats.

    It keeps those defaults, so that nothing is remade and new summaries match the others.
    """
    if cache.is_empty():
        cache.put(NEW_DEFAULTS, True)
    return not cache.get(NEW_DEFAULTS)


class _BatchRun:
    """One run over an output folder.

    The cache has an entry for each summary that a batch wrote. Its recipe lists the source's path,
    the source's fingerprint, the program's version and the options. A summary is never deleted,
    only replaced, because its source may no longer exist.
    """

    def __init__(
        self, manifest: Manifest, cache: ResultCache, earlier: EarlierSummaries, worker: Worker
    ) -> None:
        self._manifest = manifest
        self._cache = cache
        self._earlier = earlier
        # These concern only summaries whose sources are missing.
        self._other_names: set[str] = set()  # those that this run would have named otherwise
        self._lacking_models: dict[Track, tuple[Track, Request]] = {}  # by the summary's own file
        self._worker, self._out = worker, worker.out
        self._options = _cache_key(worker.options, worker.encoding)
        self._remove_drafts = lru_cache(maxsize=4096)(remove_drafts)
        self.written = self.skipped = 0

    def find_finished(self, collection: Collection) -> None:
        """Enter the tracks that need no work in the manifest."""
        if self._cache.has_summaries():
            self.skipped = sum(map(self._skip, collection.distinct()))

    def summarize(self, collection: Collection, workers: Workers, progress: Progress) -> None:
        self._remove_drafts(self._out)
        if not (to_do := collection.count_distinct() - self.skipped):
            return
        (self._out / MANIFEST).unlink(missing_ok=True)  # after kill -9 it would be out of date
        discard_models(self._out, self._cache)
        progress.begin("Summarizing", to_do)
        pending, work, fail = self._pending(collection), self._worker, self._fail
        with closing(process_tracks(pending, self._request, work, workers, fail, progress)) as done:
            for track, request, outcome in done:
                entry = {"recipe": request.recipe, **outcome}
                self._cache.put(request.name, entry)
                self._manifest.finish(track, request.name, entry)
                if request.kept:
                    self.skipped += 1
                else:
                    self.written += 1

    def model_summaries(self, workers: Workers, progress: Progress) -> None:
        """Analyse the summaries whose missing sources left no model that fits the others."""
        if not (lacking := self._lacking_models):
            return
        progress.begin("Analysing summaries", len(lacking))
        whole = replace(self._worker.options, channel=None, skim=False)
        work = replace(self._worker, options=whole)

        def fail(summary: Track, reason: str) -> None:
            self._manifest.fail(lacking[summary][0], f"it is missing. Its summary: {reason}")

        done = process_tracks(lacking, lambda each: lacking[each][1], work, workers, fail, progress)
        with closing(done):
            for _, request, outcome in done:
                self._cache.put(request.recipe, {"model": outcome["model"]})

    def _pending(self, collection: Collection) -> Iterator[Track]:
        for track in filter(self._manifest.is_pending, collection.distinct()):
            if self._other_names and (name := self._manifest.names.of(track)) in self._other_names:
                self._fail(track, f"{name} is in the way, and is the summary of a missing file.")
            else:
                yield track

    def _fail(self, track: Track, reason: str) -> None:
        if not os.path.exists(track.source) and self._keep(track):  # it went during this run
            self.skipped += 1
        else:
            self._manifest.fail(track, reason)

    def _options_of(self, track: Track) -> Row:
        return self._options | ({"stretch": track.stretch} if track.stretch else {})

    def _recipe(self, track: Track) -> list[Any]:
        source = track.source
        return [
            relative(source, self._out),
            fingerprint(source),
            __version__,
            self._options_of(track),
        ]

    def _skip(self, track: Track) -> bool:
        """Count a track as done if it has a current summary and a model, or has lost its source."""
        name, recipe = self._manifest.names.of(track), self._recipe(track)
        if not recipe[1]:
            return self._keep(track)
        entry = self._cache.get(name)
        if not entry or entry["recipe"][3] != recipe[3]:
            return False
        if (entry["recipe"][:2], entry["file"]) != (recipe[:2], fingerprint(self._out / name)):
            entry = self._earlier.follow_copy(name, entry, track.source)
        if "model" not in entry or not self._is_current(name, entry, recipe):
            return False
        log.info("%s is kept: its source and the options are unchanged.", name)
        self._manifest.finish(track, name, entry)
        return True

    def _keep(self, track: Track) -> bool:
        """List the summary of a missing source, if there is one, however it was made."""
        usual_name, options = self._manifest.names.of(track), self._options_of(track)
        if not (found := self._earlier.find(track, usual_name, options)):
            return False
        name, entry = found
        log.info("%s is kept, since its source is missing.", name)
        if name != usual_name:
            self._other_names.add(name)
        remarks: Row = {"missing": True, "other_options": entry["recipe"][3] != options}
        if not self._has_fitting_model(entry):
            # It is cached apart, so that the source's own model stays for a run that it fits.
            key = ["model of summary", name, entry["file"], *self._analysis]
            remarks["model_of_summary"] = key
            if not self._cache.get(key):
                summary = Track(track.row, os.path.join(self._out, name))
                self._lacking_models[summary] = track, Request(name, key, is_own=True, kept=entry)
        self._manifest.finish(track, name, entry, remarks)
        return True

    @cached_property
    def _analysis(self) -> tuple[Rate, float, str | None]:
        """The options that models must share to be compared."""
        options = self._worker.options
        embedder = options.embedder.identity if options.embedder else None
        return options.target_sr or options.usual_sr, options.frame, embedder

    def _has_fitting_model(self, entry: Row) -> bool:
        (rate, frame, embedder), made_with = self._analysis, entry["recipe"][3]
        return (
            "model" in entry
            and rate in (entry["model"]["target_sr"], made_with.get("target_sr"))
            and frame == made_with["frame"]
            and embedder in (None, made_with.get("embedder"))
        )

    def _is_current(self, name: str, entry: Row, recipe: list[Any]) -> bool:
        """Are the source, the options and the summary unchanged? The version does not matter."""
        return (
            "recipe" in entry
            and os.path.normpath(entry["recipe"][0]) == os.path.normpath(recipe[0])
            and all(entry["recipe"][part] == recipe[part] for part in (1, 3))
            and entry["file"] == fingerprint(os.path.join(self._out, name))
            # Before 0.4.0, only the words of a gap showed that it was a read error.
            and not entry.get("read_error", "could not be read ([Errno" in entry["gaps"])
        )

    def _request(self, track: Track) -> Request:
        name, recipe = self._manifest.names.of(track), self._recipe(track)
        self._remove_drafts((self._out / name).parent)
        entry = self._cache.get(name) or {}
        if self._is_current(name, entry, recipe):
            return Request(name, recipe, is_own=True, kept=entry)
        if entry:
            log.info("%s is made again: something has changed, or a read had failed.", name)
        earlier, its_fingerprint, *_ = entry.get("recipe", recipe)
        has_moved = its_fingerprint == recipe[1] and not os.path.exists(self._out / earlier)
        real = os.path.realpath
        is_same = has_moved or real(self._out / earlier) == real(track.source)
        return Request(name, recipe, is_same and matches_entry(entry, self._out / name))


def _cache_key(options: SummaryOptions, encoding: str | None) -> dict[str, object]:
    """Return the options that a summary depends on.

    Those at their defaults are left out, so that adding an option to the table does not outdate
    existing summaries. Only the options that 0.1.0 recorded are always present.
    """
    key = {name: getattr(options, name) for name in ("duration", "seed", "frame", "channel")}
    key |= options.changed_options() | {"method": options.chosen.name}
    if encoding != "wav":
        key["encoding"] = encoding
    if options.embedder:
        key["embedder"] = options.embedder.identity
    return key
