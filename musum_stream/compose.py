"""From a snapshot to a summary."""

import numpy as np

from musum_stream.core.frames import measure
from musum_stream.core.gaussian import kl_divergence
from musum_stream.core.render import Selection, Splice
from musum_stream.core.snapshot import Snapshot
from musum_stream.errors import SilenceError, UsageError
from musum_stream.methods.baselines import uniform
from musum_stream.methods.embedder import Embedder, Tell, shown_progress
from musum_stream.methods.excerpts import select as excerpts
from musum_stream.methods.table import Method, resolve_method
from musum_stream.options import OPTIONS
from musum_stream.runtime.blas import single_threaded_blas
from musum_stream.summary import Summary


def check_sound(snapshot: Snapshot, name: str = "the audio", advice: str = "") -> None:
    snapshot.check_band(name)
    if snapshot.model.count:
        return
    if snapshot.silent:
        message = f"{name} holds only silence ({snapshot.heard:.1f} s of it). {advice}"
        raise SilenceError(message.rstrip())
    raise SilenceError(
        f"{name} is too short to tell sound from silence: {snapshot.heard:.3g} s, "
        f"and one frame is {snapshot.settings.frame:g} s."
    )


def default_duration(snapshot: Snapshot) -> float:
    """A quarter of the sound, between 3 and 30 s: never a whole song, and never too few frames."""
    return min(max(snapshot.sound / 4, 3), 30)


def make_summary(
    snapshot: Snapshot,
    duration: float | None = None,
    method: str | Method | None = None,
    seed: int = 0,
    *,
    embedder: Embedder | None = None,
    progress: Tell | None = None,
) -> Summary:
    """Choose audio and join it. No summary is longer than what was heard, less its silences.

    With no method, it is the one that the snapshot was heard for. `progress` is told how many
    windows the embedder has heard, and of how many; with none, that is shown on stderr.
    """
    duration, seed = OPTIONS["duration"].read(duration), OPTIONS["seed"].read(seed)
    method, _ = resolve_method(
        "excerpts" if method is None and snapshot.passages else method, embedder
    )
    check_sound(snapshot)
    if method.whole_track and not snapshot.is_whole:
        raise UsageError(
            f"{method.name} needs the whole track, and only a sample of it was kept. "
            "Listen with Summarizer(whole_track=True)."
        )
    k = snapshot.settings.frames_in(default_duration(snapshot) if duration is None else duration)
    if not method.passages:
        k = min(k, len(snapshot.frames))
    rng = np.random.default_rng(seed)
    if embedder is None:
        with single_threaded_blas():
            chosen = method.select(snapshot, k, rng)
    else:  # the network may have every core
        with shown_progress(f"Listening with {embedder.name}") as show:
            chosen = excerpts.select_by(embedder, snapshot, k, rng, progress or show)
    kl_random = _loss_by_chance(snapshot, chosen, seed)
    return Summary(
        y=chosen.audio(snapshot),
        times=chosen.times(snapshot),
        spans=chosen.spans(snapshot),
        settings=snapshot.settings,
        method=method.name,
        embedder=embedder.name if embedder else None,
        seed=seed,
        kl_random=kl_random,
        heard=snapshot.heard,
        silent=snapshot.silent,
        original=snapshot.model,
        original_raw=snapshot.raw,
    )


def _loss_by_chance(snapshot: Snapshot, like: Selection | Splice, seed: int) -> float:
    """Return the KL of as many frames, or excerpts, picked at random."""
    rng = np.random.default_rng(seed)
    if isinstance(like, Splice):
        y = excerpts.at_random(snapshot, like, rng).audio()
    else:
        y = uniform.random(snapshot, len(like.indices), rng).audio(snapshot)
    with single_threaded_blas():
        return kl_divergence(snapshot.model, measure(y, snapshot.settings).model)
