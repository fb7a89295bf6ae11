"""The labels of a batch's summaries, as Hugging Face's `load_dataset("audiofolder")` reads them."""

import json
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import datetime
from functools import partial
from operator import call
from pathlib import Path
from types import NoneType
from typing import Any

from musum_stream.datasets.batch.manifest import Manifest, made_distinct
from musum_stream.datasets.batch.naming import in_utf8
from musum_stream.datasets.tables.columns import SPLITS, plain_number
from musum_stream.datasets.tables.table import Cell, as_text
from musum_stream.formats.files import atomic_write
from musum_stream.formats.result_cache import ResultCache

# Unlike CSV, it keeps each column's type: "007" and "NA" stay text.
METADATA = "metadata.jsonl"
OTHER_METADATA = ["metadata.csv", "metadata.parquet"]
CACHE_KEY = ["metadata"]  # no summary's name is a list
MAX_FILES = 100
HEAD = 1000  # rows: the library infers the types from more than these

# The library takes a name with one of these words for a split, and then loads nothing outside one.
_WORDS = "|".join(word for words in SPLITS.values() for word in words)
_SPLIT_FOLDER = re.compile(rf"(?:.*?[-._ 0-9/])??(?:{_WORDS})(?:[-._ 0-9][^/]*)?/")
_SPLIT_FILE = re.compile(rf"(?:.*[-._ 0-9/])?(?:{_WORDS})[-._ 0-9]")
_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d(:\d\d){0,2}(Z|[+-]\d\d(:?\d\d)?)?)?")
_MAYBE_A_LIST = re.compile(r"[-−]?[1-9]\d{0,2}([, ]\d{3})+")  # or one number, with thousands
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,14})([.,][0-9]+)?([eE][-+][0-9]{1,2})?")


def write_metadata(
    manifest: Manifest, out: Path, cache: ResultCache, overwrite: bool
) -> str | None:
    """Write a metadata file for each split, or one for the whole folder. Return any note."""
    kinds: list[set[type]] = [set() for _ in manifest.copied]
    places: Counter[str] = Counter()
    heads: defaultdict[str, list[set[type]]] = defaultdict(lambda: [set() for _ in kinds])
    has_split_names = False
    for name, cells in manifest.summaries():
        for seen, cell in zip(kinds, cells, strict=True):
            seen.add(_kind(cell))
        places[place := _split_folder(name)] += 1
        if places[place] <= HEAD and len(places) <= MAX_FILES:
            for seen, cell in zip(heads[place], cells, strict=True):
                seen.add(_kind(cell))
        has_split_names = has_split_names or bool(place or _SPLIT_FILE.match(name))
    is_split = "" not in places and len(places) <= MAX_FILES
    files = {place: f"{place}{METADATA}" for place in (places if is_split else [""])}

    written = cache.get(CACHE_KEY) or []
    others = [place + other for place in files for other in OTHER_METADATA]
    for name in others if overwrite else [*files.values(), *others]:
        if name not in written and os.path.lexists(out / name):
            return f"no batch wrote {name}, so it was left as it is, and no labels were written."
    cache.put(CACHE_KEY, sorted({*written, *files.values()}))
    for name in set(written) - set(files.values()):
        with suppress(OSError):
            os.unlink(out / name)

    titles = [re.sub(r"(?<=_file_name)(s?)$", r"\1_", title) for title in manifest.copied]
    titles = ["file_name", *made_distinct(titles, ["audio", "file_name", "file_names"])]
    converters = [
        _converter(seen, [head[column] for head in heads.values()])
        for column, seen in enumerate(kinds)
    ]
    with ExitStack() as stack:
        streams = {place: stack.enter_context(atomic_write(out / files[place])) for place in files}
        for name, cells in manifest.summaries():
            place = _split_folder(name) if is_split else ""
            values = [name.removeprefix(place), *map(call, converters, cells)]
            line = json.dumps(dict(zip(titles, values, strict=True)), ensure_ascii=False)
            streams[place].write(f"{in_utf8(line)}\n".encode())
    cache.put(CACHE_KEY, sorted(files.values()))
    if has_split_names and not is_split:
        return (
            "Hugging Face's datasets would take some of these names for splits, and load only "
            'those. Give load_dataset("audiofolder") data_files="**" beside data_dir.'
        )
    return None


def _split_folder(name: str) -> str:
    """Return the outermost folder in this path that is named like a split, with its slash."""
    return match[0] if (match := _SPLIT_FOLDER.match(name)) else ""


def _kind(cell: Cell) -> type:
    if not isinstance(cell, str):
        return type(cell)
    if not cell:
        return NoneType
    if _DATE.fullmatch(cell):
        with suppress(ValueError):
            return type(datetime.fromisoformat(cell))
    if _MAYBE_A_LIST.fullmatch(cell):
        return str
    text = plain_number(cell)
    return int if _WHOLE.fullmatch(text) else float if _DECIMAL.fullmatch(text) else str


def _converter(kinds: set[type], heads: list[set[type]]) -> Callable[[Cell], Any]:
    """Choose how to write a column, so that `datasets` infers the same type in every split.

    `kinds` are the types of all its cells, and `heads` those of each split's first rows.
    """
    present = kinds - {NoneType}
    if {NoneType} not in heads:  # nulls alone have no type, but empty text has
        if present == {datetime}:
            return lambda cell: cell or None
        if present in ({int}, {bool}, {float}, {int, float}):
            return partial(_as_number, float if float in present else present.pop())
    if {datetime} in heads:  # a space keeps that split's dates from being read as timestamps
        return lambda cell: f"{cell} " if _kind(cell) is datetime else as_text(cell)
    return as_text


def _as_number(kind: type, cell: Cell) -> Any:
    if not as_text(cell):
        return None
    value = kind(plain_number(cell).replace(",", ".") if isinstance(cell, str) else cell)
    return value if math.isfinite(value) else None
