"""The tracks that a folder, a table or a DataFrame lists."""

import heapq
import marshal
import os
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import lru_cache
from itertools import chain, groupby
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from musum_stream.datasets.tables.columns import read_group, read_split
from musum_stream.datasets.tables.paths import DEFAULT_TEMPLATE, ColumnTemplate, Locator
from musum_stream.datasets.tables.spreadsheet import read_table
from musum_stream.datasets.tables.table import Cell, Table, TableError, from_dataframe
from musum_stream.datasets.tables.times import TimeColumns, Times
from musum_stream.datasets.tables.track import Track
from musum_stream.errors import OutputError, SourceError, UsageError
from musum_stream.formats.files import StrPath
from musum_stream.formats.result_cache import BATCH_CACHE
from musum_stream.sources.decoding.suffixes import AUDIO_SUFFIXES
from musum_stream.sources.files.folder import walk

TableLike: TypeAlias = StrPath | Any  # or a pandas DataFrame
Where: TypeAlias = Mapping[str, object]  # by column: the value that is wanted, or a list of them

FOLDER_SPLIT, FOLDER_LABEL = "split", "label"  # the columns that subfolders make
DISTINCT = "SELECT min(row), source, start, end FROM tracks GROUP BY 2, 3, 4 ORDER BY 2, 3, 4"
SAMPLE = 40  # rows that are checked against their files before any work
SHARED_SAMPLE = 1000  # rows
PACKED_SUFFIXES = ".parquet", ".arrow", ".tar", ".tar.gz", ".tgz"  # these hold the audio itself
TRANSFORM_ADVICE = (
    "For audio inside Parquet or tar files, load them with their own library, and apply "
    "musum_stream.Transform to each clip."
)


class KnownFiles(Protocol):
    """The files that an earlier run has summarized. They may have gone since."""

    def __contains__(self, source: object) -> bool: ...

    def was_folder(self, root: Path) -> bool:
        """Say whether missing files were in this folder, or in one of its name elsewhere."""

    def note_missing(self, root: Path, present: Iterable[str]) -> None:
        """Work out which files a folder has lost, given those that it has."""

    def missing(self) -> Iterator[str]:
        """Yield the files that `note_missing` found, in `listing_order`."""


class Collection:
    """Tracks, kept in a temporary database so that a million take no more memory than ten."""

    def __init__(
        self,
        table: Table,
        path_column: int | None,
        tracks: Iterable[Track],
        database: sqlite3.Connection,
    ) -> None:
        self.table = table
        self.path_column = path_column  # with none, a template makes the paths
        self.database = database
        self.notes: list[str] = []
        self.unlisted: dict[Path, str] = {}  # the error of each folder that could not be listed
        database.execute("CREATE TABLE tracks (row INTEGER PRIMARY KEY, source, start, end, cells)")
        database.executemany(
            "INSERT INTO tracks VALUES (?, ?, ?, ?, ?)",
            (
                (row, to_blob(source), start, end, marshal.dumps([*cells]))
                for row, source, start, end, cells in tracks
            ),
        )
        database.execute("CREATE INDEX by_file ON tracks (source, start, end)")

    def __len__(self) -> int:
        return self.database.execute("SELECT count(*) FROM tracks").fetchone()[0]

    def __iter__(self) -> Iterator[Track]:
        return self._select()

    def sample(self) -> list[Track]:
        """Return a few rows from all over the table. The same table gives the same rows."""
        scattered = "SELECT row FROM tracks ORDER BY row * 40503 % 65537"
        return list(self._select(f"WHERE row IN ({scattered} LIMIT {SAMPLE})"))

    def sharing_a_file(self) -> list[Track]:
        """Return some of the rows whose file is listed more than once, sorted by file."""
        repeated = "SELECT source FROM tracks GROUP BY source HAVING count(*) > 1"
        return list(self._select(f"WHERE source IN ({repeated}) ORDER BY 2 LIMIT {SHARED_SAMPLE}"))

    def _select(self, clause: str = "") -> Iterator[Track]:
        for row, source, start, end, cells in self.database.execute(
            f"SELECT * FROM tracks {clause}"
        ):
            yield Track(row, from_blob(source), start, end, marshal.loads(cells))

    def distinct(self) -> Iterator[Track]:
        """Yield each track once, by file and in time order, without its cells."""
        for row, source, start, end in self.database.execute(DISTINCT):
            yield Track(row, from_blob(source), start, end)

    def count_distinct(self) -> int:
        return self.database.execute(f"SELECT count(*) FROM ({DISTINCT})").fetchone()[0]

    def files(self) -> Iterator[str]:
        query = "SELECT DISTINCT source FROM tracks ORDER BY 1"
        return (from_blob(source) for (source,) in self.database.execute(query))

    def folders(self) -> Iterator[str]:
        """Yield the folders that hold the files, some more than once."""
        names = (file.rpartition(os.sep)[0] for file in self.files())
        return (os.path.normpath(folder + os.sep) for folder, _ in groupby(names))


def relative(path: str, start: str | Path) -> str:
    """A relative path stays the same when a collection and its outputs move together.

    It has forward slashes on Windows too, since it may be read on another system.
    """
    folder, name = os.path.split(path)
    return os.path.normpath(os.path.join(_relative_folder(folder, start), name)).replace(
        os.sep, "/"
    )


@lru_cache(maxsize=4096)
def _relative_folder(folder: str, start: str | Path) -> str:
    try:
        return os.path.relpath(folder, start)
    except ValueError:  # it is on another drive
        return folder


def listing_order(path: str) -> str:
    """A key that sorts paths as a folder is listed: its files, and then each subfolder."""
    folder, name = os.path.split(path)
    return f"{folder.replace(os.sep, chr(1))}\0{name}"


def to_blob(text: str) -> bytes:
    """SQLite's own text cannot hold a file name that is not UTF-8."""
    return text.encode(errors="surrogatepass")


def from_blob(blob: bytes) -> str:
    return blob.decode(errors="surrogatepass")


@contextmanager
def open_collection(
    source: TableLike,
    path: str | None = None,
    where: Where | None = None,
    out: Path | None = None,
    times: Times | None = None,
    known: KnownFiles | None = None,
) -> Iterator[Collection]:
    """List a source's tracks. In a folder, `out` and the output of any batch are skipped.

    A folder's `known` files are listed even if they have gone, or the whole folder has.
    """
    notes: list[str] = []
    unlisted: dict[Path, str] = {}
    template = ColumnTemplate(DEFAULT_TEMPLATE if path is None else path)
    if isinstance(source, str | os.PathLike) and _is_folder(Path(source), known):
        if path is not None:
            raise UsageError(f"--path is for a table, and {source} is a folder.")
        table = _folder_table(Path(source), out, known, notes, unlisted)
        time_columns = TimeColumns(table, times)
        tracks: Iterator[Track] = (
            Track(row, str(cells[0]), cells=cells) for row, cells in _chosen(table, where)
        )
    else:
        table = _open_table(source, template)
        time_columns = TimeColumns(table, times)
        tracks = _listed_tracks(table, template, where, time_columns, known)
    try:
        with closing(sqlite3.connect("")) as database:
            path_column = table.find("path") if path is None else None
            collection = Collection(table, path_column, tracks, database)
            collection.notes, collection.unlisted = notes, unlisted
            if not len(collection):
                wanted = " that --where asks for" if where else ""
                raise TableError(f"{table.name} has no rows{wanted} under its header.")
            if times is None:
                sample, shared = collection.sample(), collection.sharing_a_file()
                collection.notes += time_columns.check_default(sample, shared)
            yield collection
    except sqlite3.Error as error:
        raise OutputError(f"cannot keep the list of tracks in a temporary file: {error}.") from None


def _is_folder(path: Path, known: KnownFiles | None) -> bool:
    if os.path.exists(path) or not known:
        return os.path.isdir(path)
    return known.was_folder(path.resolve())


def _open_table(source: TableLike, template: ColumnTemplate) -> Table:
    if hasattr(source, "itertuples"):
        return from_dataframe(source)
    if not isinstance(source, str | os.PathLike):
        raise UsageError(f"give a folder, a table or a DataFrame, not a {type(source).__name__}.")
    if Path(source).suffix.lower() in AUDIO_SUFFIXES:
        raise UsageError(f"{source} is not a folder or a table. For one file, use summarize.")
    if os.fspath(source).lower().endswith(PACKED_SUFFIXES):
        raise TableError(f"{source} is not a CSV or TSV table of audio files. {TRANSFORM_ADVICE}")
    return read_table(Path(source), template.columns)


def _listed_tracks(
    table: Table,
    template: ColumnTemplate,
    where: Where | None,
    times: TimeColumns,
    known: KnownFiles | None,
) -> Iterator[Track]:
    locator = Locator(table, template, known or ())
    for row, cells in _chosen(table, where):
        yield Track(row, locator.locate(row, cells), *times.read(row, cells), cells)
    times.numbers.check()


def wanted_values(values: object) -> list[str]:
    return [*map(str, values if isinstance(values, list | tuple | set) else [values])]


def _chosen(table: Table, where: Where | None) -> Iterator[tuple[int, list[Cell]]]:
    wanted = {
        table.index(column): set(map(read_group, wanted_values(values)))
        for column, values in (where or {}).items()
    }
    for row, cells in table.rows():
        if not wanted or all(read_group(cells[i]) in values for i, values in wanted.items()):
            yield row, cells


def _folder_table(
    folder: Path,
    out: Path | None,
    known: KnownFiles | None,
    notes: list[str],
    unlisted: dict[Path, str],
) -> Table:
    """Label each file with the subfolder that it is in, below any for train and test."""
    root, output = folder.resolve(), out and out.resolve()
    ignored: Counter[str] = Counter()

    def is_output(inner: Path) -> bool:
        return os.path.exists(inner / BATCH_CACHE) or inner.resolve() == output

    def present(ignored: Counter[str] | None = None) -> Iterator[str]:
        for each in walk(root, ignored, is_output, unlisted) if os.path.exists(root) else ():
            yield from (os.path.join(each.folder, file) for file in each.files)

    @lru_cache(maxsize=1)
    def top_folders(inner: str) -> tuple[str, ...]:
        return Path(inner).relative_to(root).parts[:2]

    if known:
        known.note_missing(root, present())
    missing = known.missing if known else list[str]
    tops = {top_folders(os.path.dirname(file)) for file in chain(present(ignored), missing())}
    if unlisted and not tops:
        raise SourceError(next(iter(unlisted.values())))
    if not tops:
        is_packed = not ignored.keys().isdisjoint(PACKED_SUFFIXES)
        advice = TRANSFORM_ADVICE if is_packed else "List files with unusual suffixes in a table."
        raise SourceError(f"{folder} holds no audio files. {advice}")
    is_new = output and root in output.parents and not (output / BATCH_CACHE).exists()
    if output and is_new and output.is_dir() and any(each.files for each in walk(output)):
        raise UsageError(f"{out} holds some of the audio to be summarized. Write to a new folder.")
    if ignored:
        kinds = [f"{n:,} {kind or 'with no suffix'}" for kind, n in ignored.most_common(8)]
        notes.append(
            f"ignored as not audio: {', '.join(kinds)}{', ...' if len(ignored) > 8 else '.'}"
        )

    splits = {read_split(top[0]) if top else None for top in tops}
    levels = [FOLDER_SPLIT] if None not in splits and len(splits) > 1 else []
    if any(len(top) > len(levels) for top in tops):
        levels.append(FOLDER_LABEL)

    def rows() -> Iterator[tuple[int, list[Cell]]]:
        for number, file in enumerate(heapq.merge(present(), missing(), key=listing_order), 1):
            labels = [*top_folders(os.path.dirname(file)), "", ""][: len(levels)]
            yield number, [file, *labels]

    return Table(str(folder), root, ["path", *levels], rows)
