"""The .musum file: a snapshot on disk. docs/formats.md describes it byte by byte."""

import hashlib
import json
import math
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from io import BufferedReader
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from musum_stream.core.arrays import Audio
from musum_stream.core.band import Balance
from musum_stream.core.features import BANDS
from musum_stream.core.frames import Frames
from musum_stream.core.gaussian import Gaussian
from musum_stream.core.highlights import DESCRIPTOR_SIZE, Candidate, Highlight
from musum_stream.core.intervals import Interval, IntervalSet
from musum_stream.core.passages import Chunk, Passage, Passages
from musum_stream.core.pcm import LOUDEST
from musum_stream.core.reservoir import Ranking
from musum_stream.core.settings import MAX_CLIP, MIN_CLIP, Settings, check_duration, check_rate
from musum_stream.core.snapshot import Snapshot
from musum_stream.core.statistics import DRIFT_SECONDS, MOST_SECONDS, Statistics
from musum_stream.errors import StateError
from musum_stream.formats.files import StrPath, atomic_write

SUFFIX = ".musum"
MAGIC = b"MUSUM\n"
VERSION = 3
VERSION_WITHOUT_HIGHLIGHTS = 2  # such states are still written so, for earlier releases to read
LONGEST_HEADER = 4096
LONGEST_RECORD = 2**26  # bytes, or a million intervals
LOG_RANGE = 200  # no log-mel feature of a float32 comes near this
HIGHLIGHT_NUMBERS = 8 + DESCRIPTOR_SIZE
LOUDEST_SAMPLE = 4 * LOUDEST  # resampling overshoots


@dataclass(frozen=True)
class State:
    """A snapshot, and what a summarizer needs to resume from it."""

    snapshot: Snapshot
    sr: int
    max_duration: float
    contents: IntervalSet = field(default_factory=IntervalSet)
    note: dict[str, Any] = field(default_factory=dict)  # for the writer's use; any JSON
    clip: float | None = None  # the seconds of the clips that the audio was read for
    method: str | None = None  # "highlights" if it was read for that; the reservoir shows any other

    @cached_property
    def nbytes(self) -> int:
        """The bytes of memory that its audio uses. A run asks for this at every block."""
        passages = [passage.samples for passage in self.snapshot.passages or ()]
        highlights = (each.audio.samples for each in self.snapshot.highlights or ())
        held = chain(passages or self.snapshot.frames.snippets, highlights)
        return sum(samples.nbytes for samples in held)


@dataclass(frozen=True)
class Header:
    """The part of a state file that comes before its arrays."""

    version: int
    settings: Settings
    sr: int
    max_duration: float
    heard: float
    silent: float
    missed: float
    count: int  # sounding frames in the model
    frames: int  # those of them that are held
    recent: int
    passages: int | None  # how many are held; None for a reservoir of frames
    seen: int  # frames or passages that the reservoir is a sample of
    pauses: int  # silent frames in the passages
    balance: Balance
    clip: float | None
    method: str | None = None
    highlights: int | None = None  # how many are held; None if none were looked for
    highlight_samples: int = 0  # in all of them together
    contents: IntervalSet = field(default_factory=IntervalSet)
    note: dict[str, Any] = field(default_factory=dict)

    @property
    def sound(self) -> float:
        return self.count * self.settings.frame_seconds


def write(path: StrPath, state: State) -> None:
    """Write a state, after checking its header as the reader will."""
    try:
        record = _record(state)
        fields = _fields(state) | {"record": len(record)}
        _with_record(_header(fields), json.loads(record))
    except _PARSE_ERRORS as error:
        raise StateError(f"cannot write {path}: {error}.") from error
    with atomic_write(path, mode=0o600) as file:
        checksum = 0
        front = [MAGIC, json.dumps(fields).encode(), b"\n", record]
        for part in front, (array.tobytes() for array in _arrays(state.snapshot)):
            for piece in part:
                file.write(piece)
                checksum = zlib.crc32(piece, checksum)
            file.write(checksum.to_bytes(4, "little"))


def read(path: StrPath) -> State:
    with _opened(path) as reader:
        header = reader.header()
        snapshot = reader.snapshot(header)
    kept = header.contents, header.note, header.clip, header.method
    return State(snapshot, header.sr, header.max_duration, *kept)


def read_header(path: StrPath) -> Header:
    """Read all but the arrays. Their size is checked, though not their checksum."""
    with _opened(path) as reader:
        return reader.header()


def _fields(state: State) -> dict[str, Any]:
    snapshot, passages = state.snapshot, state.snapshot.passages
    fields = {
        "version": VERSION_WITHOUT_HIGHLIGHTS,
        "target_sr": snapshot.settings.target_sr,
        "frame": snapshot.settings.frame,
        "sr": state.sr,
        "max_duration": state.max_duration,
        "heard": snapshot.heard,
        "silent": snapshot.silent,
        "missed": snapshot.missed,
        "count": snapshot.model.count,
        "frames": len(snapshot.frames),
        "recent": len(snapshot.recent),
        "passages": None if passages is None else len(passages),
        "seen": snapshot.seen,
        "pauses": sum(len(each.times) - len(each.sounding) for each in passages or ()),
        "balance": astuple(snapshot.balance),
        "clip": state.clip,
    }
    if snapshot.highlights is None:
        return fields
    return fields | {
        "version": VERSION,
        "method": state.method,
        "highlights": len(snapshot.highlights),
        "highlight_samples": sum(len(each.audio.samples) for each in snapshot.highlights),
    }


def _record(state: State) -> bytes:
    contents = [
        (key, start, None if end == math.inf else end) for key, start, end in state.contents
    ]
    record = {"note": state.note, "contents": contents}
    if ranking := state.snapshot.ranking:
        record["ranking"] = vars(ranking) | {"ranks": ranking.ranks.tolist()}
    if state.snapshot.tail is not None:
        record["tail"] = state.snapshot.tail.tolist()
    return json.dumps(record, allow_nan=False, separators=(",", ":")).encode()


def _arrays(snapshot: Snapshot) -> Iterator[NDArray[Any]]:
    model, raw, frames = snapshot.model, snapshot.raw, snapshot.frames
    passages = list(snapshot.passages or ())
    times = [passage.times for passage in passages] or [frames.times]
    for array in (model.mean, model.scatter, raw.mean, raw.scatter, *times):
        yield array.astype("<f8", copy=False)
    yield np.array([len(passage.times) for passage in passages], "<u4")
    for passage in passages:
        flags = 2 * passage.follows.astype(np.uint8)
        flags[passage.sounding] += 1
        yield flags
    audio = (
        map(Passage.audio, passages)
        if passages
        else map(np.multiply, frames.snippets, frames.gains)
    )
    for array in chain([snapshot.recent, frames.features], audio):
        yield array.astype("<f4", copy=False)
    for candidate in snapshot.highlights or ():
        start, end, score, low_hz, high_hz, descriptor, _ = astuple(candidate.highlight)
        y = candidate.take().audio()
        yield np.array(
            [
                len(y),
                candidate.heard,
                candidate.start,
                start,
                end,
                score,
                low_hz,
                high_hz,
                *descriptor,
            ],
            "<f8",
        )
        yield y.astype("<f4", copy=False)


class _DamageError(ValueError):
    pass


_PARSE_ERRORS = ValueError, TypeError, KeyError, OverflowError, RecursionError


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise _DamageError(otherwise)


def _header(fields: dict[str, Any]) -> Header:
    settings = Settings(fields["target_sr"], fields["frame"])
    check_duration(fields["max_duration"])
    if fields["version"] == 1:
        fields |= {"passages": None, "seen": fields["count"], "pauses": 0, "record": 0}
    heard, silent, missed = seconds = [float(fields[key]) for key in ("heard", "silent", "missed")]
    counts = [fields[key] for key in ("count", "frames", "recent", "seen", "pauses", "record")]
    count, frames, recent, seen, pauses, record = counts
    passages, energies = fields["passages"], [float(value) for value in fields.get("balance", ())]
    held, clip = frames if passages is None else passages, fields.get("clip")
    method, highlights, samples = None, None, 0
    if fields["version"] == VERSION:
        method = fields["method"]
        counts += (highlights := fields["highlights"]), (samples := fields["highlight_samples"])
    _require(
        fields["version"] in (1, 2, VERSION)
        and (method is None or (method == "highlights" and passages is not None))
        and all(0 <= value <= MOST_SECONDS for value in seconds)
        and all(type(value) is int and value >= 0 for value in [*counts, held])
        and min(count, 1) <= held <= frames <= count <= MOST_SECONDS / settings.frame_seconds
        and held <= seen <= count
        and (held == seen) == (frames == count)
        and (passages or (seen, pauses) == (count, 0))
        and recent <= min(count, settings.frames_in(DRIFT_SECONDS))
        and all(0 <= energy < math.inf for energy in energies)
        and (clip is None or (passages is not None and MIN_CLIP <= clip <= MAX_CLIP))
        and record <= LONGEST_RECORD,
        "its header states impossible sizes",
    )
    return Header(
        int(fields["version"]),
        settings,
        check_rate(fields["sr"]),
        float(fields["max_duration"]),
        heard,
        silent,
        missed,
        count,
        frames,
        recent,
        passages,
        seen,
        pauses,
        Balance(*energies),
        None if clip is None else float(clip),
        method,
        highlights,
        samples,
    )


def _with_record(header: Header, found: dict[str, Any]) -> Header:
    intervals = [
        Interval(key, float(start), math.inf if end is None else float(end))
        for key, start, end in found["contents"]
    ]
    _require(
        isinstance(found["note"], dict)
        and all(isinstance(key, str) and -math.inf < start <= end for key, start, end in intervals),
        "its list of contents is invalid",
    )
    return replace(header, contents=IntervalSet.of(intervals), note=found["note"])


def _ranking(header: Header, found: dict[str, Any]) -> Ranking:
    ranks, seed, drawn = np.array(found["ranks"], np.float64), found["seed"], found["drawn"]
    _require(
        ranks.shape == (header.passages or header.frames,)
        and ((ranks >= 0) & (ranks <= header.seen)).all()
        and all(type(number) is int and 0 <= number < 2**62 for number in (seed, drawn)),
        "its ranking is invalid",
    )
    return Ranking(ranks, seed, drawn)


def _tail(header: Header, found: list[float]) -> Audio:
    tail = np.array(found, np.float64)
    is_short = tail.ndim == 1 and len(tail) < header.settings.frame_length
    _require(is_short and (np.abs(tail) <= LOUDEST_SAMPLE).all(), "its tail is invalid")
    return tail.astype(np.float32)


def _arrays_size(header: Header) -> int:
    settings, passages = header.settings, header.passages or 0
    frames = header.frames + header.pauses
    samples = frames * settings.frame_length + (passages or frames) * 2 * settings.margin
    doubles = BANDS + BANDS**2 + 2 + frames
    singles = (header.recent + header.frames) * BANDS + samples + passages
    doubles += (header.highlights or 0) * HIGHLIGHT_NUMBERS
    singles += header.highlight_samples
    return 8 * doubles + 4 * singles + (frames if passages else 0)


class _Reader:
    """Reads a state from its start, and computes the checksum as it goes."""

    def __init__(self, file: BufferedReader, path: StrPath) -> None:
        self._file = file
        self._path = path
        self._checksum = 0
        self._record: dict[str, Any] = {}

    def header(self) -> Header:
        if self._bytes(len(MAGIC)) != MAGIC:
            raise StateError(f"{self._path} is not a musum state, or its start is damaged.")
        line = self._file.readline(LONGEST_HEADER)
        self._checksum = zlib.crc32(line, self._checksum)
        fields = json.loads(line)
        if fields["version"] > VERSION:
            raise StateError(
                f"{self._path} has format version {fields['version']}, which is newer than this "
                "program's. Upgrade musum-stream."
            )
        header = _header(fields)
        checksums = 4 if header.version == 1 else 8
        size = self._file.tell() + fields["record"] + _arrays_size(header) + checksums
        actual = os.fstat(self._file.fileno()).st_size
        _require(actual == size, "its size is not what its header states")
        if header.version == 1:
            return replace(
                header, contents=IntervalSet.of([Interval(self._digest(), 0.0, math.inf)])
            )
        record = self._bytes(fields["record"])
        self._check()
        self._record = json.loads(record)
        return _with_record(header, self._record)

    def snapshot(self, header: Header) -> Snapshot:
        settings = header.settings
        model = self._gaussian(header.count, BANDS, LOG_RANGE)
        raw = self._gaussian(header.count * settings.frame_length, 1, LOUDEST_SAMPLE)
        times = self._array("<f8", (header.frames + header.pauses,), 2 * MOST_SECONDS)
        lengths = self._array("<u4", (header.passages or 0,), len(times))
        flags = self._array("u1", (len(times) if header.passages else 0,), 3)
        recent = self._array("<f4", (header.recent, BANDS), LOG_RANGE)
        features = self._array("<f4", (header.frames, BANDS), LOG_RANGE)
        held: Frames | Passages
        if header.passages is None:
            snippets = (self._audio(1, settings) for _ in times)
            gains = np.ones(len(times), np.float32)
            held = Frames(np.fromiter(snippets, object, len(times)), features, times, gains)
        else:
            held = Passages.of(self._passages(settings, lengths, times, flags, features))
        highlights = None if header.highlights is None else tuple(self._highlights(header))
        self._check()
        seconds = header.heard, header.silent, header.missed
        balance = header.balance
        if header.version == 1:
            balance = Balance.unexamined(abs(raw.scatter.item()) / settings.target_sr)
        statistics = Statistics(settings, model, raw, recent, *seconds, balance=balance)
        ranking = _ranking(header, self._record["ranking"]) if "ranking" in self._record else None
        tail = _tail(header, self._record["tail"]) if "tail" in self._record else None
        snapshot = Snapshot.of(statistics, held, header.seen, ranking)
        return replace(snapshot, highlights=highlights, tail=tail)

    def _highlights(self, header: Header) -> Iterator[Candidate]:
        left, sr = header.highlight_samples, header.settings.target_sr
        for _ in range(header.highlights or 0):
            numbers = self._array("<f8", (HIGHLIGHT_NUMBERS,), 2 * MOST_SECONDS).tolist()
            samples, heard, first, start, end, score, low_hz, high_hz, *descriptor = numbers
            is_inside = first <= start < min(end, first + samples / sr)
            _require(
                is_inside and heard >= 1 and 1 <= samples <= left, "its highlights are impossible"
            )
            left -= int(samples)
            audio = Chunk(self._array("<f4", (int(samples),), LOUDEST_SAMPLE), 1.0)
            highlight = Highlight(start, end, score, low_hz, high_hz, tuple(descriptor))
            yield Candidate(highlight, first, audio, int(heard))

    def _passages(
        self,
        settings: Settings,
        lengths: NDArray[Any],
        times: NDArray[Any],
        flags: NDArray[Any],
        features: NDArray[Any],
    ) -> Iterator[Passage]:
        mismatch = "its passages are not what its header states"
        _require(lengths.sum(dtype=np.int64) == len(times), mismatch)
        _require(np.count_nonzero(flags & 1) == len(features), mismatch)
        for length in lengths.tolist():
            sounding = np.flatnonzero(flags[:length] & 1)
            _require(len(sounding), mismatch)
            audio, follows = self._audio(length, settings), flags[:length] > 1
            yield Passage(audio, times[:length], follows, sounding, features[: len(sounding)])
            times, flags, features = times[length:], flags[length:], features[len(sounding) :]

    def _audio(self, frames: int, settings: Settings) -> NDArray[Any]:
        samples = frames * settings.frame_length + 2 * settings.margin
        return self._array("<f4", (samples,), LOUDEST_SAMPLE)

    def _gaussian(self, count: int, dimensions: int, limit: float) -> Gaussian:
        mean = self._array("<f8", (dimensions,), limit)
        scatter = self._array("<f8", (dimensions, dimensions), count * limit**2)
        lowest = np.linalg.eigvalsh(scatter)[0]
        _require(lowest >= -1e-9 * max(np.trace(scatter), 1), "its covariance is impossible")
        return Gaussian(count, mean, scatter)

    def _array(self, dtype: str, shape: tuple[int, ...], limit: float) -> NDArray[Any]:
        data = self._bytes(math.prod(shape) * np.dtype(dtype).itemsize)
        array = np.frombuffer(data, dtype).reshape(shape)
        _require(np.abs(array).max(initial=0) <= limit, "it holds impossible numbers")
        return array

    def _bytes(self, count: int) -> bytes:
        data = self._file.read(count)
        self._checksum = zlib.crc32(data, self._checksum)
        return data

    def _check(self) -> None:
        stored = int.from_bytes(self._file.read(4), "little")
        _require(stored == self._checksum, "its checksum is wrong")

    def _digest(self) -> str:
        """Version 1 has no list of contents, so a digest of its bytes is used as its key."""
        position = self._file.tell()
        self._file.seek(0)
        digest = hashlib.file_digest(self._file, "sha256").hexdigest()[:32]
        self._file.seek(position)
        return digest


@contextmanager
def _opened(path: StrPath) -> Iterator[_Reader]:
    try:
        with open(path, "rb") as file:
            yield _Reader(file, path)
    except OSError as error:
        raise StateError(f"cannot read {path}: {error.strerror}.") from error
    except _PARSE_ERRORS as error:
        cause = error if isinstance(error, _DamageError) else "its header is invalid"
        raise StateError(f"{path} is damaged: {cause}. Move it away to start a new one.") from error
