"""The user's own network: how it is described, found by name, and called."""

from __future__ import annotations

import hashlib
import importlib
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
from musum_stream.core.settings import check_range, check_rate
from musum_stream.errors import MusumError, UsageError
from musum_stream.progress import Progress

Tell: TypeAlias = Callable[[int, int], None]  # windows heard, and of how many

BATCH_SECONDS = 24  # of audio in one call, since a network's memory grows with its batch
REPEATS = 2  # times that the first batch is embedded again, to check that the result is the same
REPEAT_TOLERANCE = (
    1e-3  # relative to the embeddings' size, since a GPU rounds differently each time
)
HUB_WINDOW = 3.0  # seconds: an excerpt, for a network that takes any length


class EmbedderError(MusumError):
    """The user's network could not be loaded, failed, or gave what is no embedding."""


@dataclass(frozen=True, eq=False)
class Embedder:
    """A network that chooses excerpts, or measures what a summary lost.

    Args:
        embed: From float32 audio of shape (n, samples) to embeddings of shape (n, d).
        sr: The sample rate that it takes, in Hz.
        window: The seconds of audio that it takes at once.
        name: What errors and tags call it. With none, the function's.

    >>> loudness = Embedder(lambda y: y.std(axis=1, keepdims=True), sr=16000, window=0.5)
    >>> loudness.mean(np.tile(np.float32([1, -1]), 16000), sr=16000)
    array([1.])
    """

    embed: Callable[[Audio], Any] = field(repr=False)
    sr: int
    window: float
    name: str = ""
    _width: int = field(default=0, init=False, repr=False)  # d, known after the first call

    def __post_init__(self) -> None:
        if not callable(self.embed):
            raise UsageError(f"an embedder needs a function, not a {type(self.embed).__name__}.")
        check_range("the embedder's window", self.window, 0.01, 60, "seconds")
        object.__setattr__(self, "sr", check_rate(self.sr, "the embedder's rate", highest=384_000))
        object.__setattr__(self, "window", float(self.window))
        if not self.name:
            name = getattr(self.embed, "__name__", type(self.embed).__name__)
            object.__setattr__(self, "name", name)

    @classmethod
    def from_pretrained(cls, name: str | os.PathLike[str], window: float = HUB_WINDOW) -> Embedder:
        """Load a Hugging Face audio model, by its name or from a folder. Needs the extra `hub`.

        An embedding is the mean over time of the encoder's last layer. None of the model's own
        code is run, and its weights must be safetensors.
        """
        from musum_stream.methods.hub import Pretrained

        model = Pretrained.find(os.fspath(name), window)
        try:
            sr = model.sr
        except Exception as error:
            raise EmbedderError(f"cannot load the embedder hf:{name}: {error}") from error
        return cls(model, sr, window, f"hf:{model.name}")

    def __call__(self, windows: Audio) -> Floats:
        """Embed (n, samples) audio at the network's own rate, and check the result."""
        embeddings = self._call(windows)
        if not self._width:
            self._check_repeatable(windows, embeddings)
            object.__setattr__(self, "_width", embeddings.shape[1])
        if embeddings.shape[1] != self._width:
            raise self._error(
                f"gave rows of {self._width} values, and then of {embeddings.shape[1]}."
            )
        return embeddings

    def length(self, sr: int) -> int:
        """Return the samples in a window of audio at `sr`."""
        return round(self.window * sr)

    def hear(self, windows: Iterable[Audio], sr: int) -> Iterator[Floats]:
        """Yield the embeddings of windows at `sr`, a batch at a time. Short ones are looped."""
        rest, length = iter(windows), self.length(self.sr)
        while batch := list(islice(rest, max(int(BATCH_SECONDS / self.window), 1))):
            if sr != self.sr:
                batch = [soxr.resample(window, sr, self.sr) for window in batch]
            yield self(np.stack([np.resize(window, length) for window in batch]))

    def mean(self, y: Audio, sr: int) -> Floats:
        """Return the mean embedding of the whole windows in `y`, end to end, less silent ones."""
        return self.mean_of(lambda start, stop: y[start:stop], len(y), sr)

    def mean_of(
        self, read: Callable[[int, int], Audio], length: int, sr: int, tell: Tell | None = None
    ) -> Floats:
        """The same for `length` samples that are read by their range, in fixed memory."""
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
                if tell:
                    tell(number, len(starts))

        total, count = np.zeros(1), 0
        for batch in self.hear(sounding(), sr):
            total, count = total + batch.sum(axis=0), count + len(batch)
        return total / count

    @property
    def identity(self) -> str:
        """A digest for caches. It is of what the network does, so new weights or code change it."""
        rng = np.random.default_rng(0)
        time = np.arange(self.length(self.sr)) / self.sr
        sweep = np.sin(2 * np.pi * 110 * time * (1 + 8 * time / self.window)) * (time * 2 % 1)
        noise = rng.normal(0, 1, len(time))
        # Two networks may differ only in how they clip, floor or rectify.
        probes = [sweep / 2, 1.5 * sweep, np.maximum(sweep, 0), *np.outer([0.3, 1e-2, 1e-4], noise)]
        digest = hashlib.sha256(f"{self.name} {self.sr} {self.window}".encode())
        for batch in self.hear((probe.astype(np.float32) for probe in probes), self.sr):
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


@contextmanager
def shown_progress(stage: str) -> Iterator[Tell]:
    """Show on stderr what is told. A log hears only of work that takes long."""
    reached = None

    def tell(done: int, total: int) -> None:
        nonlocal reached
        if reached is None:
            progress.begin(stage, total)
        progress.advance(done - (reached or 0))
        reached = done

    with Progress(modest=True) as progress:
        yield tell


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
    """An embedder's function by its address, so that another process imports it for itself."""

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
            # It may import its neighbours later, but they must not hide a library from us.
            sys.path.remove(self.folder)
            if self.folder not in sys.path:
                sys.path.append(self.folder)
