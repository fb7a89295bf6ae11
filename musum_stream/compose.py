"""From a snapshot to a summary."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from numpy.random import default_rng

from musum_stream.core.frames import measure
from musum_stream.core.gaussian import kl_divergence
from musum_stream.core.render import Selection, Splice, spans_of
from musum_stream.core.snapshot import Snapshot
from musum_stream.errors import SilenceError, UsageError
from musum_stream.methods.baselines import uniform
from musum_stream.methods.embedder import Embedder, OnProgress, progress_bar
from musum_stream.methods.excerpts import clips
from musum_stream.methods.excerpts import select as excerpts
from musum_stream.methods.excerpts.embedding_loss import SourceEmbedding
from musum_stream.methods.highlights import HighlightSplice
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


def default_duration(snapshot: Snapshot, clip: float | None = None, longest: float = 30) -> float:
    """A quarter of the sound, between 3 and 30 s: short, but with enough frames for a model.

    It is at most `longest`, but at least one clip.
    """
    return max(min(max(snapshot.sound / 4, 3), 30, longest), clip or 0)


def count_clips(duration: float, clip: float) -> int:
    """Return how many whole clips fit into a duration, and refuse one that has room for none."""
    if not (count := int(round(duration / clip, 6))):
        raise UsageError(
            f"a summary of {duration:g} s cannot hold a clip of {clip:g} s. "
            "Use a longer duration or a shorter clip."
        )
    return count


@dataclass(frozen=True)
class _Choice:
    """A method's choice, and the audio that it is compared with."""

    chosen: Selection | Splice
    at_random: Selection | Splice  # as many frames or pieces, for `kl_random`
    source: SourceEmbedding | None = None  # this and the next are only known with an embedder
    crops: Selection | Splice | None = None


def make_summary(
    snapshot: Snapshot,
    duration: float | None = None,
    method: str | Method | None = None,
    seed: int = 0,
    *,
    embedder: Embedder | None = None,
    clip: float | None = None,
    quiet: bool = False,
    length: float | None = None,
) -> Summary:
    """Choose audio and join it. A summary is never longer than the audio that the snapshot holds.

    The default method is the one that suits the snapshot's reservoir. With `clip`, every piece
    lasts that many seconds. If `quiet`, an embedder shows no progress bar. `length` is the file's
    seconds, if it was skimmed.
    """
    duration, seed = OPTIONS["duration"].read(duration), OPTIONS["seed"].read(seed)
    clip = OPTIONS["clip"].read(clip)
    method, _ = resolve_method(
        "excerpts" if method is None and snapshot.passages else method, embedder, clip=clip
    )
    check_sound(snapshot)
    if method.whole_track and not snapshot.is_whole:
        raise UsageError(
            f"{method.name} needs the whole track, and only a sample of it was kept. "
            "Use Summarizer(whole_track=True)."
        )
    duration = duration or default_duration(snapshot, clip)
    if clip is None:
        choice = _choose(snapshot, duration, method, seed, embedder, quiet)
    else:
        count = count_clips(duration, clip)
        choice = _choose_clips(clips.Clips(snapshot, clip), count, method, seed, embedder, quiet)
    pieces = tuple(choice.chosen.pieces(snapshot))
    with single_threaded_blas():
        random_model = measure(choice.at_random.audio(snapshot), snapshot.settings).model
        kl_random = kl_divergence(snapshot.model, random_model)
    summary = Summary(
        y=choice.chosen.audio(snapshot),
        times=choice.chosen.times(snapshot),
        spans=spans_of(pieces, snapshot.settings.target_sr),
        pieces=pieces,
        settings=snapshot.settings,
        method=method.name,
        embedder=embedder.name if embedder else None,
        clip=clip,
        highlights=choice.chosen.highlights if isinstance(choice.chosen, HighlightSplice) else (),
        seed=seed,
        kl_random=kl_random,
        heard=snapshot.heard,
        silent=snapshot.silent,
        length=length,
        original=snapshot.model,
        original_raw=snapshot.raw,
    )
    if (source := choice.source) is None or choice.crops is None:
        return summary
    if length:
        source = replace(source, share=source.share * snapshot.heard / length)
    return replace(
        summary,
        source_embedding=source.mean,
        embedding_loss=source.loss(summary.y, summary.sr),
        embedding_loss_crops=source.loss(choice.crops.audio(snapshot), summary.sr),
        embedding_loss_estimated=source.share < 1,
        measure_embedding_loss=source.loss,
    )


def _choose(
    snapshot: Snapshot,
    duration: float,
    method: Method,
    seed: int,
    embedder: Embedder | None,
    quiet: bool,
) -> _Choice:
    k = snapshot.settings.frames_in(duration)
    if not method.passages:
        k = min(k, len(snapshot.frames))
    rng, source, crops = default_rng(seed), None, None
    if embedder is None:
        with single_threaded_blas():
            chosen = method.select(snapshot, k, rng)
    else:  # the network may use every core
        with _progress(embedder, quiet) as show:
            chosen, source = excerpts.select_by(embedder, snapshot, k, rng, show)
        crops = excerpts.even_crops(snapshot, k, rng)
    at_random: Selection | Splice
    if isinstance(chosen, Splice) and snapshot.passages is None:  # highlights beside single frames
        at_random = uniform.random(snapshot, min(k, len(snapshot.frames)), default_rng(seed))
    elif isinstance(chosen, Splice):
        at_random = excerpts.at_random(snapshot, chosen, default_rng(seed))
    else:
        at_random = uniform.random(snapshot, len(chosen.indices), default_rng(seed))
    return _Choice(chosen, at_random, source, crops)


def _choose_clips(
    held: clips.Clips, count: int, method: Method, seed: int, embedder: Embedder | None, quiet: bool
) -> _Choice:
    count, rng = min(count, len(held)), default_rng(seed)
    at_random = held.splice(clips.randomly(held, count, default_rng(seed)))
    if embedder is None:
        assert method.select_clips  # `resolve_method` refuses the others
        with single_threaded_blas():
            picks = method.select_clips(held, count, rng)
        return _Choice(picks if isinstance(picks, Splice) else held.splice(picks), at_random)
    with _progress(embedder, quiet) as show:
        embeddings = held.embed(embedder, show)
    chosen = held.splice(clips.by_embeddings(embeddings, count, rng))
    source = SourceEmbedding.of(embedder, held.snapshot, embeddings)
    return _Choice(chosen, at_random, source, held.splice(clips.evenly(held, count, rng)))


def _progress(embedder: Embedder, quiet: bool) -> AbstractContextManager[OnProgress]:
    return progress_bar(f"Choosing with {embedder.name}", shown=not quiet)
