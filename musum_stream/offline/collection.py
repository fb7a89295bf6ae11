"""The tracks of a folder or a table, each with the name that its summary gets."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from musum_stream.errors import SourceError, UsageError
from musum_stream.offline.columns import read_paths
from musum_stream.offline.table import PATH_COLUMN, fold, read_table

BATCH_LEDGER = ".musum-batch.db"  # it also marks a folder as one of summaries
HIDDEN = re.compile(r"\.[^.\d ]")  # but not "...And Justice for All" or ".38 Special"
AUDIO_SUFFIXES = frozenset(
    f".{suffix}"
    for line in [
        "3g2 3gp aac ac3 adts aif aifc aiff alac amr ape asf au avi awb bwf caf dff dsf dts eac3",
        "ec3 flac flv gsm m2a m2ts m4a m4b m4r m4v mka mkv mlp mov mp1 mp2 mp3 mp4 mpa mpc mpeg",
        "mpg mpga mts mxf oga ogg ogv oma opus ra rf64 rm shn snd sph spx tak thd ts tta voc w64",
        "wav wave weba webm wma wmv wv",
    ]
    for suffix in line.split()
)


@dataclass(frozen=True)
class Track:
    source: Path  # absolute
    name: str  # of its summary, from the output folder
    cells: Sequence[str] = ()  # what its row holds besides the path


class Folder:
    """Audio files at any depth. They are listed afresh each time, to hold no list of them all."""

    header: Sequence[str] = ()

    def __init__(self, root: Path, output: Path) -> None:
        self._root = root.resolve()
        self._output = output.resolve()
        self.ignored: Counter[str] = Counter()  # what is hidden, and other files by suffix
        _check_outside(self._root, output)
        unmarked = self._root in self._output.parents and not (output / BATCH_LEDGER).exists()
        if unmarked and output.is_dir() and any(self._walk(self._output, "", ())):
            raise UsageError(f"{output} holds audio of the collection. Write to a new folder.")

    def __iter__(self) -> Iterator[Track]:
        self.ignored.clear()
        return self._walk(self._root, "", ())

    def _walk(self, folder: Path, prefix: str, above: tuple[Path, ...]) -> Iterator[Track]:
        real = folder.resolve()
        if real in above:  # a link that leads back up
            return
        files: list[str] = []
        folders: list[str] = []
        try:
            for entry in os.scandir(folder):
                if HIDDEN.match(entry.name):
                    self.ignored["hidden"] += 1
                else:
                    (folders if entry.is_dir() else files).append(entry.name)
        except OSError as error:
            raise SourceError(f"cannot list {folder}: {error.strerror}.") from None

        suffixes = {name: os.path.splitext(name)[1].lower() for name in files}
        self.ignored.update(each for each in suffixes.values() if each not in AUDIO_SUFFIXES)
        audio = [name for name in files if suffixes[name] in AUDIO_SUFFIXES]
        for name, summary in name_summaries(audio, folders).items():
            yield Track(folder / name, prefix + summary)
        for name in sorted(folders):
            inner = folder / name
            if not (os.path.exists(inner / BATCH_LEDGER) or inner.resolve() == self._output):
                yield from self._walk(inner, f"{prefix}{name}/", (*above, real))


class Listing:
    """The files in a table's `path` column, mirrored from the folder that holds them and it."""

    def __init__(self, file: Path, output: Path) -> None:
        self._table = read_table(file)
        self._paths = read_paths(self._table)
        self._path_index = self._table.index(PATH_COLUMN)
        self.header = self._without_path(self._table.header)
        self.ignored: Counter[str] = Counter()

        by_folder = defaultdict(set)
        for path in self._paths.values():
            by_folder[path.parent].add(path.name)
        root = os.path.commonpath([file.parent.resolve(), *by_folder])
        self._names = {}
        for folder, files in by_folder.items():
            _check_outside(folder.resolve(), output)
            for name, summary in name_summaries(files).items():
                self._names[folder / name] = (folder / summary).relative_to(root).as_posix()

    def __iter__(self) -> Iterator[Track]:
        for row, path in self._paths.items():
            yield Track(path, self._names[path], self._without_path(self._table.rows[row]))

    def _without_path(self, cells: list[str]) -> list[str]:
        return cells[: self._path_index] + cells[self._path_index + 1 :]


def open_collection(source: Path, output: Path) -> Folder | Listing:
    if source.is_dir():
        return Folder(source, output)
    if source.suffix.lower() in AUDIO_SUFFIXES:
        raise UsageError(f"{source} is not a folder or a CSV table. For one file, use summarize.")
    return Listing(source, output)


def regular_file(path: Path) -> Path:
    """Refuse a named pipe or a device, on which a worker could wait for ever."""
    if path.exists() and not path.is_file():
        raise SourceError(f"{path} is not a file.")
    return path


def name_summaries(files: Collection[str], folders: Collection[str] = ()) -> dict[str, str]:
    """Name the summaries of one folder's files: 1.wav, or 1.ogg.wav if 1.ogg has a namesake.

    The names differ in more than letter case, which some file systems ignore.
    """
    stems = Counter(fold(PurePath(name).stem) for name in files)
    taken = set(map(fold, folders))
    names = {}
    for name in sorted(files):
        stem = PurePath(name).stem
        base = stem if stems[fold(stem)] == 1 else name
        while fold(f"{base}.wav") in taken:
            base += "~"
        names[name] = f"{base}.wav"
        taken.add(fold(names[name]))
    return names


def _check_outside(folder: Path, output: Path) -> None:
    if folder.is_relative_to(output.resolve()):
        raise UsageError(
            f"the output folder {output} holds the audio to be summarized. Write to a new folder."
        )
