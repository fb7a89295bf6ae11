"""One summary from two, for a window that hears more when its first audio is gone."""

from dataclasses import replace

import numpy as np

from musum_stream.compose import make_summary
from musum_stream.core.arrays import Audio
from musum_stream.core.gaussian import Gaussian
from musum_stream.core.snapshot import Snapshot
from musum_stream.methods.table import Method
from musum_stream.summarizer import Summarizer
from musum_stream.summary import Summary


def join_summaries(earlier: Audio, later: Summary, whole: Gaussian, method: Method) -> Summary:
    """Summarize both, each in proportion to its share of the `whole` model."""

    def hear(*parts: Audio) -> Snapshot:
        summarizer = Summarizer(
            later.sr, target_sr=later.sr, frame=later.settings.frame, whole_track=True
        )
        summarizer.update(np.concatenate(parts))
        return summarizer.snapshot()

    def cut_down(y: Audio, seconds: float) -> Audio:
        if seconds >= len(y) / later.sr - later.settings.frame:
            return y
        return make_summary(hear(y), max(seconds, later.settings.frame), method, later.seed).y

    duration = max(len(earlier) / later.sr, later.duration)
    share = later.original.count / whole.count
    pool = duration / max(share, 1 - share)  # seconds to choose from: all of the larger part's
    snapshot = hear(cut_down(earlier, (1 - share) * pool), cut_down(later.y, share * pool))
    joined = make_summary(replace(snapshot, model=whole), duration, method, later.seed)
    # Its times would be those in the two summaries, not in the window.
    return replace(joined, times=np.empty(0), spans=(), origin=later.origin)
