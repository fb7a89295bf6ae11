"""From frames to points: a frame heard by itself, or rendered between its neighbours."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from musum_stream.core.arrays import Audio, Floats, Indices
from musum_stream.core.render import Selection, render
from musum_stream.core.snapshot import Snapshot
from musum_stream.methods.refined.views import Analysis, Samples, View, Windows

CONTEXT = 2  # frames on each side: a neighbour's windows hear its fade into the next one too
BATCH_SAMPLES = 2**19  # of snippets analysed at a time, which bounds memory

Features = dict[Analysis, Floats]  # each is (rows × windows, features)


class Listener:
    """Hears a stream's frames through some views.

    Points come as a list with one array for each view, of the shape (rows, windows, d).
    """

    def __init__(self, snapshot: Snapshot, views: list[View], fade: int) -> None:
        self.snapshot = snapshot
        self.views = views
        self.fade = fade
        features = self._own_features()
        self.targets = [view.aim(features[view.analysis]) for view in views]
        # As in the source. A guess from a frame's middle windows is about as good as from all.
        self.own_points = [_middle(each) for each in self._points(features, len(snapshot.frames))]

    def hear(
        self, picks: Indices, slots: Indices, rows: Indices, which: Callable[[Windows], Indices]
    ) -> list[Floats]:
        """Render each row in its slot of the picks, and return the points of some windows there."""
        length = self.snapshot.settings.frame_length
        passages = picks.take(slots[:, None] + np.arange(-CONTEXT, CONTEXT + 1), mode="wrap")
        passages[:, CONTEXT] = rows

        def rendered(batch: Indices) -> Audio:
            audio = render(self.snapshot, Selection(batch.ravel(), self.fade))
            return audio.reshape(len(batch), -1)

        def starts(windows: Windows) -> Indices:
            return CONTEXT * length + windows.starts(which(windows), length)

        features = _analyse(map(rendered, self._batches(passages)), self.views, starts)
        return self._points(features, len(rows))

    def _own_features(self) -> Features:
        frames, settings = self.snapshot.frames, self.snapshot.settings

        def starts(windows: Windows) -> Indices:
            """A frame's own windows, or one in the centre if its snippet cannot hold them."""
            own = settings.margin + windows.starts(windows.own(), settings.frame_length)
            return own if own[0] >= 0 else np.array([(settings.snippet_length - windows.size) // 2])

        snippets = map(frames.audio, self._batches(np.arange(len(frames))))
        model, *others = self.views  # the frames come with their features in the model's view
        return {model.analysis: frames.features} | _analyse(snippets, others, starts)

    def _points(self, features: Features, rows: int) -> list[Floats]:
        return [
            target.points(features[view.analysis]).reshape(
                rows, len(features[view.analysis]) // rows, -1
            )
            for view, target in zip(self.views, self.targets, strict=True)
        ]

    def _batches(self, rows: Indices) -> list[Indices]:
        count = math.ceil(rows.size * self.snapshot.settings.snippet_length / BATCH_SAMPLES)
        return np.array_split(rows, min(count, len(rows)))


def _analyse(
    batches: Iterable[Audio], views: list[View], starts: Callable[[Windows], Indices]
) -> Features:
    """Run the views' analyses, each once, on batches of (rows, samples) audio."""
    found: dict[Analysis, list[Floats]] = {view.analysis: [] for view in views}
    positions = {analysis.windows: starts(analysis.windows) for analysis in found}
    for audio in batches:
        samples = {windows: _cut(audio, at, windows.size) for windows, at in positions.items()}
        for analysis, parts in found.items():
            parts.append(analysis.features(samples[analysis.windows]))
    return {analysis: np.concatenate(parts) for analysis, parts in found.items()}


def _middle(points: Floats) -> Floats:
    spare = points.shape[1] // 4
    return points[:, spare : points.shape[1] - spare].copy()


def _cut(audio: Audio, starts: Indices, size: int) -> Samples:
    windows = np.concatenate([audio[:, start : start + size] for start in starts], axis=1)
    return Samples(windows.reshape(-1, size))
