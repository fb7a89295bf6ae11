"""From samples as they arrive, in any type and number of channels, to clean floats."""

from typing import Any

import numpy as np

from musum_stream.core.arrays import Audio, Pcm
from musum_stream.core.settings import MAX_CHANNELS
from musum_stream.errors import UsageError

# 240 dB over full scale. Only damage is louder, and its power would overflow a float32.
LOUDEST = 1e12


def as_array(samples: Any) -> Pcm:
    """Return an array, a tensor or nested lists as a numpy array, without a copy if possible."""
    if hasattr(samples, "detach"):  # PyTorch's, which may need gradients or be on another device
        samples = samples.detach().cpu()
        if samples.is_floating_point() and samples.element_size() < 4:  # numpy has no bfloat16
            samples = samples.float()
    try:
        y = np.asarray(samples)
        # pandas and Arrow give channels as an array of arrays.
        y = np.array(y.tolist()) if y.dtype == object else y
    except ValueError as error:
        raise UsageError("the rows of the samples differ in length, or are not numbers.") from error
    return y.astype(np.float32) if y.dtype.kind == "V" and "float" in y.dtype.name else y  # JAX's


def time_first(y: Pcm) -> Pcm:
    """Turn (channels, n) into (n, channels). Time is the longer axis."""
    return y.T if y.ndim == 2 and 0 < y.shape[0] < y.shape[1] else y


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) or getattr(value, "ndim", None) == 0


def split_pair(audio: Any) -> tuple[Any, Any] | None:
    """Return (samples, rate) if this is such a pair. SciPy and Gradio put the rate first."""
    if isinstance(audio, tuple | list) and len(audio) == 2:
        for samples, rate in audio, audio[::-1]:
            if is_number(rate) and (isinstance(samples, list) or getattr(samples, "ndim", 0) > 0):
                return samples, rate
    return None


def check_pcm(block: Pcm) -> None:
    if block.dtype.kind != "f" and (block.dtype.kind not in "iu" or block.dtype.itemsize > 4):
        raise UsageError(
            f"samples must be floats, or integer PCM of 8, 16 or 32 bits, not {block.dtype}."
        )
    if not (block.ndim == 1 or (block.ndim == 2 and 1 <= block.shape[1] <= MAX_CHANNELS)):
        raise UsageError(
            f"audio must have the shape (n,) or (n, channels), with at most {MAX_CHANNELS} "
            f"channels, not {block.shape}. For librosa's (channels, n), pass its transpose."
        )


def clean_channels(block: Pcm) -> tuple[Audio, int]:
    """Return (channels, n) at a full scale of 1, which may be a view, and a count of bad samples.

    Where any channel is NaN, infinite or impossibly loud, all are zero.
    """
    channels = np.atleast_2d(block.T)
    if block.dtype.kind != "f":
        scaled = np.multiply(channels, 2.0 ** (1 - 8 * block.itemsize), dtype=np.float32)
        return scaled - 1 if block.dtype.kind == "u" else scaled, 0
    with np.errstate(over="ignore"):
        channels = channels.astype(np.float32, copy=False)
    flat = channels.ravel("K")
    if np.vdot(flat, flat) < LOUDEST**2:  # one pass, and false for NaN
        return channels, 0
    is_valid = (np.abs(channels) < LOUDEST).all(axis=0)
    return np.where(is_valid, channels, 0), len(is_valid) - int(is_valid.sum())
