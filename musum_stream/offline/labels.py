"""What a label file says of its tracks, and the proxy tasks that follow from it."""

import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from musum_stream.offline.columns import read_classes, read_groups, read_numbers, read_paths
from musum_stream.offline.table import column_key, read_table
from musum_stream.offline.tasks import Classification, Regression, Task

ROWS_NAMED = 10


@dataclass(frozen=True)
class Labels:
    """Each mapping is by row number, and leaves out the rows that have no value."""

    file: Path
    paths: dict[int, Path]
    targets: list[tuple[type[Task], str, Mapping[int, Any]]]
    groups: Mapping[int, object]
    notes: list[str]  # on missing and doubtful values

    def tasks(self, rows: Sequence[int], seed: int) -> list[Task]:
        """Return the tasks on the tracks of these rows."""

        def by_track(values: Mapping[int, Any]) -> dict[int, Any]:
            return {track: values[row] for track, row in enumerate(rows) if row in values}

        groups = by_track(self.groups)
        return [kind(name, by_track(values), groups, seed) for kind, name, values in self.targets]


def read_labels(
    file: Path, classify: str | None, regress: Sequence[str], group: str | None
) -> Labels:
    table = read_table(file)
    paths = read_paths(table)
    first_rows: dict[str, int] = {}
    for row, path in paths.items():
        if (first := first_rows.setdefault(os.path.realpath(path), row)) != row:
            problem = f"it lists the file of row {first} again, which would be tested on itself."
            raise table.error(row, f"{problem} Keep one row for each file.")

    targets: list[tuple[type[Task], str, Mapping[int, Any]]] = []
    classes = read_classes(table, classify) if classify else {}
    if classify:
        targets.append((Classification, classify, classes))
    for name in {column_key(name): name for name in regress}.values():
        targets.append((Regression, name, read_numbers(table, name)))
    notes = [
        f"{name} is missing in {_name_rows(lacking)}, left out of that task."
        for _, name, values in targets
        if (lacking := paths.keys() - values)
    ]
    sizes = Counter(classes.values())
    if alone := [row for row, label in classes.items() if sizes[label] == 1]:
        notes.append(f"no other track shares the {classify} of {_name_rows(alone)}: a misspelling?")
    groups: Mapping[int, object] = read_groups(table, group) if group else paths
    if lacking := paths.keys() - groups:
        notes.append(f"{group} is missing in {_name_rows(lacking)}, left out of every task.")
    return Labels(file, paths, targets, groups, notes)


def _name_rows(rows: Collection[int]) -> str:
    named = ", ".join(map(str, sorted(rows)[:ROWS_NAMED]))
    more = f" and {len(rows) - ROWS_NAMED} more" if len(rows) > ROWS_NAMED else ""
    return f"row{'s' if len(rows) > 1 else ''} {named}{more}"
