"""A summary: its audio, what it lost, and how it is written."""

from __future__ import annotations

import base64
import io
import math
import os
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import IO, TYPE_CHECKING, Any

import numpy as np
from numpy.linalg import norm
from numpy.typing import ArrayLike

from musum_stream.core.arrays import Audio, Floats
from musum_stream.core.frames import Measurement, measure
from musum_stream.core.gaussian import Gaussian, kl_divergence
from musum_stream.core.highlights import Highlight
from musum_stream.core.locations import Location
from musum_stream.core.mixing import Mixer
from musum_stream.core.pcm import as_array, check_pcm, clean_channels
from musum_stream.core.render import Piece, Spans, join, split
from musum_stream.core.settings import Settings, check_rate
from musum_stream.core.speakers import Speakers, channel_mask
from musum_stream.errors import OutputError, UsageError
from musum_stream.formats.audio import SMALLER, Encoding, find_encoding, known_suffix
from musum_stream.formats.files import StrPath, atomic_write, check_distinct
from musum_stream.formats.tags import Origin as Origin
from musum_stream.formats.tags import Tags
from musum_stream.runtime.blas import single_threaded_blas
from musum_stream.version import __version__

if TYPE_CHECKING:
    from musum_stream.sources import Gap

STEADY_FRAMES = 54  # twice the model's size: with fewer, its covariance is barely determined
# Clipping more than this share of the samples changes the sound, even if the KL prefers it.
MOST_CLIPPED = 0.1
TOLERATED_LOSS = 1.1  # times the KL, for the sake of writing 16 bits
NO_LOSS = 1e-3  # a KL this small is as good as that of the whole source
LENGTH_TOLERANCE = 0.1  # seconds by which a stem may be shorter, since codecs pad differently
TRANSPARENT = 1e-3  # an encoding error this far below the signal (60 dB) is not measured again


@dataclass(frozen=True, eq=False)
class Summary:
    """A few seconds cut from a source, which programs can analyse instead of the whole."""

    y: Audio  # (n,) mono, or (n, channels) with `keep_channels`
    times: Floats  # each frame's start in the source, in seconds
    settings: Settings
    method: str
    seed: int
    kl_random: float  # the KL of the same amount of audio chosen at random, for comparison
    heard: float  # seconds of audio that were summarized
    silent: float  # seconds of that which were silence
    original: Gaussian  # the source's log-mel model
    original_raw: Gaussian  # the model of its raw samples
    length: float | None = None  # the file's seconds, if it was skimmed
    spans: Spans = ()  # (start, end) in the source of each unbroken stretch
    pieces: tuple[Piece, ...] = ()  # how those were joined
    locations: tuple[Location, ...] = ()  # (file, start, end) of each span, if it is from files
    speakers: Speakers = ()  # of each channel, if they were kept, such as ("FL", "FR", "LFE")
    embedder: str | None = None  # the name of the network that chose it
    clip: float | None = None  # the seconds of every piece, if they were cut to one length
    highlights: tuple[Highlight, ...] = ()  # the sounds that stand out, each with its `piece`
    origin: Origin = field(default=Origin())
    gain: float = 1.0  # under 1 if the level was lowered to avoid clipping in a file
    gaps: tuple[Gap, ...] = ()  # what `summarize` found lost or damaged in the source
    source: StrPath | None = None  # the source's file, which `write` must not overwrite

    # The rest are set only if an embedder made the choice.
    source_embedding: Floats | None = None  # (d,): the source's mean embedding
    embedding_loss: float | None = None  # the squared distance of our mean embedding from that
    embedding_loss_crops: float | None = None  # the same for evenly spaced crops
    embedding_loss_estimated: bool | None = None  # true if the network saw a sample of the source
    measure_embedding_loss: Callable[[Audio, int], float] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Leave the network out of a pickle: it may be large, or not picklable."""
        return vars(self) | {"measure_embedding_loss": None}

    @property
    def skimmed(self) -> bool:
        """True if only stretches of the file were decoded, so that the losses are estimates."""
        return self.length is not None

    @property
    def sr(self) -> int:
        return self.settings.target_sr

    @property
    def duration(self) -> float:
        return len(self.y) / self.sr

    @property
    def clips(self) -> list[Audio]:
        """The part of `y` that each span gave, with any fades as stored. These are views of `y`."""
        return split(self.y, (piece.length for piece in self.pieces))

    @property
    def model(self) -> Gaussian:
        """The log-mel model of `y`, or of its mix if it has channels."""
        return self._measured.model

    @property
    def kl(self) -> float:
        """The loss in nats: KL(source ‖ summary) over log-mel features."""
        return kl_divergence(self.original, self.model)

    @property
    def kl_raw(self) -> float:
        """The KL over raw samples instead of log-mel features."""
        return kl_divergence(self.original_raw, self._measured.raw, ridge=0)

    @property
    def steady(self) -> bool:
        """Whether there are enough frames for the KL to be reliable."""
        return bool(self.model.count >= STEADY_FRAMES)

    @property
    def _mix(self) -> Audio:
        if self.y.ndim == 1:
            return self.y
        mixer = Mixer(self.sr)
        return np.concatenate([mixer.mix(self.y), mixer.flush()])

    @property
    def _measured(self) -> Measurement:
        # Before Python 3.12, cached_property holds a lock that a forked process would inherit.
        if "_measurement" not in vars(self):
            with single_threaded_blas():
                vars(self)["_measurement"] = measure(self._mix, self.settings)
        return vars(self)["_measurement"]

    def delayed(self, seconds: float) -> Summary:
        """Return this summary with `seconds` added to all of its times in the source."""
        spans = tuple((start + seconds, end + seconds) for start, end in self.spans)
        pieces = tuple(piece._replace(start=piece.start + seconds) for piece in self.pieces)
        highlights = tuple(highlight.delayed(seconds) for highlight in self.highlights)
        times = self.times + seconds
        return replace(self, times=times, spans=spans, pieces=pieces, highlights=highlights)

    def apply(self, y: ArrayLike, sr: int) -> Audio:
        """Make the same cuts and fades in other audio that is aligned with the source.

        Args:
            y: Audio such as a stem, whose first sample is at the source's time 0. Its shape is
                (n,), (n, channels) or (channels, n), and the result has the same layout.
            sr: Its sample rate, in Hz. The result has this rate too.
        """
        y, sr = as_array(y), check_rate(sr)
        if y.ndim == 2 and 0 < y.shape[0] < y.shape[1]:
            return self.apply(y.T, sr).T
        check_pcm(y)
        if not self.spans:
            raise UsageError("this summary does not record where in the source it is from.")
        if (needed := max(end for _, end in self.spans)) > len(y) / sr + LENGTH_TOLERANCE:
            raise UsageError(
                f"the audio lasts {len(y) / sr:.2f} s at {sr} Hz, but the summary uses its source "
                f"up to {needed:.2f} s. It must be aligned with the whole source."
            )

        def read(start: float, before: int, length: int) -> Audio:
            first = round(start * sr) - before
            inside, _ = clean_channels(y[max(first, 0) : first + length])
            padded = np.zeros((length, len(inside)), np.float32)
            padded[max(-first, 0) :][: inside.shape[1]] = inside.T
            return padded.reshape(length, *y.shape[1:])

        return join(self.pieces, read, sr / self.sr)

    def write(self, path: StrPath | IO[bytes], encoding: str | None = None) -> Summary:
        """Write to a path or a binary file object, and return the summary as it was stored.

        With no `encoding`, the file's suffix decides the format, and `encode` the bits.
        """
        if isinstance(path, str | os.PathLike):
            check_distinct(path, self.source)
            data, written = self.encode(encoding, find_encoding(encoding, path).suffix)
            with atomic_write(path) as file:
                file.write(data)
        elif isinstance(path, io.TextIOBase):
            raise UsageError("the file is open as text. Open it with mode 'wb'.")
        else:
            data, written = self.encode(encoding, known_suffix(getattr(path, "name", "")))
            path.write(data)
        return written

    def to_wav(self) -> bytes:
        """Return the bytes of a 32-bit float WAV file."""
        return self.encode("wav")[0]

    def encode(self, encoding: str | None = None, suffix: str = ".wav") -> tuple[bytes, Summary]:
        """Return the bytes of a tagged file, and the summary that decoding them gives.

        Args:
            encoding: "wav" (32-bit float), "wav16", "flac" (24-bit), "flac16" or "opus". By
                default 16 bits are used, unless that would raise the loss by over a tenth.
            suffix: The kind of file, if no encoding is given.
        """
        codec = find_encoding(encoding, None if encoding else f"summary{suffix}")
        codec.check_rate(self.sr)
        codec.check_channels(channels := math.prod(self.y.shape[1:]))
        smaller = None if encoding else SMALLER.get(codec.name)
        if smaller and (stored := self._if_harmless(smaller)):
            codec, gain, (decoded, checksum) = smaller, 1.0, stored
        else:
            gain = self._best_gain(codec)
            decoded, checksum = self._round_trip(codec, gain)
        if not decoded.model.count:
            raise OutputError(f"this audio is so quiet that {codec.name} would hold only silence.")
        if self.embedder and norm(decoded.y - self.y) > TRANSPARENT * norm(self.y):
            loss_of = self.measure_embedding_loss
            loss = loss_of(decoded._mix, self.sr) if loss_of else None
            decoded = replace(decoded, embedding_loss=loss)
        comment, extra = decoded._tags(codec, checksum).to_texts()
        mask = channel_mask(self.speakers) if len(self.speakers) == channels else 0
        return codec.encode(self.y, self.sr, gain, comment, extra, mask), decoded

    def _if_harmless(self, codec: Encoding) -> tuple[Summary, str] | None:
        """Return the round trip at the same level, unless it would add much to the loss."""
        decoded, checksum = self._round_trip(codec, 1.0)
        if self._clipped_share > MOST_CLIPPED or not decoded.model.count:
            return None
        is_harmless = decoded.kl <= max(TOLERATED_LOSS * self.kl, NO_LOSS)
        return (decoded, checksum) if is_harmless else None

    @property
    def _clipped_share(self) -> float:
        return float(np.mean((self.y > 1) | (self.y < -1)))

    def _best_gain(self, codec: Encoding) -> float:
        """Keep the level, unless clipping the peaks would lose more than lowering it does."""
        peak = float(max(self.y.max(), -self.y.min()))
        if peak <= 1 or not codec.clips:
            return 1.0
        if self._clipped_share > MOST_CLIPPED:
            return 1 / peak

        def loss(gain: float) -> float:
            decoded, _ = self._round_trip(codec, gain)
            return decoded.kl if decoded.model.count else np.inf

        return min(1.0, 1 / peak, key=loss)

    def _round_trip(self, codec: Encoding, gain: float) -> tuple[Summary, str]:
        y, checksum = codec.round_trip(self.y, self.sr, gain)
        return (self if y is self.y else replace(self, y=y, gain=self.gain * gain)), checksum

    @property
    def _is_from_one_file(self) -> bool:
        times = [location[1:] for location in self.locations]
        return len(times) == len(self.spans) and np.allclose(times, self.spans, rtol=0, atol=1e-3)

    def _tags(self, codec: Encoding, checksum: str) -> Tags:
        shared = {each.name for each in fields(Tags)} & set(dir(self))
        if self._is_from_one_file:  # the spans then say it all
            shared.remove("locations")
        return Tags(
            **{name: getattr(self, name) for name in shared},
            version=__version__,
            encoding=codec.name,
            samples=len(self.y),
            channels=self.y.shape[1] if self.y.ndim == 2 else None,
            checksum=checksum,
        )

    def __repr__(self) -> str:
        return (
            f"Summary(duration={self.duration:.4g}, kl={self.kl:.3g}, sr={self.sr}, "
            f"method={self.method!r}, heard={round(self.heard, 3)})"
        )

    def _repr_html_(self) -> str:
        """Show an audio player in a notebook."""
        wav = base64.b64encode(self.to_wav()).decode()
        return (
            f'<audio controls src="data:audio/wav;base64,{wav}"></audio>'
            f"<div>{self.duration:.1f} s of {self.heard:.1f} s, KL {self.kl:.3g}</div>"
        )
