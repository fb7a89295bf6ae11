"""From a snapshot to a summary."""

from dataclasses import replace

import numpy as np

from musum_stream.core.frames import measure
from musum_stream.core.gaussian import kl_divergence
from musum_stream.core.render import Selection, Splice, spans_of
from musum_stream.core.snapshot import Snapshot
from musum_stream.errors import SilenceError, UsageError
from musum_stream.methods.baselines import uniform
from musum_stream.methods.embedder import Embedder, progress_bar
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
    """A quarter of the sound, between 3 and 30 s: short, but with enough frames for a model."""
    return min(max(snapshot.sound / 4, 3), 30)


def make_summary(
    snapshot: Snapshot,
    duration: float | None = None,
    method: str | Method | None = None,
    seed: int = 0,
    *,
    embedder: Embedder | None = None,
    quiet: bool = False,
    length: float | None = None,
) -> Summary:
    """Choose audio and join it. A summary is never longer than the sound in the source.

    The default method is the one that suits the snapshot's reservoir. If `quiet`, an embedder shows
    no progress bar. `length` is the file's seconds, if it was skimmed.
    """
    duration, seed = OPTIONS["duration"].read(duration), OPTIONS["seed"].read(seed)
    method, _ = resolve_method(
        "excerpts" if method is None and snapshot.passages else method, embedder
    )
    check_sound(snapshot)
    if method.whole_track and not snapshot.is_whole:
        raise UsageError(
            f"{method.name} needs the whole track, and only a sample of it was kept. "
            "Use Summarizer(whole_track=True)."
        )
    k = snapshot.settings.frames_in(default_duration(snapshot) if duration is None else duration)
    if not method.passages:
        k = min(k, len(snapshot.frames))
    rng, source = np.random.default_rng(seed), None
    if embedder is None:
        with single_threaded_blas():
            chosen = method.select(snapshot, k, rng)
    else:  # the network may use every core
        with progress_bar(f"Choosing with {embedder.name}", shown=not quiet) as show:
            chosen, source = excerpts.select_by(embedder, snapshot, k, rng, show)
    pieces = tuple(chosen.pieces(snapshot))
    summary = Summary(
        y=chosen.audio(snapshot),
        times=chosen.times(snapshot),
        spans=spans_of(pieces, snapshot.settings.target_sr),
        pieces=pieces,
        settings=snapshot.settings,
        method=method.name,
        embedder=embedder.name if embedder else None,
        seed=seed,
        kl_random=_kl_of_random_choice(snapshot, chosen, seed),
        heard=snapshot.heard,
        silent=snapshot.silent,
        length=length,
        original=snapshot.model,
        original_raw=snapshot.raw,
    )
    if source is None:
        return summary
    if length:
        source = replace(source, share=source.share * snapshot.heard / length)
    crops = excerpts.even_crops(snapshot, k, rng).audio(snapshot)
    return replace(
        summary,
        source_embedding=source.mean,
        embedding_loss=source.loss(summary.y, summary.sr),
        embedding_loss_crops=source.loss(crops, summary.sr),
        embedding_loss_estimated=source.share < 1,
        measure_embedding_loss=source.loss,
    )


def _kl_of_random_choice(snapshot: Snapshot, like: Selection | Splice, seed: int) -> float:
    """Return the KL of as many frames, or excerpts, picked at random."""
    rng = np.random.default_rng(seed)
    if isinstance(like, Splice):
        y = excerpts.at_random(snapshot, like, rng).audio()
    else:
        y = uniform.random(snapshot, len(like.indices), rng).audio(snapshot)
    with single_threaded_blas():
        return kl_divergence(snapshot.model, measure(y, snapshot.settings).model)
