"""A summarizer for training pipelines, whose results all have the same length."""

from __future__ import annotations

import math
import secrets
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, Self

import numpy as np

from musum_stream.core.arrays import Audio
from musum_stream.core.features import SILENCE
from musum_stream.core.pcm import as_array, split_pair
from musum_stream.core.settings import DEFAULT_FRAME, MAX_DURATION
from musum_stream.core.stream_resampler import StreamResampler
from musum_stream.errors import GapWarning, SilenceError, UsageError
from musum_stream.library.options import SummaryOptions
from musum_stream.library.single_pass import analyse
from musum_stream.methods.embedder import Embedder
from musum_stream.methods.excerpts import select as excerpts
from musum_stream.methods.table import Method
from musum_stream.options import Time
from musum_stream.sources import Block
from musum_stream.sources.in_memory import AudioLike, Clip, as_source


@dataclass(eq=False)
class Transform:
    """A picklable function from a clip to exactly `duration × sr` mono float32 samples.

    A longer clip is summarized, and any other is kept whole. The result is padded with zeros at
    its end. It suits a PyTorch DataLoader, `Dataset.map`, and a scikit-learn Pipeline.

    Args:
        duration: The length of each result, in seconds or as text such as "5s".
        method: The default suits networks. For statistics of frames, give "refined".
        seed: With None, each call chooses afresh, so that every epoch sees other pieces.
        sr: The sample rate of the results, and of any arrays that state no rate of their own.

    The other arguments are those of `summarize`.

    >>> shorten = Transform(duration=2, sr=8000)
    >>> noise = np.random.default_rng(0).normal(size=80000)
    >>> shorten(noise).shape, shorten.fit_transform([noise, noise[:99]]).shape
    ((16000,), (2, 16000))
    """

    duration: Time
    method: str | Method | None = "excerpts"
    seed: int | None = 0
    _: KW_ONLY
    sr: int
    embedder: Embedder | str | None = None
    frame: Time = DEFAULT_FRAME
    channel: int | None = None

    def __post_init__(self) -> None:
        # The fields stay exactly as they were given, since scikit-learn's clone checks that.
        renamed = {"target_sr": self.sr, "method": self.method or "excerpts"}
        options = SummaryOptions.among(self.get_params() | renamed)
        if options.duration is None or not isinstance(options.target_sr, int):
            raise UsageError("a Transform needs a duration and a rate in Hz, to fix its length.")
        self._sr, self._length = options.target_sr, round(options.duration * options.target_sr)
        # A summary is a whole number of frames, so it is made long enough and then trimmed.
        settings = options.settings(options.target_sr)
        seconds = math.ceil(self._length / settings.frame_length) * settings.frame_seconds
        self._options = replace(options, duration=min(seconds, MAX_DURATION))
        if self.seed is None and options.chosen.select is excerpts.select:
            method = replace(options.chosen, select=excerpts.select_any)
            self._options = replace(self._options, method=method)
        self._checked_params = self.get_params()

    def __call__(self, clip: AudioLike) -> Audio:
        """Return a summary of anything that `summarize` takes, with shape (duration × sr,)."""
        if self.get_params() != self._checked_params:  # a field was assigned to
            self.__post_init__()
        y = self._shorten(clip)[: self._length]
        return np.pad(y, (0, self._length - len(y)))

    def transform(self, X: Iterable[Clip]) -> Audio:
        """Return an array with one row for each clip.

        Each row of a 2-D array or a DataFrame is one clip's samples. If there is only one column
        and it does not hold numbers, as with a column of paths, each cell is a clip.
        """
        if isinstance(X, str | bytes | Mapping) or split_pair(X):
            raise UsageError("transform takes a list of clips. For one clip, call the Transform.")
        if getattr(X, "ndim", 1) == 2:
            rows: Any = as_array(X) if hasattr(X, "detach") else np.asarray(X)
            X = rows[:, 0] if rows.shape[1] == 1 and rows.dtype.kind in "OU" else rows
        return np.array([self(clip) for clip in X], np.float32).reshape(-1, self._length)

    def fit(self, X: object = None, y: object = None) -> Self:
        """Do nothing, since there is nothing to learn."""
        return self

    def fit_transform(self, X: Iterable[Clip], y: object = None) -> Audio:
        return self.transform(X)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    def set_params(self, **params: Any) -> Self:
        vars(self).update(vars(replace(self, **params)))
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags, TransformerTags  # only scikit-learn calls this

        return Tags(None, TargetTags(required=False), TransformerTags(), requires_fit=False)

    def _shorten(self, clip: AudioLike) -> Audio:
        options, sr = self._options, self._sr
        if self.seed is None:  # from the system, so that forked workers differ too
            options = replace(options, seed=secrets.randbits(63))
        source, beginning = options.open(as_source(clip, sr)), _FirstSeconds(self._length / sr)
        try:
            reading = analyse(source, options, on_block=beginning.add)
        except SilenceError:
            if beginning.has_sound and not beginning.is_whole:
                message = f"{source.name} has no sound that sr={sr} can hold. Raise sr."
                warnings.warn(message, stacklevel=3)
            return beginning.audio(sr)
        for gap in reading.gaps[:1]:
            warnings.warn(f"{source.name}: {gap.reason}", GapWarning, stacklevel=3)
        if beginning.is_whole:
            return beginning.audio(sr)
        return reading.summary(options, quiet=True).y


class _FirstSeconds:
    """The first seconds of a clip, which are the result if it needs no summary."""

    def __init__(self, seconds: float) -> None:
        self.has_sound = False  # anywhere in the clip
        self._blocks: list[Block] = []
        self._room = seconds + 1e-9

    @property
    def is_whole(self) -> bool:
        return self._room >= 0

    def add(self, block: Block) -> None:
        if self.is_whole:
            self._blocks.append(block)
        self._room -= block.seconds
        self.has_sound = self.has_sound or block.samples.std() >= SILENCE

    def audio(self, sr: int) -> Audio:
        resampler = StreamResampler(sr)
        parts = [resampler.push(block.samples, block.sr) for block in self._blocks]
        return np.concatenate([*parts, resampler.flush()])
