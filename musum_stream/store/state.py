"""The .musum file: a snapshot on disk. docs/formats.md describes it byte by byte."""

import json
import os
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from musum_stream.core.drift import DRIFT_SECONDS
from musum_stream.core.features import BANDS
from musum_stream.core.frames import Frames
from musum_stream.core.gaussian import Gaussian
from musum_stream.core.pcm import LOUDEST
from musum_stream.core.reservoir import capacity_for
from musum_stream.core.settings import MAX_DURATION, Settings, check_duration, check_rate
from musum_stream.core.snapshot import Snapshot
from musum_stream.errors import StateError
from musum_stream.store.files import StrPath, atomic_write

SUFFIX = ".musum"
MAGIC = b"MUSUM\n"
VERSION = 1
LONGEST_HEADER = 4096
MOST_SECONDS = 1e11  # three thousand years
LOG_RANGE = 200  # no log-mel feature of a float32 comes near this


@dataclass(frozen=True)
class State:
    """A snapshot, and what a summarizer needs to go on from it."""

    snapshot: Snapshot
    sr: int
    max_duration: float


def write(path: StrPath, state: State) -> None:
    with atomic_write(path, mode=0o600) as file:
        checksum = 0
        for piece in _pieces(state):
            file.write(piece)
            checksum = zlib.crc32(piece, checksum)
        file.write(checksum.to_bytes(4, "little"))


def _pieces(state: State) -> Iterator[bytes]:
    snapshot = state.snapshot
    model, raw, frames = snapshot.model, snapshot.raw, snapshot.frames
    header = {
        "version": VERSION,
        "target_sr": snapshot.settings.target_sr,
        "frame": snapshot.settings.frame,
        "sr": state.sr,
        "max_duration": state.max_duration,
        "heard": snapshot.heard,
        "silent": snapshot.silent,
        "missed": snapshot.missed,
        "count": model.count,
        "frames": len(frames),
        "recent": len(snapshot.recent),
    }
    yield MAGIC + json.dumps(header).encode() + b"\n"
    for array in (model.mean, model.scatter, raw.mean, raw.scatter, frames.times):
        yield array.astype("<f8").tobytes()
    for array in (snapshot.recent, frames.features, *frames.snippets):
        yield array.astype("<f4", copy=False).tobytes()


def read(path: StrPath) -> State:
    try:
        with open(path, "rb") as file:
            if file.read(len(MAGIC)) != MAGIC:
                raise StateError(f"{path} is not a musum state, or its start is damaged.")
            line = file.readline(LONGEST_HEADER)
            header = json.loads(line)
            if header["version"] > VERSION:
                raise StateError(
                    f"{path} has format version {header['version']}, which is newer than this "
                    "program's. Upgrade musum-stream."
                )
            return _read_version_1(_Body(file, zlib.crc32(MAGIC + line)), header)
    except OSError as error:
        raise StateError(f"cannot read {path}: {error.strerror}.") from error
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        cause = error if isinstance(error, _DamageError) else "its header makes no sense"
        raise StateError(f"{path} is damaged: {cause}. Move it away to start afresh.") from error


class _DamageError(ValueError):
    pass


def _require(condition: object, otherwise: str) -> None:
    if not condition:
        raise _DamageError(otherwise)


class _Body:
    """Reads the arrays that follow the header, and keeps their checksum."""

    def __init__(self, file: BinaryIO, checksum: int) -> None:
        self.size = os.fstat(file.fileno()).st_size - file.tell()
        self._file = file
        self._checksum = checksum

    def array(self, dtype: str, shape: tuple[int, ...], limit: float) -> NDArray[Any]:
        array = np.empty(shape, dtype)
        data = self._file.read(array.nbytes)
        self._checksum = zlib.crc32(data, self._checksum)
        array.ravel()[:] = np.frombuffer(data, dtype)
        _require(np.abs(array).max(initial=0) <= limit, "it holds impossible numbers")
        return array

    def gaussian(self, count: int, dimensions: int, limit: float) -> Gaussian:
        mean = self.array("<f8", (dimensions,), limit)
        scatter = self.array("<f8", (dimensions, dimensions), count * limit**2)
        lowest = np.linalg.eigvalsh(scatter)[0]
        _require(lowest >= -1e-9 * max(np.trace(scatter), 1), "its model is no Gaussian")
        return Gaussian(count, mean, scatter)

    def check_end(self) -> None:
        stored = int.from_bytes(self._file.read(4), "little")
        _require(stored == self._checksum, "its checksum is wrong")


def _read_version_1(body: _Body, header: dict[str, Any]) -> State:
    settings = Settings(header["target_sr"], header["frame"])
    sr, max_duration = check_rate(header["sr"]), header["max_duration"]
    check_duration(max_duration)
    heard, silent, missed = seconds = [float(header[key]) for key in ("heard", "silent", "missed")]
    count, held, recent = counts = [header[key] for key in ("count", "frames", "recent")]
    _require(
        header["version"] == 1
        and all(0 <= value <= MOST_SECONDS for value in seconds)
        and all(type(value) is int for value in counts)
        and min(count, 1) <= held <= min(count, capacity_for(MAX_DURATION, settings))
        and 0 <= recent <= min(count, settings.frames_in(DRIFT_SECONDS))
        and count * settings.frame_seconds <= MOST_SECONDS,
        "its header states impossible sizes",
    )
    doubles = BANDS + BANDS**2 + 2 + held
    singles = (recent + held) * BANDS + held * settings.snippet_length
    _require(body.size == 8 * doubles + 4 * singles + 4, "its size is not what its header states")

    loudest = 4 * LOUDEST  # resampling overshoots
    model = body.gaussian(count, BANDS, LOG_RANGE)
    raw = body.gaussian(count * settings.frame_length, 1, loudest)
    times = body.array("<f8", (held,), 2 * MOST_SECONDS)
    recent_features = body.array("<f4", (recent, BANDS), LOG_RANGE)
    features = body.array("<f4", (held, BANDS), LOG_RANGE)
    snippets = (body.array("<f4", (settings.snippet_length,), loudest) for _ in range(held))
    frames = Frames(np.fromiter(snippets, object, held), features, times)
    body.check_end()
    snapshot = Snapshot(settings, model, raw, frames, recent_features, heard, silent, missed)
    return State(snapshot, sr, max_duration)
