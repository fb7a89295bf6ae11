"""Names for the kinds of array that are passed around, and one product that numpy 1 lacks."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Audio: TypeAlias = NDArray[np.float32]  # samples at a full scale of 1
Pcm: TypeAlias = NDArray[Any]  # samples as they arrive: (n,) or (n, channels), float or integer
Floats: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.intp]
Flags: TypeAlias = NDArray[np.bool_]


def squared_norms(rows: Floats) -> Floats:
    """Return the sum of squares along the last axis."""
    return np.einsum("...i,...i->...", rows, rows)
