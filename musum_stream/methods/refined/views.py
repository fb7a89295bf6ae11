"""Views: the statistics that a summary should share with its source, and their weights."""

import numpy as np

from musum_stream.core.arrays import Floats, Indices
from musum_stream.core.gaussian import Gaussian
from musum_stream.core.snapshot import Snapshot
from musum_stream.methods.refined.features import Features
from musum_stream.methods.refined.loss import Loss
from musum_stream.methods.refined.targets import Joint, Marginals, Target, Variances

WEIGHTS = {
    "model": 15,
    "detail": 5,
    "timbre": 3,
    "harmony": 2,
    "marginals": 5,
    "change": 30,
    "level": 500,
}


class View:
    """One target, with the points of every candidate frame.

    Joins change what an analysis finds, and the candidates' points know nothing of them. So the
    view also keeps a *correction*: the moments of a rendered summary, less those of its frames.
    """

    def __init__(self, target: Target, features: Floats, weight: float) -> None:
        self.target = target
        self.weight = weight
        self.points = target.points(features)
        self.correction: Floats | float = 0

    def loss(self, rows: Indices) -> Loss:
        """Estimate the loss of a summary that is made of these candidates."""
        moments = self.target.moments(self.points[..., rows]) + self.correction
        return self.target.loss(moments, len(rows), self.weight)

    def correct(self, rows: Indices, rendered: Floats, share: float) -> None:
        """Move the correction `share` of the way to that of one summary, given its features."""
        own, real = self.points[..., rows], self.target.points(rendered)
        error = self.target.moments(real) - self.target.moments(own)
        self.correction = self.correction + share * (error - self.correction)


def features_by_view(features: Features) -> dict[str, Floats]:
    return {
        "model": features.model,
        "detail": features.short[:, 1:-1],
        "timbre": features.long,
        "harmony": features.chroma,
        "marginals": features.long,
        "change": squared_deltas(features.short),
        "level": features.power,
    }


def squared_deltas(short: Floats) -> Floats:
    """Return each frame's mean squared change of the cepstra over 33 ms, and then over 67 ms."""
    near = ((short[:, 2:] - short[:, :-2]) ** 2).mean(axis=1)
    return np.hstack([near, (short[:, -1] - short[:, 0]) ** 2])


def model_view(snapshot: Snapshot) -> View:
    return View(Joint(snapshot.model), snapshot.frames.features, WEIGHTS["model"])


def views_of(snapshot: Snapshot, source: Features) -> dict[str, View]:
    """Return every view. The model and the level are the stream's; the rest, the candidates'."""
    features = features_by_view(source)
    targets: dict[str, Target] = {
        "model": Joint(snapshot.model),
        "detail": _joint(features["detail"]),
        "timbre": _joint(features["timbre"]),
        "harmony": _joint(features["harmony"]),
        "marginals": Marginals(features["marginals"]),
        "change": Variances(features["change"].mean(axis=0)),
        "level": Variances(np.ones(1)),
    }
    return {name: View(target, features[name], WEIGHTS[name]) for name, target in targets.items()}


def _joint(features: Floats) -> Joint:
    return Joint(Gaussian.fit(features.reshape(-1, features.shape[-1])))
