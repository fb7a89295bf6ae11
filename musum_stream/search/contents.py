"""Read the rows and vectors of a batch's folder or of an archive."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from musum_stream.archive.reader import Archive, Moment, unix_time
from musum_stream.core.arrays import Floats, Indices
from musum_stream.core.settings import Settings
from musum_stream.core.similarity import ROWS_AT_ONCE, VECTOR_LENGTH, model_vectors, usable_lengths
from musum_stream.datasets.batch.manifest import MANIFEST, read_manifest
from musum_stream.datasets.batch.models import MODELS, VERSION
from musum_stream.datasets.tables.table import Row
from musum_stream.errors import StateError, UsageError

RUN_AGAIN = "Run the same musum batch command again. It keeps the summaries that it has made."


@dataclass(frozen=True)
class Contents:
    vectors: Floats
    lengths: Indices  # how many leading entries of each vector are usable
    row: Callable[[int], Row]  # made on demand, because a query needs only a few
    find: Callable[[str, Moment], list[int]]  # the rows with this name, at this time
    settings: Settings | None  # None if each source was analysed at its own rate
    embedder: str = ""  # its name, if the vectors are embeddings
    embedder_id: str = ""


def read_batch(folder: Path) -> Contents:
    file = folder / MODELS
    if not (file.exists() and (folder / MANIFEST).exists()):
        raise StateError(f"{folder} has no models to search yet. {RUN_AGAIN}")
    try:
        with open(file, "rb") as binary, np.lib.npyio.NpzFile(binary) as npz:
            if npz["version"] > VERSION:
                raise StateError(f"{file} was written by a newer musum-stream. Upgrade this one.")
            names = [*map(str.strip, npz["output"].tolist())]
            embedder = [str(npz[key]) for key in ("embedder", "embedder_id") if key in npz]
            vectors = npz["embedding" if embedder else "vector"]
            rates = np.unique(npz["target_sr"])
            settings = Settings(int(rates[0]), float(npz["frame"])) if len(rates) == 1 else None
            lengths = np.full(len(vectors), vectors.shape[-1])
            if settings and not embedder:
                lengths = usable_lengths(npz["mean"], npz.get("source_sr", 0), settings.target_sr)
        width = vectors.shape[-1] if embedder else VECTOR_LENGTH
        is_whole = vectors.shape == (len(names), width) and len(lengths) == len(names)
        if not (is_whole and np.isfinite(vectors.sum())):
            raise ValueError("its vectors are damaged")
    except StateError:
        raise
    except Exception as error:  # zipfile and numpy raise many kinds for a damaged file
        raise StateError(f"cannot read {file}: {error}. {RUN_AGAIN}") from None
    outputs, row = read_manifest(folder)
    if outputs != names:
        raise StateError(f"{folder / MANIFEST} has changed since {MODELS} was written. {RUN_AGAIN}")
    if not (settings or embedder):
        raise StateError(
            f"the tracks of {folder} were analysed at different sample rates, so they cannot be "
            "compared. Run batch with one --target-sr for all, in place of native."
        )

    def find(name: str, at: Moment) -> list[int]:
        if at is not None:
            raise UsageError(f"--at is for an archive, and {folder} is a batch's folder.")
        if name not in outputs:  # the command lists each summary with its folder
            with suppress(ValueError):  # it is on another drive
                name = Path(os.path.relpath(name or ".", folder)).as_posix()
        return [number for number, output in enumerate(outputs) if output == name]

    return Contents(vectors, lengths, row, find, settings, *embedder)


def read_archive(folder: Path, names: Sequence[str]) -> Contents:
    archive, rows, means = Archive(folder), list[Row](), list[Floats]()
    chosen = [archive.sources(name)[0] for name in dict.fromkeys(names)] or archive.sources()
    sources = {source.name: source for source in chosen if source.settings}
    settings = {source.settings for source in sources.values()}
    if len(settings) > 1:
        listed = ", ".join(f"{name} ({source.settings})" for name, source in sources.items())
        raise UsageError(
            f"these sources were analysed with different settings: {listed}. Choose sources "
            "that can be compared with --among (in Python, names=)."
        )

    def each_vector() -> Iterator[Floats]:
        windows = (pair for name in sources for pair in archive.models(name) if pair[1].count)
        while some := list(islice(windows, ROWS_AT_ONCE)):
            rows.extend(row for row, _ in some)
            means.append(np.array([model.mean for _, model in some]))
            yield from model_vectors([model for _, model in some])

    def find(name: str, at: Moment) -> list[int]:
        if at is None:
            raise UsageError("say which window with --at, such as --at 2026-05-03T04:00.")
        time = unix_time(at, archive.sources(name)[0].zone, math.nan)
        return [
            number
            for number, row in enumerate(rows)
            if row["name"] == name and row["start"].timestamp() <= time < row["end"].timestamp()
        ]

    try:
        vectors: NDArray[Any] = np.fromiter(each_vector(), np.dtype((np.float32, VECTOR_LENGTH)))
    except np.linalg.LinAlgError:
        raise StateError(f"{folder} is damaged: it holds an impossible model.") from None
    if not rows:
        raise StateError(f"{folder} has no windows with sound to search.")
    [shared] = filter(None, settings)
    lengths = usable_lengths(np.vstack(means), 0, shared.target_sr)
    return Contents(vectors, lengths, rows.__getitem__, find, shared)
