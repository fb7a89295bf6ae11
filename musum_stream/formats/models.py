"""A model as bytes: little-endian doubles, the mean and then the scatter's upper triangle."""

import numpy as np

from musum_stream.core.features import BANDS
from musum_stream.core.gaussian import Gaussian
from musum_stream.formats.state import LOG_RANGE

_UPPER = np.triu_indices(BANDS)


def encode_model(model: Gaussian) -> bytes | None:
    """Return None for an empty model. The count of frames is not included."""
    numbers = np.concatenate([model.mean, model.scatter[_UPPER]])
    return numbers.astype("<f8").tobytes() if model.count else None


def decode_model(frames: int, blob: bytes | None) -> Gaussian:
    """Undo `encode_model`. Raise ValueError for numbers that no audio could give."""
    if blob is None:
        return Gaussian.empty(BANDS)
    if not (isinstance(frames, int) and isinstance(blob, bytes)):
        raise ValueError("a model has the wrong type")
    mean, upper = np.split(np.frombuffer(blob, "<f8"), [BANDS])
    if len(upper) != len(_UPPER[0]):
        raise ValueError("a model has the wrong size")
    if not (np.abs(mean).max() <= LOG_RANGE and np.abs(upper).max() < frames * LOG_RANGE**2):
        raise ValueError("a model holds impossible values")
    scatter = np.empty((BANDS, BANDS))
    scatter[_UPPER] = scatter.T[_UPPER] = upper
    return Gaussian(frames, mean.copy(), scatter)
