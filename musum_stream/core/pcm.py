"""From samples as they arrive, in any type and number of channels, to clean floats."""

import numpy as np

from musum_stream.core.arrays import Audio, Pcm
from musum_stream.core.settings import MAX_CHANNELS
from musum_stream.errors import UsageError

# 240 dB over full scale. Only damage is louder, and its power would overflow a float32.
LOUDEST = 1e12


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
