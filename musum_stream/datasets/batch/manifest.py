"""manifest.csv, which records each track's outcome."""

import json
import marshal
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from musum_stream.datasets.batch.naming import SummaryNames, in_utf8
from musum_stream.datasets.tables.collection import Collection, from_blob, relative, to_blob
from musum_stream.datasets.tables.spreadsheet import read_table
from musum_stream.datasets.tables.table import Cell, Row, column_key, write_table
from musum_stream.datasets.tables.track import Track
from musum_stream.datasets.track_reading import join_reasons
from musum_stream.library.options import SummaryOptions

MANIFEST = "manifest.csv"
LONGEST_GAPS = 2000  # characters
COLUMNS = [
    *["path", "output", "status"],
    *["kl", "kl_random", "heard", "duration"],
    *["gaps", "error", "notices"],
]
EMBEDDER_COLUMNS = ["embedding_loss", "embedding_loss_crops"]
SKIM_COLUMNS = ["skimmed", "length"]
VERSION_COLUMN = "musum_version"
OWN_COLUMNS = [*COLUMNS, VERSION_COLUMN, *EMBEDDER_COLUMNS, *SKIM_COLUMNS]
TEXT_COLUMNS = {"path", "output", "status", "gaps", "notices"}  # in a row that has no error
# An outcome that has one of these remarks gets its notice.
REMARKS = {
    "missing": "the source is missing",
    "other_options": "the summary was made with other options",
    "model_of_summary": "the model is that of the summary",
    "not_utf8": "the source's name is not UTF-8, so its path is not exact",
}


class Manifest:
    """Each track's outcome, kept in the collection's database."""

    def __init__(
        self, collection: Collection, out: Path, suffix: str, options: SummaryOptions
    ) -> None:
        self._database = collection.database
        self._out = out
        table = collection.table
        self._copied = [i for i in range(len(table.header)) if i != collection.path_column]
        self.copied = [table.header[i] for i in self._copied]
        self._columns = [
            *COLUMNS,
            VERSION_COLUMN,
            *EMBEDDER_COLUMNS * bool(options.embedder),
            *SKIM_COLUMNS * options.skim,
        ]
        self.header = [*self._columns, *made_distinct(self.copied, self._columns)]
        self.names = SummaryNames(collection, suffix)
        self._database.execute(
            "CREATE TABLE summaries (source, start, end, outcome, source_size, size, missing, "
            "PRIMARY KEY (source, start, end)) WITHOUT ROWID"
        )

    def is_pending(self, track: Track) -> bool:
        query = "SELECT 1 FROM summaries WHERE (source, start, end) = (?, ?, ?)"
        return not self._database.execute(query, _key(track)).fetchone()

    def finish(self, track: Track, name: str, entry: Row, remarks: Row | None = None) -> None:
        """Record a finished summary, given its entry in the cache and any of the REMARKS."""
        path, (source_size, _), version, _ = entry["recipe"]
        outcome = {column: entry[column] for column in self._columns if column in entry}
        outcome |= {"status": "ok", "path": path, "output": name, VERSION_COLUMN: version}
        outcome |= remarks or {"read_error": entry.get("read_error")}
        if len(entry["gaps"]) > LONGEST_GAPS:  # version 0.1.0 recorded every one
            outcome["gaps"] = join_reasons(entry["gaps"].split("; "))
        self._record(track, outcome, source_size, entry["file"][0])

    def fail(self, track: Track, reason: str) -> None:
        self._record(track, {"status": "failed", "error": reason})

    def _record(self, track: Track, outcome: Row, source_size: int = 0, size: int = 0) -> None:
        values = *_key(track), marshal.dumps(outcome), source_size, size, "missing" in outcome
        self._database.execute("REPLACE INTO summaries VALUES (?, ?, ?, ?, ?, ?, ?)", values)

    def count_missing(self) -> int:
        """Return how many missing files have their summaries listed."""
        query = "SELECT count(DISTINCT source) FROM summaries WHERE missing"
        return self._database.execute(query).fetchone()[0]

    def sizes(self) -> tuple[int, int]:
        """Return the total bytes of the summarized sources, and of their summaries."""
        files = "SELECT max(source_size) AS a, total(size) AS b FROM summaries GROUP BY source"
        before, after = self._database.execute(
            f"SELECT total(a), total(b) FROM ({files})"
        ).fetchone()
        return int(before), int(after)

    def outcomes(self) -> Iterator[tuple[Track, Row]]:
        """Yield each row's track, with the table's other cells, and its outcome."""
        query = (
            "SELECT tracks.*, outcome FROM tracks LEFT JOIN summaries "
            "USING (source, start, end) ORDER BY row"
        )
        for row, source, start, end, cells, outcome in self._database.execute(query):
            values = marshal.loads(cells)
            track = Track(row, from_blob(source), start, end, [values[i] for i in self._copied])
            result = marshal.loads(outcome) if outcome else {"status": "pending"}
            path = result["path"] = result.get("path") or relative(track.source, self._out)
            result["not_utf8"] = not path.isascii() and path != in_utf8(path)
            yield track, result

    def summaries(self) -> Iterator[tuple[str, Sequence[Cell]]]:
        """Yield the summary's name and the table's other cells, for each row that has a summary."""
        return ((row["output"], track.cells) for track, row in self.outcomes() if "output" in row)

    def models(self) -> Iterator[tuple[str, object]]:
        """Yield the name of each row's summary, and the key of its model in the cache."""
        for _, row in self.outcomes():
            if name := row.get("output"):
                yield name, row.get("model_of_summary", name)

    def rows(self) -> Iterator[list[Cell]]:
        for track, result in self.outcomes():
            if notices := [text for remark, text in REMARKS.items() if result.get(remark)]:
                result["notices"] = "; ".join(filter(None, [*notices, result.get("notices")]))
            yield [*map(result.get, self._columns), *track.cells]

    def write(self) -> None:
        write_table(self._out / MANIFEST, self.header, self.rows())


def read_manifest(folder: Path) -> tuple[list[str], Callable[[int], Row]]:
    """Return the names of a folder's summaries, and a function that gives each one's row."""
    table = read_table(folder / MANIFEST, ["path", "output"])
    output = table.index("output")
    names, records = [], []
    for _, cells in table.rows():
        if cells[output]:
            names.append(str(cells[output]))
            records.append(marshal.dumps(cells))  # a third of the memory that the list takes
    titles = made_distinct(table.header, ["distance"])  # a search adds that column
    own = [each for each in (COLUMNS, EMBEDDER_COLUMNS, SKIM_COLUMNS) if {*each} <= {*titles}]
    typed = [name for columns in own for name in columns if name not in TEXT_COLUMNS]

    def row(position: int) -> Row:
        values: Row = dict(zip(titles, marshal.loads(records[position]), strict=True))
        for name in typed:
            with suppress(ValueError):
                values[name] = json.loads(values[name].lower() or "null")  # a number, or True
        return values

    return names, row


def _key(track: Track) -> tuple[bytes, float, float]:
    return to_blob(track.source), track.start, track.end


def made_distinct(titles: Sequence[str], reserved: Sequence[str]) -> list[str]:
    """Add the prefix input_ to titles that would clash with a reserved or an earlier one."""
    taken = set(map(column_key, reserved))
    renamed = []
    for title in titles:
        while column_key(title) in taken:
            title = f"input_{title}"
        taken.add(column_key(title))
        renamed.append(title)
    return renamed
