"""`Index`: one row and one vector for each track or window, and a search by similarity."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from musum_stream.archive.database import INDEX
from musum_stream.archive.reader import Moment
from musum_stream.core.arrays import Floats
from musum_stream.core.settings import DEFAULT_FRAME, check_whole
from musum_stream.core.similarity import MAX_RESULTS, model_vectors, nearest, usable_lengths
from musum_stream.datasets.batch.manifest import MANIFEST
from musum_stream.datasets.batch.models import MODELS
from musum_stream.datasets.tables.table import Row
from musum_stream.errors import StateError, UsageError
from musum_stream.formats.files import StrPath
from musum_stream.formats.result_cache import BATCH_CACHE
from musum_stream.library.options import SummaryOptions
from musum_stream.library.single_pass import analyse, warn_of
from musum_stream.methods.embedder import Embedder, load_embedder
from musum_stream.methods.excerpts.embedding_loss import source_embedding
from musum_stream.options import Time
from musum_stream.search.contents import read_archive, read_batch
from musum_stream.sources.in_memory import as_source


class Index:
    """The tracks of a batch's folder, or the windows of an archive, as they are when it is opened.

    Failed tracks and windows with no sound are left out.

    Args:
        folder: The output folder of `batch`, or an archive.
        names: In an archive, the sources to include. By default all are.

    Attributes:
        vectors: A float32 array with one row for each of `rows`. It holds the mean embedding if
            the batch had an embedder, and otherwise 350 numbers that describe the Gaussian model.
    """

    def __init__(self, folder: StrPath, names: str | Sequence[str] = ()) -> None:
        self.folder = Path(folder)
        if (self.folder / INDEX).exists():
            self._contents = read_archive(self.folder, [names] if isinstance(names, str) else names)
        elif not any((self.folder / name).exists() for name in (BATCH_CACHE, MANIFEST, MODELS)):
            raise StateError(
                f"{folder} is not an archive, nor a folder that batch has written. To search a "
                "folder of audio, run musum batch on it, and give that command's output folder."
            )
        elif names:
            raise UsageError(f"only an archive has sources to choose, and {folder} is a batch's.")
        else:
            self._contents = read_batch(self.folder)
        self.vectors = self._contents.vectors

    def __len__(self) -> int:
        return len(self.vectors)

    def __repr__(self) -> str:
        return f"<Index of {self.folder}: {len(self):,} rows>"

    @cached_property
    def rows(self) -> list[Row]:
        """The manifest's rows or the archive's windows, as dicts that `pandas.DataFrame` takes."""
        return [*map(self._contents.row, range(len(self)))]

    def find(self, name: str, at: Moment = None) -> Row:
        """Return the row whose `output` is `name`, or the window of source `name` at a time."""
        return self._contents.row(self._numbers(name, at)[0])

    def similar(
        self,
        query: Any,
        n: int = 10,
        *,
        sr: int | None = None,
        embedder: Embedder | str | None = None,
        channel: int | None = None,
        start: Time = 0.0,
        stop_after: Time | None = None,
    ) -> list[Row]:
        """Return the `n` rows that sound most like a query, nearest first, each with `distance`.

        Args:
            query: One of `rows`, which is then left out, or any audio that `summarize` takes.
            n: At most 1,000.
            embedder: The one that the batch used, if any. A row as the query needs none.

        `sr`, `channel`, `start` and `stop_after` are as for `summarize`. So are the warnings:
        a query that could be read only in part gives a `GapWarning`.
        """
        check_whole("the number of results", n, 1, MAX_RESULTS)
        own = []
        if hasattr(query, "keys") and {"output", "start"} & {*query.keys()}:
            if channel or start or stop_after:
                raise UsageError("--channel, --start and --stop-after need audio as the query.")
            is_track = "output" in query
            own = self._numbers(*[query["output"]] if is_track else [query["name"], query["start"]])
            vector = self.vectors[own[0], : self._contents.lengths[own[0]]]
        else:
            settings = self._contents.settings
            options = SummaryOptions(
                embedder=self._same_embedder(embedder),
                target_sr=settings.target_sr if settings else "native",
                frame=settings.frame if settings else DEFAULT_FRAME,
                channel=channel,
                start=start,
                stop_after=stop_after,
            )
            vector = _vector_of(as_source(query, sr), options)
        numbers, distances = nearest(self.vectors, vector, own, self._contents.lengths)
        return [
            self._contents.row(number) | {"distance": distance}
            for number, distance in zip(numbers[:n].tolist(), distances.tolist(), strict=False)
        ]

    def _numbers(self, name: str, at: Moment = None) -> list[int]:
        if not (numbers := self._contents.find(name, at)):
            if at is None:
                raise UsageError(
                    f"{self.folder} has no summary named {name!r}. Give its whole name, as in the "
                    f"manifest's output column, such as {self._contents.row(0)['output']!r}."
                )
            raise UsageError(f"the index of {self.folder} has no sound of {name} at {at}.")
        return numbers

    def _same_embedder(self, given: Embedder | str | None) -> Embedder | None:
        name = self._contents.embedder
        if given is None and not name:
            return None
        if not name:
            raise UsageError(f"{self.folder} was made with no embedder. Leave out --embedder.")
        if given is None:
            raise UsageError(f"{self.folder} holds embeddings by {name}. Give it as --embedder.")
        embedder = load_embedder(given)
        if embedder.identity != self._contents.embedder_id:
            raise UsageError(
                f"this embedder, {embedder.name}, is not the {name} that {self.folder} was made "
                "with: its name or its output differs. Give that one, or run batch with this one."
            )
        return embedder


def _vector_of(audio: Any, options: SummaryOptions) -> Floats:
    """Return the vector of some audio. At a low sample rate, it ends with the audio's top band."""
    reading = analyse(options.open(audio), options)
    warn_of(reading.source.name, reading.notices, reading.gaps, stacklevel=3)
    [snapshot] = reading.snapshots
    if options.embedder:
        return source_embedding(options.embedder, snapshot)
    [length] = usable_lengths(snapshot.model.mean[None], reading.sr, snapshot.settings.target_sr)
    return model_vectors([snapshot.model])[0, :length]
