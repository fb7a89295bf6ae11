"""Refusals that keep a batch from destroying what its output folder holds."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from musum_stream.datasets.batch.manifest import MANIFEST, OWN_COLUMNS, Manifest, read_manifest
from musum_stream.datasets.tables.collection import FOLDER_SPLIT, Collection
from musum_stream.datasets.tables.spreadsheet import read_table
from musum_stream.datasets.tables.table import TableError
from musum_stream.errors import OutputError, UsageError
from musum_stream.formats.result_cache import BATCH_CACHE


def check_apart(out: Path, source_folders: Iterable[str]) -> None:
    real = out.resolve()
    if any(Path(folder).resolve().is_relative_to(real) for folder in source_folders):
        raise UsageError(
            f"the output folder {out} holds the audio to be summarized. Write to a new folder."
        )


def check_unrecorded(out: Path, collection: Collection, new: Manifest, overwrite: bool) -> None:
    """Check a folder that has a manifest but no cache, as `cp small/* elsewhere` leaves it."""
    if not overwrite:
        raise OutputError(
            f"{out / MANIFEST} is in the way, and no batch wrote it. Move it, or add --overwrite."
        )
    remade = {new.names.of(each) for each in collection.distinct() if os.path.exists(each.source)}
    with suppress(TableError):  # it is some other table
        names, row = read_manifest(out)
        for number, name in enumerate(names):
            is_missing = not os.path.exists(out / row(number)["path"])
            if is_missing and name not in remade and os.path.exists(out / name):
                raise OutputError(
                    f"{out / name} would lose its labels and its model, because both its source "
                    f"and the hidden file {BATCH_CACHE} are missing. Copy that file from the "
                    "folder that batch wrote, or write to a new folder."
                )


def check_labels_kept(out: Path, new: Manifest) -> None:
    """Refuse a folder in place of a table, which may have been deleted with the audio."""
    with suppress(TableError):
        titles = read_table(out / MANIFEST, ["path", "output"]).header
        if lost := [
            each for each in titles if each not in {*new.header, *OWN_COLUMNS, FOLDER_SPLIT}
        ]:
            raise OutputError(
                f"{out / MANIFEST} has columns that a folder cannot give ({', '.join(lost)}), and "
                "some sources are missing. Give the table again, or add --overwrite to drop them."
            )
