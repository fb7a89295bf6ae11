"""The search: swap frames for others, and keep the swaps that lower the rendered audio's loss."""

from functools import partial

import numpy as np
from numpy.random import Generator

from musum_stream.core.arrays import Floats, Indices
from musum_stream.core.gaussian import Gaussian
from musum_stream.core.render import Selection, render
from musum_stream.core.snapshot import Snapshot
from musum_stream.methods.refined.guesses import guess_changes, strangeness
from musum_stream.methods.refined.loss import Loss, Target
from musum_stream.methods.refined.views import View, hear, starts_in_snippet

ROUNDS = 40
TRIALS = 64
CANDIDATES = 1024
SPACING = 3
BATCH = 64
PASSAGE = np.arange(-2, 3)


class Search:
    def __init__(self, snapshot: Snapshot, views: list[View], start: Selection) -> None:
        self.snapshot, self.views, self.fade = snapshot, views, start.fade
        self.picks = start.indices.copy()
        frames = snapshot.frames
        starts = partial(starts_in_snippet, settings=snapshot.settings)
        batches = [
            hear(views, frames.audio(slice(row, row + BATCH)), starts)
            for row in range(0, len(frames), BATCH)
        ]
        self.targets, self.own = [], []
        for view, parts in zip(views, zip(*batches, strict=True), strict=True):
            features = np.concatenate(parts)
            model = view.known or Gaussian.fit(features.reshape(-1, features.shape[-1]))
            self.targets.append(Target(model, view.ridge))
            self.own.append(self.targets[-1].points(features))
        spread = np.sqrt(np.trace(snapshot.model.covariance) + 1e-4)
        self.timbres = ((frames.features - snapshot.model.mean) / spread).astype(np.float32)
        k = len(self.picks)
        self.touched = []
        self.heard = []
        slots = np.arange(k)
        batches = [
            self.listen(slots[row : row + BATCH], self.picks[row : row + BATCH], 0)
            for row in range(0, k, BATCH)
        ]
        for view, parts in zip(views, zip(*batches, strict=True), strict=True):
            points = np.concatenate(parts)
            self.heard.append(points.reshape(-1, points.shape[-1]))
            rows = points.shape[1]
            reach = view.windows.reach * rows // view.windows.per_frame
            self.touched.append(
                (slots[:, None] * rows + np.arange(-reach, rows + reach)) % (k * rows)
            )
        self.losses = [
            Loss.of(heard, target, view.weight)
            for heard, target, view in zip(self.heard, self.targets, views, strict=True)
        ]

    def listen(self, slots: Indices, rows: Indices, reach: int = 1) -> list[Floats]:
        length = self.snapshot.settings.frame_length
        passages = self.picks[(slots[:, None] + PASSAGE) % len(self.picks)]
        passages[:, 2] = rows
        audio = render(self.snapshot, Selection(passages.ravel(), self.fade))
        heard = hear(
            self.views,
            audio.reshape(len(slots), -1),
            lambda w: 2 * length + w.starts(w.touched if reach else np.arange(w.per_frame), length),
        )
        return [target.points(x) for target, x in zip(self.targets, heard, strict=True)]

    def improve(self, rng: Generator) -> None:
        k = len(self.picks)
        unused = np.delete(np.arange(len(self.snapshot.frames)), self.picks)
        candidates = rng.permutation(unused)[:CANDIDATES]
        slots = rng.permutation(k // SPACING)[: min(TRIALS, len(candidates))]
        slots = (slots * SPACING + rng.integers(k)) % k
        total = sum(loss.value for loss in self.losses)
        around = (
            self.timbres[self.picks[slots - 1]] + self.timbres[self.picks[(slots + 1) % k]]
        ) / 2
        guesses = strangeness(around, self.timbres[candidates]) * float(2 * np.sqrt(abs(total)) / k)
        for loss, own in zip(self.losses, self.own, strict=True):
            guesses += guess_changes(loss, own[self.picks[slots]], own[candidates], k)
        trials = np.tile(np.arange(len(slots)), TRIALS // len(slots))[: len(candidates)]
        rows = np.empty_like(trials)
        for trial, slot in enumerate(trials):
            best = guesses[slot].argmin()
            guesses[:, best] = np.inf
            rows[trial] = candidates[best]
        slots = slots[trials]
        new = self.listen(slots, rows)
        old = [
            heard[touched[slots]] for heard, touched in zip(self.heard, self.touched, strict=True)
        ]
        changes = np.sum(
            [x.estimate(a, b) for x, a, b in zip(self.losses, old, new, strict=True)], 0
        )
        done = set()
        for trial in np.argsort(changes)[: np.count_nonzero(changes < 0)]:
            slot = slots[trial]
            if slot in done:
                continue
            losses = [
                x.swapped(a[trial], b[trial]) for x, a, b in zip(self.losses, old, new, strict=True)
            ]
            if (value := sum(loss.value for loss in losses)) < total:
                total, self.losses = value, losses
                done.add(slot)
                self.picks[slot] = rows[trial]
                for heard, touched, points in zip(self.heard, self.touched, new, strict=True):
                    heard[touched[slot]] = points[trial]


def search(snapshot: Snapshot, views: list[View], start: Selection, rng: Generator) -> Selection:
    if not SPACING <= len(start.indices) < len(snapshot.frames):
        return start
    state = Search(snapshot, views, start)
    for _ in range(ROUNDS):
        state.improve(rng)
    return Selection(state.picks, start.fade)
