"""A worker's part of an evaluation: decode a track once, and measure each of its summaries."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypedDict

import numpy as np
import xxhash

from musum_stream.compose import make_summary
from musum_stream.core.arrays import Audio, Floats
from musum_stream.core.capacity import Capacity, passage_frames, usual_max_duration
from musum_stream.core.frames import measure
from musum_stream.core.gaussian import kl_divergence
from musum_stream.core.render import Selection
from musum_stream.core.settings import DEFAULT_SR, Settings
from musum_stream.core.snapshot import Snapshot
from musum_stream.datasets.evaluation.features import OwnFeatures, mfcc_statistics
from musum_stream.datasets.evaluation.setups import FULL, WITH_EMBEDDER, SetUp
from musum_stream.datasets.tables.track import Track
from musum_stream.datasets.track_reading import for_each, join_reasons
from musum_stream.datasets.workers import Failure
from musum_stream.errors import SourceError
from musum_stream.library.options import SummaryOptions
from musum_stream.library.single_pass import analyse
from musum_stream.methods.embedder import Embedder
from musum_stream.runtime.blas import single_threaded_blas
from musum_stream.sources import Source


class Measurements(TypedDict):
    seconds: float
    whole: bool  # the track is no longer than the summary
    kl: float
    kl_raw: float
    features: list[float]
    gaps: str  # why parts of the track could not be read
    notices: str


@dataclass(frozen=True)
class Measurer:
    seed: int = 0
    embedder: Embedder | None = None
    own_features: OwnFeatures | None = None

    def __call__(self, missing: dict[Track, list[SetUp]]) -> list[list[Measurements] | Failure]:
        return for_each(missing, None, lambda _, setups, source: self.measure(source, setups))

    def measure(self, source: Source, setups: Sequence[SetUp]) -> list[Measurements]:
        options = {setup: self._options(setup) for setup in [FULL, *setups]}
        distinct = list(dict.fromkeys(options.values()))
        reading = analyse(
            source, distinct[0], lambda sr: [each.new_summarizer(sr) for each in distinct[1:]]
        )
        for gap in reading.gaps:
            if gap.is_read_error:  # it may pass, so nothing is cached
                raise SourceError(f"{gap.reason}.")
        snapshots = dict(zip(distinct, reading.snapshots, strict=True))
        whole = snapshots[options[FULL]]
        embedder = self.embedder and _with_cache(self.embedder)
        features = self.own_features or (embedder.mean_of if embedder else mfcc_statistics)
        sr = whole.settings.target_sr

        def measures(setup: SetUp) -> Measurements:
            snapshot = snapshots[options[setup]]
            is_whole, kl, kl_raw = True, 0.0, 0.0
            if setup == FULL:
                length = len(whole.frames) * whole.settings.frame_length
                vector = features(partial(_read_sound, whole), length, sr)
            else:
                y = self._summarize(snapshot, setup, embedder)
                length, vector = len(y), features(lambda start, stop: y[start:stop], len(y), sr)
                is_whole = snapshot.settings.frames_in(setup.duration) >= snapshot.model.count
                # KLs are comparable only at one frame length, so the full clip's is used.
                with single_threaded_blas():
                    found = measure(y, whole.settings)
                kl = kl_divergence(whole.model, found.model)
                kl_raw = kl_divergence(whole.raw, found.raw, ridge=0)
            return Measurements(
                seconds=length / sr,
                whole=is_whole,
                kl=kl,
                kl_raw=kl_raw,
                features=vector.tolist(),
                gaps=join_reasons([gap.reason for gap in reading.gaps]),
                notices=join_reasons(reading.notices),
            )

        return [*map(measures, setups)]

    def _options(self, setup: SetUp) -> SummaryOptions:
        """Keep the whole track. Only the embedder's set-ups may need passages of another length."""
        usual_sr = SummaryOptions(embedder=self.embedder).usual_sr
        # A network's rate holds for every set-up, so that they all hear the same band.
        rate = None if usual_sr == DEFAULT_SR else usual_sr
        if setup.method != WITH_EMBEDDER:
            return SummaryOptions(method="even", frame=setup.frame, target_sr=rate)
        longest = _longest(setup, Settings(usual_sr, setup.frame))
        return SummaryOptions(
            embedder=self.embedder, duration=longest, frame=setup.frame, target_sr=rate
        )

    def _summarize(self, snapshot: Snapshot, setup: SetUp, embedder: Embedder | None) -> Audio:
        method = setup.find_method()
        if setup.method != WITH_EMBEDDER:
            embedder = None
            # `highlights` searches a whole track itself, and would miss sounds in a sample.
            if not (method.whole_track or method.keeps_rare):
                # Give the method the reservoir that `summarize` would have.
                passage = passage_frames(snapshot.settings) if method.passages else 0
                snapshot = snapshot.sampled(Capacity(_longest(setup, snapshot.settings), passage))
        return make_summary(
            snapshot, setup.duration, method, self.seed, embedder=embedder, quiet=True
        ).y


def _longest(setup: SetUp, settings: Settings) -> float:
    return max(setup.duration, usual_max_duration(settings))


def _with_cache(embedder: Embedder) -> Embedder:
    """Return an embedder that remembers its results, since set-ups share most of their windows."""
    known: dict[int, Floats] = {}

    def embed(windows: Audio) -> list[Floats]:
        keys = [xxhash.xxh3_128_intdigest(window.tobytes()) for window in windows]
        if new := [row for row, key in enumerate(keys) if key not in known]:
            known.update(zip([keys[row] for row in new], embedder(windows[new]), strict=True))
        return [known[key] for key in keys]

    return replace(embedder, embed=embed)


def _read_sound(whole: Snapshot, start: int, stop: int) -> Audio:
    """Return a range of samples from a track with its silences removed."""
    length = whole.settings.frame_length
    rows = np.arange(start // length, math.ceil(stop / length))
    return Selection(rows).audio(whole)[start % length :][: stop - start]
