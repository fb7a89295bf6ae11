"""The table of methods. Each chooses k frames of a snapshot's audio, or as many samples."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

from numpy.random import Generator

from musum_stream.core.arrays import Indices
from musum_stream.core.render import Selection, Splice
from musum_stream.core.settings import DEFAULT_SR, TargetRate, check_range
from musum_stream.core.snapshot import Snapshot
from musum_stream.errors import UsageError
from musum_stream.methods import highlights, sampler
from musum_stream.methods.baselines import phrases, rankers, sections, uniform
from musum_stream.methods.embedder import Embedder
from musum_stream.methods.excerpts import clips
from musum_stream.methods.excerpts import select as excerpts
from musum_stream.methods.refined import select as refined

Select: TypeAlias = Callable[[Snapshot, int, Generator], Selection | Splice]
SelectClips: TypeAlias = Callable[[clips.Clips, int, Generator], Indices | Splice]


@dataclass(frozen=True)
class Method:
    name: str
    select: Select  # given k >= 1, and unless it takes passages, k <= len(frames)
    whole_track: bool = False  # it needs every frame, and not a reservoir's sample
    passages: bool = False  # it needs seconds of unbroken audio, and not single frames
    select_quickly: Select = sampler.select
    select_clips: SelectClips | None = None  # given 1 <= count <= len(clips); None if it cannot
    takes_embedder: bool = False  # a network can make the choice instead
    keeps_rare: bool = False  # it needs the analysis to find highlights, and its KL means nothing

    @property
    def sketch(self) -> Method:
        """A much quicker stand-in, for the internal summaries that the online KL is measured by."""
        return replace(self, select=self.select_quickly)


RANKERS: dict[str, phrases.Ranker] = {
    "lexrank": rankers.lexrank,
    "grasshopper": rankers.grasshopper,
    "lsa": rankers.lsa,
    "mmr": rankers.mmr,
    "support-sets": rankers.support_sets,
}


def phrase_method(name: str, vocabulary: float = phrases.DEFAULT_VOCABULARY) -> Method:
    """Return one of RANKERS as a method, with this share of a track's terms as its vocabulary."""
    check_range("the vocabulary", vocabulary, 0.001, 1)
    select = partial(phrases.select, rank=RANKERS[name], vocabulary=vocabulary)
    return Method(name, select, whole_track=True)


def _passage_method(name: str, select: Select, select_clips: SelectClips) -> Method:
    return Method(
        name, select, passages=True, select_quickly=excerpts.even_crops, select_clips=select_clips
    )


METHODS = {
    method.name: method
    for method in [
        Method("refined", refined.select, select_quickly=refined.sketch),
        replace(
            _passage_method("excerpts", excerpts.select, clips.by_descriptors), takes_embedder=True
        ),
        replace(
            _passage_method("highlights", highlights.select, highlights.select_clips),
            keeps_rare=True,
        ),
        Method("gaussian", sampler.select),
        Method("gaussian-no-shift", partial(sampler.select, mean_shift=False)),
        _passage_method("crops", excerpts.even_crops, clips.evenly),
        _passage_method("random-crops", excerpts.random_crops, clips.randomly),
        Method("random", uniform.random),
        Method("even", uniform.even, whole_track=True),
        Method("beginning", sections.beginning, whole_track=True),
        Method("middle", sections.middle, whole_track=True),
        Method("end", sections.end, whole_track=True),
        Method("avs", sections.average_similarity, whole_track=True),
        *map(phrase_method, RANKERS),
    ]
}
DEFAULT_METHOD = "refined"


def find_method(method: str | Method) -> Method:
    if isinstance(method, Method):
        return method
    name = method.strip().lower().replace("_", "-")
    if name not in METHODS:
        raise UsageError(f"there is no method {method!r}. Choose from {', '.join(METHODS)}.")
    return METHODS[name]


def resolve_method(
    method: str | Method | None = None,
    embedder: Embedder | None = None,
    target_sr: TargetRate | None = None,
    clip: float | None = None,
) -> tuple[Method, TargetRate]:
    """Fill in the method and the rate, and refuse options that do not go together.

    An embedder or a clip implies excerpts. The rate is by default no less than the embedder's.

    >>> network = Embedder(lambda windows: windows, sr=48000, window=1)
    >>> method, rate = resolve_method(embedder=network)
    >>> method.name, rate
    ('excerpts', 48000)
    """
    if method is None:
        method = DEFAULT_METHOD if embedder is None and clip is None else "excerpts"
    found, rate = find_method(method), DEFAULT_SR
    if clip is not None and found.select_clips is None:
        raise UsageError(
            f"{found.name} cannot make clips of one length. Use --method excerpts, highlights "
            "or crops, or leave out --clip."
        )
    if embedder is not None:
        _check_embedder(embedder, found, clip)
        rate = max(rate, embedder.sr)
    return found, rate if target_sr is None else target_sr


def _check_embedder(embedder: Embedder, method: Method, clip: float | None) -> None:
    if not isinstance(embedder, Embedder):
        raise UsageError(
            f"the embedder is a {type(embedder).__name__}. Give an Embedder(function, sr=, "
            "window=), or Embedder.from_pretrained(name)."
        )
    if not method.takes_embedder:
        raise UsageError(f"an embedder chooses excerpts, so it cannot work with {method.name}.")
    if clip is not None and not math.isclose(clip, embedder.window):
        raise UsageError(
            f"the embedder {embedder.name} takes windows of {embedder.window:g} s, so it cannot "
            f"choose clips of {clip:g} s. Use --clip {embedder.window:g}, or an Embedder with "
            f"window={clip:g}."
        )
