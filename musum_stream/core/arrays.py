"""Names for the kinds of array that are passed around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Audio: TypeAlias = NDArray[np.float32]  # samples at a full scale of 1
Pcm: TypeAlias = NDArray[Any]  # samples as they arrive: (n,) or (n, channels), float or integer
Floats: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.intp]
