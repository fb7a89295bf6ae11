"""Analyses a frame, either as it was in the source or as rendered between new neighbours."""

import math
from collections.abc import Callable

import numpy as np

from musum_stream.core.arrays import Audio, Floats, Indices
from musum_stream.core.render import Selection, render
from musum_stream.core.snapshot import Snapshot
from musum_stream.methods.refined.views import Extractor, Framing, Samples, View
from musum_stream.runtime.cores import side_by_side

CONTEXT = 2  # frames on each side: a neighbour's windows also cover its fade into the next
BATCH_SAMPLES = 2**19  # of snippets analysed at a time, which bounds memory

Features = dict[Extractor, Floats]  # each is (rows × windows, features)


class Analyser:
    """Turns frames into *points*: the vectors, one for each window, that a view's loss is made of.

    Points are returned as a list with a (rows, windows, d) array for each view.
    """

    def __init__(self, snapshot: Snapshot, views: list[View], fade: int) -> None:
        self.snapshot = snapshot
        self.views = views
        self.fade = fade
        features = self._own_features()
        self.targets = [view.make_target(features[view.extractor]) for view in views]
        # Each frame's points in the source. For estimates, its middle windows are enough.
        self.own_points = [_middle(each) for each in self._points(features, len(snapshot.frames))]

    def rendered_points(
        self, picks: Indices, slots: Indices, rows: Indices, which: Callable[[Framing], Indices]
    ) -> list[Floats]:
        """Render each row in its slot of the picks, and return the points of some windows there."""
        length = self.snapshot.settings.frame_length
        contexts = picks.take(slots[:, None] + np.arange(-CONTEXT, CONTEXT + 1), mode="wrap")
        contexts[:, CONTEXT] = rows
        if not self.fade and len(self.views) == 1:  # cuts leave the model's frames as they were
            model = self.views[0].extractor
            frames = contexts[:, CONTEXT + which(model.framing)].ravel()
            return self._points({model: self.snapshot.frames.features[frames]}, len(rows))

        def rendered(batch: Indices) -> Audio:
            audio = render(self.snapshot, Selection(batch.ravel(), self.fade))
            return audio.reshape(len(batch), -1)

        def starts(framing: Framing) -> Indices:
            return CONTEXT * length + framing.starts(which(framing), length)

        features = _analyse(rendered, self._batches(contexts), self.views, starts)
        return self._points(features, len(rows))

    def _own_features(self) -> Features:
        frames, settings = self.snapshot.frames, self.snapshot.settings

        def starts(framing: Framing) -> Indices:
            """Return a frame's windows, or one in the centre if its snippet cannot hold them."""
            own = settings.margin + framing.starts(framing.own(), settings.frame_length)
            return own if own[0] >= 0 else np.array([(settings.snippet_length - framing.size) // 2])

        model, *others = self.views  # the frames come with their features in the model's view
        batches = self._batches(np.arange(len(frames))) if others else []
        return {model.extractor: frames.features} | _analyse(frames.audio, batches, others, starts)

    def _points(self, features: Features, rows: int) -> list[Floats]:
        return [
            target.points(features[view.extractor]).reshape(
                rows, len(features[view.extractor]) // rows, -1
            )
            for view, target in zip(self.views, self.targets, strict=True)
        ]

    def _batches(self, rows: Indices) -> list[Indices]:
        count = math.ceil(rows.size * self.snapshot.settings.snippet_length / BATCH_SAMPLES)
        return np.array_split(rows, min(count, len(rows)))


def _analyse(
    audio_of: Callable[[Indices], Audio],
    batches: list[Indices],
    views: list[View],
    starts: Callable[[Framing], Indices],
) -> Features:
    """Run the views' extractors, each once, on the (rows, samples) audio of each batch."""
    extractors = dict.fromkeys(view.extractor for view in views)
    positions = {each.framing: starts(each.framing) for each in extractors}

    def analyse(batch: Indices) -> Features:
        audio = audio_of(batch)
        samples = {framing: _cut(audio, at, framing.size) for framing, at in positions.items()}
        return {each: each.features(samples[each.framing]) for each in extractors}

    found = side_by_side(analyse, batches)
    return {each: np.concatenate([part[each] for part in found]) for each in extractors}


def _middle(points: Floats) -> Floats:
    spare = points.shape[1] // 4
    return points[:, spare : points.shape[1] - spare].copy()


def _cut(audio: Audio, starts: Indices, size: int) -> Samples:
    windows = np.concatenate([audio[:, start : start + size] for start in starts], axis=1)
    return Samples(windows.reshape(-1, size))
