"""A worker's part of an evaluation: decode a track once, and measure each of its summaries."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import numpy as np

from musum_stream.compose import make_summary
from musum_stream.core.arrays import Audio
from musum_stream.core.blas import single_threaded_blas
from musum_stream.core.frames import measure
from musum_stream.core.gaussian import kl_divergence
from musum_stream.core.render import Selection, render
from musum_stream.offline.listening import listen
from musum_stream.offline.setups import FULL, SetUp


class Measures(TypedDict):
    seconds: float
    kl: float
    kl_raw: float
    features: list[float]
    gaps: list[str]  # why parts of the track could not be read


@dataclass(frozen=True)
class Job:
    source: Path
    setups: Sequence[SetUp]
    seed: int


def measure_track(job: Job) -> list[Measures]:
    """Return the measures of each of the job's set-ups."""
    snapshots, gaps = listen(job.source, job.setups)
    whole = snapshots[FULL]

    def measures(setup: SetUp) -> Measures:
        if setup == FULL:
            y = render(whole, Selection(np.arange(len(whole.frames))))
        else:
            y = make_summary(snapshots[setup], setup.duration, setup.find_method(), job.seed).y
        # One analysis judges all: the KLs of different frame lengths could not be compared.
        found = measure(y, whole.settings)
        return Measures(
            seconds=len(y) / whole.settings.target_sr,
            kl=0 if setup == FULL else kl_divergence(whole.model, found.model),
            kl_raw=0 if setup == FULL else kl_divergence(whole.raw, found.raw, ridge=0),
            features=mfcc_statistics(y, whole.settings.target_sr),
            gaps=gaps,
        )

    with single_threaded_blas():
        return [measures(setup) for setup in job.setups]


def mfcc_statistics(y: Audio, sr: int) -> list[float]:
    """The means and deviations of librosa's 20 MFCCs: a user's analysis, not one of ours."""
    import librosa

    mfcc = librosa.feature.mfcc(y=y, sr=sr)
    return [*mfcc.mean(axis=1).tolist(), *mfcc.std(axis=1).tolist()]
