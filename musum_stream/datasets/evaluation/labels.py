"""Read the labels to predict from a table, with its groups and folds."""

import os
from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from musum_stream.core.arrays import Indices
from musum_stream.datasets.evaluation.folds import TRAINING_ONLY
from musum_stream.datasets.evaluation.tasks import (
    Classification,
    Regression,
    Task,
    choose_estimators,
)
from musum_stream.datasets.tables.collection import Collection
from musum_stream.datasets.tables.columns import Classes, Numbers, read_group, read_split
from musum_stream.datasets.tables.table import Cell, TableError

ROWS_NAMED = 10
MAX_FOLDS = 20
SAMPLE = 10_000  # tracks


@dataclass(frozen=True)
class LabelColumns:
    kind: type[Task]
    name: str
    values: NDArray[Any]
    known: NDArray[np.bool_]


class Labels:
    """Each array has a value for every track of a collection, in the order of its rows."""

    def __init__(
        self,
        collection: Collection,
        classify: str | None,
        regress: Sequence[str],
        group: str | None,
        split: str | None,
    ) -> None:
        self._collection = collection
        self._table = table = collection.table
        self.notes: list[str] = []  # on missing and doubtful values
        self.rows = np.fromiter((track.row for track in collection), np.int64)
        self._targets = [self._classes(classify)] if classify else []
        self._targets += map(self._numbers, {table.index(name): name for name in regress}.values())
        for target in self._targets:
            self._note(
                ~target.known, f"{target.name} is missing in {{}}, so that task leaves it out."
            )
        self._usable = np.ones(len(self.rows), bool)
        files = self._files()
        self._groups = self._joined(files, group) if group else files
        self._folds = self._given_folds(split, files, group) if split else None

    def check(self, seed: int, estimator: Any = None) -> None:
        """Refuse tasks that cannot be split. If a sample of the tracks can be, so can all."""
        sample = np.zeros(len(self.rows), bool)
        sample[:: 1 + len(sample) // SAMPLE] = True
        try:
            self.tasks(sample, seed, estimator)
        except TableError:
            self.tasks(np.ones_like(sample), seed, estimator)

    def tasks(self, measured: NDArray[np.bool_], seed: int, estimator: Any = None) -> list[Task]:
        """Return the tasks. They refer to tracks by their positions among the measured ones."""
        numbers = np.cumsum(measured) - 1
        estimators = choose_estimators([target.kind for target in self._targets], estimator, seed)
        tasks = []
        for target, model in zip(self._targets, estimators, strict=True):
            used = measured & self._usable & target.known
            folds = None if self._folds is None else self._folds[used]
            data = numbers[used], target.values[used], self._groups[used]
            tasks.append(target.kind(target.name, *data, seed, folds, model))
        return tasks

    def _read(
        self, name: str, read: Callable[[int, Cell], Any], dtype: Any = object
    ) -> NDArray[Any]:
        index = self._table.index(name)
        return np.fromiter(
            (read(track.row, track.cells[index]) for track in self._collection), dtype
        )

    def _classes(self, name: str) -> LabelColumns:
        values = self._read(name, Classes(self._table, name).read)
        codes, classes = _coded(values)
        known = codes >= 0
        alone = known & (np.bincount(codes + 1)[codes + 1] == 1)
        self._note(alone, f"no other track shares the {name} of {{}}. Is it misspelt?")
        if classes and all(str(_as_whole(each)) == each for each in classes):
            values = np.array([*map(int, classes)])[codes]  # so that class_weight={1: 2} works
        return LabelColumns(Classification, name, values, known)

    def _numbers(self, name: str) -> LabelColumns:
        numbers = Numbers(self._table)
        values = self._read(name, lambda row, cell: numbers.read(row, name, cell), float)
        numbers.check()
        return LabelColumns(Regression, name, values, ~np.isnan(values))

    def _files(self) -> Indices:
        """Give each file a number, following links, and refuse a track that is listed twice."""
        files, tracks = array("q"), array("q")
        real_folder = lru_cache(maxsize=4096)(os.path.realpath)  # it is slow, and folders are few
        for track in self._collection:
            path = os.path.realpath(track.source) if os.path.islink(track.source) else track.source
            folder, _, name = path.rpartition(os.sep)
            files.append(hash(identity := (real_folder(folder + os.sep), name)))
            tracks.append(hash((identity, repr(track.start), repr(track.end))))
        firsts = _first_equal(tracks)
        for again in np.flatnonzero(firsts != np.arange(len(firsts)))[:1]:
            raise self._table.error(
                self.rows[again],
                f"it lists the audio of row {self.rows[firsts[again]]} again, which would be "
                "tested on itself. Keep one row for each file, or give each a start and an end.",
            )
        return _first_equal(files)

    def _joined(self, files: Indices, group: str) -> Indices:
        """Number the groups, joining those that share a file."""
        codes, names = _coded(self._read(group, lambda _, cell: read_group(cell)))
        self._usable &= (known := codes >= 0)
        self._note(~known, f"{group} is missing in {{}}, so every task leaves it out.")
        if (files == np.arange(len(files))).all():  # none is shared
            return codes
        size = len(names) + len(files)
        links = coo_array((known[known], (codes[known], len(names) + files[known])), (size, size))
        return connected_components(links, directed=False)[1][codes]

    def _given_folds(self, split: str, files: Indices, group: str | None) -> Indices:
        """Return the fold that each track is tested in, by a column of splits or of folds."""
        codes, names = _coded(self._read(split, lambda _, cell: read_group(cell)))
        roles = [read_split(name) for name in names]
        tested = "test" if "test" in roles else "validation"
        if not any(roles) and 2 <= len(names) <= MAX_FOLDS:
            folds, left_out = codes, codes < 0
        elif all(roles) and {"train", tested} <= set(roles):
            role = np.array([*roles, None])[codes]
            folds = np.where(role == "train", TRAINING_ONLY, 0)
            left_out = (role != "train") & (role != tested)
        else:
            raise TableError(
                f"{split} must say train and test, or name 2 to {MAX_FOLDS} folds. "
                f"It has {', '.join(map(repr, names[:MAX_FOLDS])) or 'no values'}."
            )
        self._usable &= ~left_out
        self._note(
            left_out, f"{split} names no part to train or test on in {{}}, so it is not used."
        )

        def across(units: Indices) -> NDArray[np.bool_]:
            used = np.flatnonzero(self._usable)
            found = np.zeros(len(units), bool)
            found[used] = folds[used] != folds[used][_first_equal(units[used])]
            return found

        for row in self.rows[across(files)][:1]:
            problem = f"an earlier stretch of its file has another {split}."
            raise self._table.error(row, f"{problem} Keep each file on one side of the split.")
        if group:
            self._note(
                across(self._groups),
                f"the {group} of {{}} is on both sides of the split, which inflates the scores.",
            )
        return folds

    def _note(self, where: NDArray[np.bool_], note: str) -> None:
        """Add a note if any rows are marked. Their numbers replace its last {}."""
        if len(rows := self.rows[where]):
            more = f" and {len(rows) - ROWS_NAMED:,} more" if len(rows) > ROWS_NAMED else ""
            named = f"row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:ROWS_NAMED]))}{more}"
            self.notes.append(named.join(note.rsplit("{}", 1)))


def _coded(values: NDArray[np.object_]) -> tuple[Indices, list[str]]:
    """Return each value's index among the distinct values (-1 for None), and those values."""
    names = sorted(set(values) - {None})
    places = {name: place for place, name in enumerate(names)}
    return np.fromiter((places.get(value, -1) for value in values), np.intp), names


def _first_equal(values: Any) -> Indices:
    """Return the index at which each value first occurs."""
    order = np.argsort(values, kind="stable")  # np.unique would take three times the memory
    return order[np.searchsorted(values, values, sorter=order)]


def _as_whole(text: str) -> int | None:
    return int(text) if text.removeprefix("-").isdecimal() and len(text) < 18 else None
