"""Summarize every track of a collection into a folder, with a manifest of how each went."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from musum_stream.core.settings import DEFAULT_FRAME
from musum_stream.datasets.batch.audiofolder import write_metadata
from musum_stream.datasets.batch.manifest import EMBEDDER_COLUMNS, MANIFEST, Manifest
from musum_stream.datasets.batch.models import (
    discard_models,
    pack_model,
    update_models,
)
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
from musum_stream.datasets.track_reading import for_each, join_reasons, process_tracks
from musum_stream.datasets.workers import Failure, Workers
from musum_stream.errors import OutputError, UsageError
from musum_stream.formats.audio import find_encoding
from musum_stream.formats.files import StrPath, check_distinct, make_folder, remove_drafts
from musum_stream.formats.replacing import check_replaceable
from musum_stream.formats.result_cache import (
    BATCH_CACHE,
    ResultCache,
    fingerprint,
    matches_entry,
    open_cache,
)
from musum_stream.library.finish import origin_of
from musum_stream.library.options import SummaryOptions
from musum_stream.library.single_pass import analyse
from musum_stream.logs import get_logger
from musum_stream.methods.embedder import Embedder
from musum_stream.methods.excerpts.embedding_loss import source_embedding
from musum_stream.methods.table import Method
from musum_stream.options import OPTIONS, Rate, Time
from musum_stream.progress import Progress
from musum_stream.sources import Source
from musum_stream.summarizer import Summarizer
from musum_stream.units import format_size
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
    has the `status` "failed".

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
    with progress, open_collection(table, path, wanted, Path(out), times) as collection:
        if isinstance(table, str | os.PathLike):
            check_distinct(Path(out, MANIFEST), table)
        if folder.exists():
            _check_output(Path(out), collection.folders(), overwrite)
        manifest = Manifest(collection, folder, codec.suffix, options)
        with open_cache(Path(out, BATCH_CACHE)) as cache:
            is_old = _has_old_defaults(cache)
            if is_old:
                log.info("An earlier release made this folder, so its defaults are kept.")
                options = replace(options, target_sr=options.target_sr or options.usual_sr)
            named = codec.name if encoding or is_old else None
            work = _BatchRun(manifest, cache, _Worker(options, folder, named, overwrite))
            work.find_finished(collection)
            try:
                work.run(collection, workers, progress)
            finally:  # after Ctrl-C too, so that the manifest says what is left
                manifest.write()
            notes = [
                update_models(manifest, folder, cache, options),
                write_metadata(manifest, folder, cache),
            ]
        rows = Rows([*collection.notes, *filter(None, notes)], collection.unlisted)
        _collect_notes(manifest, rows)
        if return_rows:
            rows += (dict(zip(manifest.header, row, strict=True)) for row in manifest.rows())
        done = f"{work.written:,} summarized, {work.skipped:,} already done"
        size_change = _size_change(*manifest.sizes(), codec.name)
        rows.print_outcome(progress, f"Wrote {Path(out, MANIFEST)}: {done}.{size_change}")
    return rows


def _has_old_defaults(cache: ResultCache) -> bool:
    """Say whether a folder is from before 0.4.0, when all tracks got one rate and 32-bit floats.

    It keeps those defaults, so that nothing is remade and new summaries match the others.
    """
    if cache.is_empty():
        cache.put(NEW_DEFAULTS, True)
    return not cache.get(NEW_DEFAULTS)


def _check_output(out: Path, sources: Iterator[str], overwrite: bool) -> None:
    real = out.resolve()
    if any(Path(folder).resolve().is_relative_to(real) for folder in sources):
        raise UsageError(
            f"the output folder {out} holds the audio to be summarized. Write to a new folder."
        )
    if (out / MANIFEST).exists() and not (out / BATCH_CACHE).exists() and not overwrite:
        raise OutputError(
            f"{out / MANIFEST} is in the way, and no batch wrote it. Move it, or add --overwrite."
        )


def _collect_notes(manifest: Manifest, rows: Rows) -> None:
    counts: Counter[str] = Counter()
    first_notice = ""
    for track, result in manifest.outcomes():
        counts.update(column for column in ("gaps", "notices") if result.get(column))
        if result.get("notices") and not first_notice:
            first_notice = f"{track}: {result['notices']}"
        if result["status"] == "failed":
            rows.add_failure(str(track), result["error"])
    if counts["gaps"]:
        rows.notes.append(
            f"{counts['gaps']:,} of the tracks could be read only in part. See the gaps column."
        )
    if first_notice:
        others = counts["notices"] - 1
        rows.notes.append(first_notice + f" The notices column has {others:,} more." * bool(others))


def _size_change(before: int, after: int, encoding: str) -> str:
    if not (before and after):
        return ""
    ratio = before / after
    change = f"{ratio:,.1f} times smaller" if ratio >= 1 else f"{1 / ratio:,.1f} times larger"
    smaller = "" if encoding in ("flac16", "opus") else ", or --encoding flac16"
    advice = f" Try a shorter -d{smaller}." if ratio < 2 else ""
    return f"\n{format_size(before)} became {format_size(after)}: {change}.{advice}"


@dataclass(frozen=True)
class _Request:
    """One summary for a worker to make."""

    name: str
    recipe: list[Any]
    is_own: bool  # the file at that name is an earlier summary of the same source
    kept: Row | None = None  # the entry of a current summary that lacks only its source's model


class _BatchRun:
    """One run over an output folder.

    The cache has an entry for each summary that a batch wrote. Its recipe lists the source's path,
    the source's fingerprint, the program's version and the options. A summary is never deleted,
    only replaced, because its source may no longer exist.
    """

    def __init__(self, manifest: Manifest, cache: ResultCache, worker: "_Worker") -> None:
        self._manifest = manifest
        self._cache = cache
        self._worker, self._out = worker, worker.out
        self._options = _cache_key(worker.options, worker.encoding)
        self._remove_drafts = lru_cache(maxsize=4096)(remove_drafts)
        self.written = self.skipped = 0

    def find_finished(self, collection: Collection) -> None:
        """Enter the tracks that need no work in the manifest."""
        if self._cache.has_summaries():
            self.skipped = sum(map(self._skip, collection.distinct()))

    def run(self, collection: Collection, workers: Workers, progress: Progress) -> None:
        self._remove_drafts(self._out)
        if not (to_do := collection.count_distinct() - self.skipped):
            return
        (self._out / MANIFEST).unlink(missing_ok=True)  # after kill -9 it would be out of date
        discard_models(self._out, self._cache)
        progress.begin("Summarizing", to_do)
        pending = filter(self._manifest.is_pending, collection.distinct())
        work, fail = self._worker, self._manifest.fail
        with closing(process_tracks(pending, self._request, work, workers, fail, progress)) as done:
            for track, request, outcome in done:
                entry = {"recipe": request.recipe, **outcome}
                self._cache.put(request.name, entry)
                self._manifest.finish(track, request.name, entry)
                if request.kept:
                    self.skipped += 1
                else:
                    self.written += 1

    def _recipe(self, track: Track) -> list[Any]:
        options = self._options | ({"stretch": track.stretch} if track.stretch else {})
        return [relative(track.source, self._out), fingerprint(track.source), __version__, options]

    def _skip(self, track: Track) -> bool:
        """Count a track as done if it has a current summary and a model."""
        name = self._manifest.names.of(track)
        entry = self._cache.get(name) or {}
        if "model" not in entry or not self._is_current(name, entry, self._recipe(track)):
            return False
        log.info("%s is kept: its source and the options are unchanged.", name)
        self._manifest.finish(track, name, entry)
        return True

    def _is_current(self, name: str, entry: Row, recipe: list[Any]) -> bool:
        """Are the source, the options and the summary unchanged? The version does not matter."""
        return (
            "recipe" in entry
            and all(entry["recipe"][part] == recipe[part] for part in (0, 1, 3))
            and entry["file"] == fingerprint(os.path.join(self._out, name))
        )

    def _request(self, track: Track) -> _Request:
        name, recipe = self._manifest.names.of(track), self._recipe(track)
        self._remove_drafts((self._out / name).parent)
        entry = self._cache.get(name) or {}
        if self._is_current(name, entry, recipe):
            return _Request(name, recipe, is_own=True, kept=entry)
        if entry:
            log.info("%s is made again: it, its source or the options have changed.", name)
        earlier, its_fingerprint, *_ = entry.get("recipe", recipe)
        has_moved = its_fingerprint == recipe[1] and not os.path.exists(self._out / earlier)
        real = os.path.realpath
        is_same = has_moved or real(self._out / earlier) == real(track.source)
        return _Request(name, recipe, is_same and matches_entry(entry, self._out / name))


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


@dataclass(frozen=True)
class _Worker:
    options: SummaryOptions
    out: Path
    encoding: str | None
    overwrite: bool

    def __call__(self, requests: dict[Track, _Request]) -> list[Row | Failure]:
        return for_each(requests, self.options.channel, self._make)

    def _for_model(self, sr: int) -> list[Summarizer]:
        """Analyse a track that keeps its low rate at the usual one too, so that models compare."""
        options = self.options
        if options.target_sr or options.settings(sr).target_sr == options.usual_sr:
            return []
        return [Summarizer(sr, target_sr=options.usual_sr, frame=options.frame, lean=True)]

    def _make(self, track: Track, request: _Request, source: Source) -> Row:
        options, file = self.options, self.out / request.name
        if track.stretch:  # the rows of one file share a decode, so only a whole file is skimmed
            options = replace(options, skim=False)
        if request.kept:
            own, *_ = snapshots = analyse(source, options, self._for_model).snapshots
            embedding = source_embedding(options.embedder, own) if options.embedder else None
            return request.kept | {"model": pack_model(snapshots[-1], embedding)}
        origin, overwrite = origin_of(source), self.overwrite or request.is_own
        check_replaceable(file, sources=[source.file], overwrite=overwrite, only_of=origin)
        reading = analyse(source, options, self._for_model)
        summary = reading.summary(options, quiet=True)
        make_folder(file.parent)
        written = replace(summary, origin=origin).write(file, self.encoding)
        return {
            "file": fingerprint(file),
            "kl": float(written.kl),
            "kl_random": float(written.kl_random),
            "heard": round(written.heard, 3),
            "duration": round(written.duration, 3),
            "skimmed": written.skimmed,
            "length": written.length and round(written.length, 3),
            "gaps": join_reasons([gap.reason for gap in reading.gaps]),
            "notices": join_reasons(reading.notices),
            **{column: getattr(written, column) for column in EMBEDDER_COLUMNS},
            "model": pack_model(reading.snapshots[-1], summary.source_embedding, reading.sr),
        }
