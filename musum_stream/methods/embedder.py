"""The user's own network: how it is described, found by name, and called."""

from __future__ import annotations

import hashlib
import importlib
import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from itertools import islice
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np
import soxr

from musum_stream.core.arrays import Audio, Floats
from musum_stream.core.features import SILENCE
from musum_stream.core.resampling import FILTER_REACH
from musum_stream.core.settings import check_rate
from musum_stream.errors import MusumError, UsageError
from musum_stream.options import Option, Time
from musum_stream.parsers import seconds
from musum_stream.progress import Progress

OnProgress: TypeAlias = Callable[[int, int], None]  # given the windows done, and their total

BATCH_SECONDS = 24  # of audio in each call, since a network's memory grows with its batch
REPEATS = 2  # times that the first batch is embedded again, to check that the result is the same
REPEAT_TOLERANCE = 1e-3  # of the embeddings' size, since a GPU rounds differently each time
HUB_WINDOW = 3.0  # seconds: the length of an excerpt
WINDOW = Option("the embedder's window", seconds(0.01, 60), "TIME", "", "")


class EmbedderError(MusumError):
    """The user's network could not be loaded, failed, or did not return embeddings."""


@dataclass(eq=False, init=False)
class Embedder:
    """A network that chooses excerpts, or measures what a summary lost.

    Args:
        embed: A function from float32 audio of shape (n, samples) to embeddings of shape (n, d).
            It must give the same result each time for the same audio.
        sr: The sample rate that it takes, in Hz.
        window: The length of audio that it takes at once, in seconds. Text such as "3s" also works.
        name: What errors and tags call it. By default it is the function's name.

    >>> loudness = Embedder(lambda y: y.std(axis=1, keepdims=True), sr=16000, window=0.5)
    >>> loudness.mean(np.tile(np.float32([1, -1]), 16000), sr=16000)
    array([1.])
    """

    embed: Callable[[Audio], Any] = field(repr=False)
    sr: int
    window: float
    name: str

    def __init__(
        self, embed: Callable[[Audio], Any], sr: int, window: Time, name: str = ""
    ) -> None:
        if not callable(embed):
            raise UsageError(f"an embedder needs a function, not a {type(embed).__name__}.")
        self.embed = embed
        self.sr = check_rate(sr, "the embedder's rate", highest=384_000)
        self.window = float(WINDOW.read(window))
        self.name = name or str(getattr(embed, "__name__", type(embed).__name__))
        self._width = 0  # d, known after the first call

    @classmethod
    def from_pretrained(cls, name: str | os.PathLike[str], window: Time = HUB_WINDOW) -> Embedder:
        """Load a Hugging Face audio model, by its name or from a folder. Needs the extra `hub`.

        An embedding is the mean over time of the encoder's last layer. None of the model's own
        code is run, and its weights must be safetensors.
        """
        from musum_stream.methods.hub import Pretrained

        model = Pretrained.find(os.fspath(name).removeprefix("hf:"), WINDOW.read(window))
        try:
            sr = model.sr
        except Exception as error:
            raise EmbedderError(
                f"cannot load the embedder hf:{model.folder or model.name}: {error}"
            ) from error
        return cls(model, sr, window, f"hf:{model.name}")

    def __call__(self, windows: Audio) -> Floats:
        """Embed (n, samples) audio at the network's own rate, and check the result."""
        embeddings = self._call(windows)
        if not self._width:
            self._check_repeatable(windows, embeddings)
            self._width = embeddings.shape[1]
        if embeddings.shape[1] != self._width:
            raise self._error(
                f"gave rows of {self._width} values, and then of {embeddings.shape[1]}."
            )
        return embeddings

    def length(self, sr: int) -> int:
        """Return the samples in a window of audio at `sr`."""
        return round(self.window * sr)

    def batches(self, windows: Iterable[Audio], sr: int) -> Iterator[Floats]:
        """Yield the embeddings of windows at `sr`, a batch at a time. Short ones are looped."""
        rest, length = iter(windows), self.length(self.sr)
        while batch := list(islice(rest, max(int(BATCH_SECONDS / self.window), 1))):
            if sr != self.sr:
                batch = [_resample(window, sr, self.sr) for window in batch]
            yield self(np.stack([np.resize(window, length) for window in batch]))

    def mean(self, y: Audio, sr: int) -> Floats:
        """Cut `y` into windows, and return their mean embedding. Silent ones are left out."""
        return self.mean_of(lambda start, stop: y[start:stop], len(y), sr)

    def mean_of(
        self,
        read: Callable[[int, int], Audio],
        length: int,
        sr: int,
        progress: OnProgress | None = None,
    ) -> Floats:
        """Like `mean`, but in fixed memory: `read(start, stop)` gives part of `length` samples."""
        size = self.length(sr)
        # Rounding to frames may leave the last window a little short.
        starts = range(0, max(length - size + sr // 40, 1), size)

        def sounding() -> Iterator[Audio]:
            has_sound = False
            for number, start in enumerate(starts, 1):
                window = read(start, min(start + size, length))
                if window.std() >= SILENCE or (number == len(starts) and not has_sound):
                    has_sound = True
                    yield window
                if progress:
                    progress(number, len(starts))

        total, count = np.zeros(1), 0
        for batch in self.batches(sounding(), sr):
            total, count = total + batch.sum(axis=0), count + len(batch)
        return total / count

    @property
    def identity(self) -> str:
        """A cache key. It hashes the output for test signals, so new weights change it."""
        rng = np.random.default_rng(0)
        time = np.arange(self.length(self.sr)) / self.sr
        sweep = np.sin(2 * np.pi * 110 * time * (1 + 8 * time / self.window)) * (time * 2 % 1)
        noise = rng.normal(0, 1, len(time))
        # Two networks may differ only in how they clip, floor or rectify.
        probes = [sweep / 2, 1.5 * sweep, np.maximum(sweep, 0), *np.outer([0.3, 1e-2, 1e-4], noise)]
        digest = hashlib.sha256(f"{self.name} {self.sr} {self.window}".encode())
        for batch in self.batches((probe.astype(np.float32) for probe in probes), self.sr):
            digest.update(batch.tobytes())
        return digest.hexdigest()[:32]

    def _call(self, windows: Audio) -> Floats:
        try:
            # Both are copied, since a network may overwrite its input or reuse its output.
            embeddings = np.asarray(self.embed(windows.copy()), np.float64).copy()
        except (Exception, SystemExit) as error:
            raise self._error(f"failed: {type(error).__name__}: {error}") from error
        if embeddings.ndim != 2 or len(embeddings) != len(windows) or not embeddings.size:
            raise self._error(
                f"gave shape {embeddings.shape} for audio of shape {windows.shape}. "
                f"It must give a row for each window: ({len(windows)}, d)."
            )
        if not np.isfinite(embeddings).all():
            raise self._error("gave NaN or infinite values.")
        return embeddings

    def _check_repeatable(self, windows: Audio, first: Floats) -> None:
        tolerance = REPEAT_TOLERANCE * np.linalg.norm(first)
        for _ in range(REPEATS):
            again = self._call(windows)
            if again.shape != first.shape or np.linalg.norm(again - first) > tolerance:
                raise self._error(
                    "is not repeatable: it gave different embeddings for the same audio. Turn off "
                    "dropout and random cropping (in PyTorch, call model.eval())."
                )

    def _error(self, what: str) -> EmbedderError:
        return EmbedderError(f"the embedder {self.name} {what}")


def _resample(window: Audio, sr: int, target_sr: int) -> Audio:
    """Resample with mirrored ends. With zeros there, a DC offset would add a click to each."""
    period = sr // math.gcd(sr, target_sr)  # samples between points that lie on both grids
    margin = period * math.ceil(FILTER_REACH / period)
    resampled = soxr.resample(np.pad(window, margin, "reflect"), sr, target_sr)
    return resampled[margin * target_sr // sr : -margin * target_sr // sr]


@contextmanager
def progress_bar(stage: str, shown: bool = True) -> Iterator[OnProgress]:
    """Yield a callback that shows progress on stderr. A log gets lines only for long work."""
    reached = None

    def show(done: int, total: int) -> None:
        nonlocal reached
        if reached is None:
            progress.begin(stage, total)
        progress.advance(done - (reached or 0))
        reached = done

    with Progress(shown, only_if_slow=True) as progress:
        yield show


def load_embedder(spec: str | Embedder, folder: str | os.PathLike[str] = ".") -> Embedder:
    """Return the embedder that `MODULE:NAME` or `hf:NAME` stands for. MODULE may be in `folder`."""
    if not isinstance(spec, str):
        return spec
    if spec.startswith("hf:"):
        nearby = os.path.join(folder, name := spec.removeprefix("hf:"))
        return Embedder.from_pretrained(nearby if name and os.path.isdir(nearby) else name)
    path, _, name = spec.rpartition(":")
    if not (path and name):
        raise UsageError(f"an embedder is MODULE:NAME or hf:NAME, not {spec!r}.")
    subfolder, module = os.path.split(path.removesuffix(".py"))
    imported = Imported(os.path.abspath(os.path.join(folder, subfolder)), module, name)
    found = imported.find()
    return Embedder(imported, found.sr, found.window, f"{module}:{name}")


@dataclass(frozen=True)
class Imported:
    """Where an embedder is defined. Only this is pickled, so each process imports it itself."""

    folder: str
    module: str
    name: str

    def __call__(self, windows: Audio) -> Any:
        with redirect_stdout(sys.stderr):  # Keras prints as it goes, and stdout may be a summary
            return self.find().embed(windows)

    def find(self) -> Embedder:
        spec = f"{self.module}:{self.name}"
        try:
            found = attrgetter(self.name)(sys.modules.get(self.module) or self._import())
        except (Exception, SystemExit) as error:
            raise EmbedderError(
                f"cannot load the embedder {spec}: {type(error).__name__}: {error}"
            ) from error
        if not isinstance(found, Embedder):
            raise EmbedderError(
                f"the embedder {spec} is a {type(found).__name__}, with no rate or window. In "
                f"{self.module}, wrap it: model = musum_stream.Embedder({self.name}, sr=16000, "
                f"window=3). Then give {self.module}:model."
            )
        return found

    def _import(self) -> Any:
        sys.path.insert(0, self.folder)
        try:
            importlib.invalidate_caches()
            with redirect_stdout(sys.stderr):
                return importlib.import_module(self.module)
        finally:
            # The module may import its neighbours later, but they must not shadow our libraries.
            sys.path.remove(self.folder)
            if self.folder not in sys.path:
                sys.path.append(self.folder)
