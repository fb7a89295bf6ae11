"""A summary: its audio, what it lost, and how it is written."""

from __future__ import annotations

import base64
import io
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import soundfile

from musum_stream.core.arrays import Audio, Floats
from musum_stream.core.blas import single_threaded_blas
from musum_stream.core.frames import Measurement, measure
from musum_stream.core.gaussian import Gaussian, kl_divergence
from musum_stream.core.settings import Settings
from musum_stream.errors import OutputError, UsageError
from musum_stream.store.files import StrPath, atomic_write, check_distinct

if TYPE_CHECKING:
    from musum_stream.sources import Gap

FORMATS = (".wav", ".flac")
STEADY_FRAMES = 54  # twice the model's size: with fewer, its covariance is barely determined
FLAC_FULL_SCALE = 2**23
MOST_CLIPPED = 0.01  # loud masters decode to a few samples over full scale; more is another sound


@dataclass(frozen=True)
class Origin:
    """What a summary is of, as its tags say."""

    name: str | None = None  # without folders or secrets
    digest: str | None = None  # tells a file from its namesakes
    state: str | None = None  # stands for the state that it was made with


@dataclass(frozen=True, eq=False)
class Summary:
    """A few seconds of a source's own frames, for machines to analyse in its place."""

    y: Audio = field(repr=False)  # (n,) mono
    times: Floats = field(repr=False)  # each frame's start in the source, in seconds
    settings: Settings
    method: str
    seed: int
    kl_random: float  # the loss of as many frames picked at random, for scale
    heard: float  # seconds of audio that it stands for
    silent: float  # seconds of that which were silence
    original: Gaussian = field(repr=False)  # the source's log-mel model
    original_raw: Gaussian = field(repr=False)  # and that of its samples
    spans: tuple[
        tuple[float, float], ...
    ] = ()  # (start, end) in the source of each unbroken stretch
    embedder: str | None = None  # the name of the network that chose it
    origin: Origin = field(default=Origin(), repr=False)
    gaps: tuple[Gap, ...] = ()  # what `summarize` found lost or damaged in the source
    source: StrPath | None = field(default=None, repr=False)  # the file that it must not replace

    @property
    def sr(self) -> int:
        return self.settings.target_sr

    @property
    def duration(self) -> float:
        return len(self.y) / self.sr

    @property
    def model(self) -> Gaussian:
        """The log-mel model of `y`."""
        return self._measured.model

    @property
    def kl(self) -> float:
        """The loss in nats: KL(source ‖ summary) over log-mel features."""
        return kl_divergence(self.original, self.model)

    @property
    def kl_raw(self) -> float:
        """The same over the samples themselves."""
        return kl_divergence(self.original_raw, self._measured.raw, ridge=0)

    @property
    def steady(self) -> bool:
        """Are there enough frames for the KL to mean much?"""
        return self.model.count >= STEADY_FRAMES

    @cached_property
    def _measured(self) -> Measurement:
        with single_threaded_blas():
            return measure(self.y, self.settings)

    def write(self, path: StrPath) -> Summary:
        """Write 32-bit float WAV or 24-bit FLAC, and return the summary as the file holds it."""
        check_distinct(path, self.source)
        if audio_format(path) == ".flac":
            written = self._quantised()
            data = _encode(written.y, self.sr, "FLAC", "PCM_24")
        else:
            written, data = self, self.to_wav()
        with atomic_write(path) as file:
            file.write(data)
        return written

    def to_wav(self) -> bytes:
        """Return the bytes of a 32-bit float WAV file."""
        data = bytearray(_encode(self.y, self.sr, "WAV", "FLOAT"))
        # libsndfile stamps the time into a PEAK chunk; equal audio should make equal files.
        if (peak := data.find(b"PEAK", 0, data.index(b"data"))) >= 0:
            data[peak + 12 : peak + 16] = bytes(4)
        return bytes(data)

    def _quantised(self) -> Summary:
        if np.mean(np.abs(self.y) > 1) > MOST_CLIPPED:
            raise OutputError("FLAC would clip this audio, which is over full scale. Write a .wav.")
        steps = np.clip(np.rint(self.y * FLAC_FULL_SCALE), -FLAC_FULL_SCALE, FLAC_FULL_SCALE - 1)
        return replace(self, y=(steps / FLAC_FULL_SCALE).astype(np.float32))

    def _repr_html_(self) -> str:
        """Play in a notebook."""
        wav = base64.b64encode(self.to_wav()).decode()
        return (
            f'<audio controls src="data:audio/wav;base64,{wav}"></audio>'
            f"<div>{self.duration:.1f} s of {self.heard:.1f} s, KL {self.kl:.3g}</div>"
        )


def _encode(y: Audio, sr: int, container: str, subtype: str) -> bytes:
    buffer = io.BytesIO()
    try:
        soundfile.write(buffer, y, sr, subtype, format=container)
    except soundfile.LibsndfileError as error:
        raise OutputError(f"{container} cannot hold audio at {sr} Hz. Write a .wav.") from error
    return buffer.getvalue()


def audio_format(path: StrPath) -> str:
    """Return the suffix that says how `path` is written. With none, such as /dev/null, WAV."""
    suffix = Path(path).suffix.lower() or ".wav"
    if suffix not in FORMATS:
        raise UsageError(
            f"cannot write {path}: a summary is .wav or .flac. "
            "A lossy format would change what it measures."
        )
    return suffix
