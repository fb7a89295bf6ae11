"""The work on one track of a batch, which is done in a worker process."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from musum_stream.datasets.batch.manifest import EMBEDDER_COLUMNS
from musum_stream.datasets.batch.models import pack_model
from musum_stream.datasets.tables.table import Row
from musum_stream.datasets.tables.track import Track
from musum_stream.datasets.track_reading import for_each, join_reasons
from musum_stream.datasets.workers import Failure
from musum_stream.formats.audio import find_encoding
from musum_stream.formats.files import make_folder
from musum_stream.formats.replacing import check_replaceable
from musum_stream.formats.result_cache import fingerprint
from musum_stream.formats.tags import Origin, Tags
from musum_stream.library.channels import check_storable
from musum_stream.library.finish import origin_of
from musum_stream.library.options import SummaryOptions
from musum_stream.library.single_pass import Reading, analyse
from musum_stream.methods.excerpts.embedding_loss import source_embedding
from musum_stream.sources import Source
from musum_stream.summarizer import Summarizer
from musum_stream.summary import Summary


@dataclass(frozen=True)
class Request:
    """One summary for a worker to make."""

    name: str
    recipe: list[Any]  # what the outcome is made from, for the cache
    is_own: bool  # the file at that name is an earlier summary of the same source
    kept: Row | None = None  # the entry of a current summary that lacks only its source's model


@dataclass(frozen=True)
class Worker:
    options: SummaryOptions
    out: Path
    encoding: str | None
    overwrite: bool

    def __call__(self, requests: dict[Track, Request]) -> list[Row | Failure]:
        origins: dict[str, Origin] = {}  # so that the stretches of a file hash it only once
        return for_each(requests, self.options.channel, partial(self._make, origins))

    def _for_model(self, sr: int) -> list[Summarizer]:
        """Analyse a track that keeps its low rate at the usual one too, so that models compare."""
        options = self.options
        if options.target_sr or options.settings(sr).target_sr == options.usual_sr:
            return []
        return [Summarizer(sr, target_sr=options.usual_sr, frame=options.frame, lean=True)]

    def _make(
        self, origins: dict[str, Origin], track: Track, request: Request, source: Source
    ) -> Row:
        options, file = self.options, self.out / request.name
        if track.stretch:  # the rows of one file share a decode, so only a whole file is skimmed
            options = replace(options, skim=False)
        if request.kept:
            reading = analyse(source, options, self._for_model)
            own, usual = reading.snapshots[0], reading.snapshots[-1]
            embedding = source_embedding(options.embedder, own) if options.embedder else None
            entry = request.kept | {"model": pack_model(usual, embedding, reading.sr)}
            return entry | losses if (losses := _losses_of(reading))["read_error"] else entry
        origin = origins[track.source] = origins.get(track.source) or origin_of(source)
        overwrite = self.overwrite or request.is_own
        check_replaceable(file, sources=[source.file], overwrite=overwrite, only_of=origin)
        encoding = find_encoding(self.encoding, file)
        notices = check_storable(source, encoding) if options.keep_channels else []
        reading = analyse(source, options, self._for_model)
        summary = reading.summary(options, quiet=True)
        make_folder(file.parent)
        written = replace(summary, origin=origin).write(file, self.encoding)
        return {
            **figures_of(written, file),
            **_losses_of(reading),
            "notices": join_reasons(notices + reading.notices),
            "model": pack_model(reading.snapshots[-1], summary.source_embedding, reading.sr),
        }


def figures_of(written: Summary | Tags, file: Path) -> Row:
    """Return the part of a summary's entry in the cache that its file can tell."""
    return {
        "file": fingerprint(file),
        "digest": written.origin.digest,
        "kl": float(written.kl),
        "kl_random": float(written.kl_random),
        "heard": round(written.heard, 3),
        "duration": round(written.duration, 3),
        "skimmed": written.skimmed,
        "length": written.length and round(written.length, 3),
        "gaps": "",
        **{column: getattr(written, column) for column in EMBEDDER_COLUMNS},
    }


def _losses_of(reading: Reading) -> Row:
    return {
        "gaps": join_reasons([gap.reason for gap in reading.gaps]),
        "read_error": any(gap.is_read_error for gap in reading.gaps),
    }
