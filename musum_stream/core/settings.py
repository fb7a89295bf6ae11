"""The settings of the analysis, and the limits on everything that a user can set."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias, cast

from musum_stream.errors import UsageError

TargetRate: TypeAlias = int | Literal["native"]

DEFAULT_SR = 22050
DEFAULT_FRAME = 0.05
DEFAULT_FRAME_LENGTH = 1102
DEFAULT_MARGIN = 473  # a frame and its two margins hold one window of 2,048 samples

MAX_CHANNELS = 64
MAX_DURATION = 600
MIN_CLIP, MAX_CLIP = 0.1, 60  # seconds; the default reservoir holds only 12 clips of a minute
MIN_FRAME_LENGTH = 64  # fewer samples leave mel bands empty


def check_range(what: str, value: float, lowest: float, highest: float, unit: str = "") -> None:
    if not (isinstance(value, Real) and lowest <= value <= highest):
        limits = f"{lowest:,} and {highest:,} {unit}".rstrip()
        raise UsageError(f"{what} must be between {limits}, not {value}.")


def check_whole(what: str, value: int, lowest: int, highest: int) -> None:
    if not isinstance(value, Integral):
        raise UsageError(f"{what} must be a whole number, not {value!r}.")
    check_range(what, value, lowest, highest)


def check_rate(sr: float, what: str = "the sample rate", highest: int = 768_000) -> int:
    if getattr(sr, "shape", None) in ((), (1,)):  # a formatted data set gives a tensor or an array
        sr = cast(Any, sr).item()
    check_range(what, sr, 1000, highest, "Hz")
    if sr != int(sr):
        raise UsageError(f"{what} must be a whole number of Hz, not {sr}.")
    return int(sr)


def check_duration(duration: float) -> None:
    check_range("the duration", duration, 0.001, MAX_DURATION, "seconds")


@dataclass(frozen=True)
class Settings:
    """The analysis: the rate that audio is brought to, and the length of a frame in seconds."""

    target_sr: int = DEFAULT_SR
    frame: float = DEFAULT_FRAME

    def __post_init__(self) -> None:
        target_sr = check_rate(self.target_sr, "the target rate")
        check_range("the frame", self.frame, 0.005, 2, "seconds")
        # Plain numbers, whatever came in, so that settings compare and store alike.
        object.__setattr__(self, "target_sr", target_sr)
        object.__setattr__(self, "frame", float(self.frame))
        if self.frame_length < MIN_FRAME_LENGTH:
            raise UsageError(
                f"a frame of {self} is under {MIN_FRAME_LENGTH} samples. Raise one of the two."
            )

    @classmethod
    def for_input(cls, sr: int, target_sr: TargetRate, frame: float) -> "Settings":
        """Return the settings for audio at `sr`, which is what "native" stands for."""
        return cls(sr if target_sr == "native" else target_sr, frame)

    def __str__(self) -> str:
        return f"{self.frame:g} s at {self.target_sr} Hz"

    @property
    def frame_length(self) -> int:
        """Samples in a frame."""
        return int(round(self.target_sr * self.frame, 6))

    @property
    def frame_seconds(self) -> float:
        """The exact length of a frame, which is a whole number of samples."""
        return self.frame_length / self.target_sr

    @property
    def margin(self) -> int:
        """Samples kept on each side of a frame, for crossfades and longer windows."""
        return self.scaled(DEFAULT_MARGIN)

    @property
    def snippet_length(self) -> int:
        """Samples in a frame with its margins."""
        return self.frame_length + 2 * self.margin

    def scaled(self, samples: int) -> int:
        """Convert a length that suits the default frame to one that suits this frame."""
        return round(samples * self.frame_length / DEFAULT_FRAME_LENGTH)

    def frames_in(self, seconds: float) -> int:
        """Return the nearest number of frames, and at least one."""
        return max(1, round(seconds / self.frame_seconds))
