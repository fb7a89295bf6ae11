"""From a snapshot to a summary."""

import numpy as np

from musum_stream.core.blas import single_threaded_blas
from musum_stream.core.frames import measure
from musum_stream.core.gaussian import kl_divergence
from musum_stream.core.render import render
from musum_stream.core.settings import check_duration, check_whole
from musum_stream.core.snapshot import Snapshot
from musum_stream.errors import SilenceError, UsageError
from musum_stream.methods import DEFAULT_METHOD, METHODS, Method, find_method
from musum_stream.summary import Summary


def check_request(duration: float | None, seed: int) -> None:
    if duration is not None:
        check_duration(duration)
    check_whole("the seed", seed, 0, 2**63 - 1)


def check_sound(snapshot: Snapshot, name: str = "the audio") -> None:
    if snapshot.model.count:
        return
    if snapshot.silent:
        raise SilenceError(f"{name} holds only silence ({snapshot.heard:.1f} s of it).")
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
    method: str | Method = DEFAULT_METHOD,
    seed: int = 0,
) -> Summary:
    """Choose frames and join them. No summary is longer than the sound heard."""
    check_request(duration, seed)
    method = find_method(method)
    check_sound(snapshot)
    if method.whole_track and len(snapshot.frames) < snapshot.model.count:
        raise UsageError(
            f"{method.name} needs the whole track, and only a sample of it was kept. "
            "Listen with Summarizer(whole_track=True)."
        )
    if duration is None:
        duration = default_duration(snapshot)
    k = min(snapshot.settings.frames_in(duration), len(snapshot.frames))
    with single_threaded_blas():
        selection = method.select(snapshot, k, np.random.default_rng(seed))
        yardstick = METHODS["random"].select(snapshot, k, np.random.default_rng(seed))
        random_model = measure(render(snapshot, yardstick), snapshot.settings).model
    return Summary(
        y=render(snapshot, selection),
        times=snapshot.frames.times[selection.indices],
        settings=snapshot.settings,
        method=method.name,
        seed=seed,
        kl_random=kl_divergence(snapshot.model, random_model),
        heard=snapshot.heard,
        silent=snapshot.silent,
        original=snapshot.model,
        original_raw=snapshot.raw,
    )
