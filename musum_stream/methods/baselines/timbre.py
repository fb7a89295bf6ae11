"""How the baselines compare sounds: by the cosine of their cepstra."""

import numpy as np

from musum_stream.core.arrays import Floats

COEFFICIENTS = 12


def mfcc(log_mel: Floats) -> Floats:
    """Return cepstra 1 to 12 of (n, bands) features. The 0th is the level, which must not count."""
    from scipy.fft import dct

    return dct(log_mel.astype(np.float64), norm="ortho")[:, 1 : COEFFICIENTS + 1]


def unit_rows(rows: Floats) -> Floats:
    """Scale each row to length 1, so that dot products are cosines."""
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-30)
