"""The online KL: how far a window's sound so far is from its summary."""

import math

from musum_stream.compose import default_duration
from musum_stream.core.frames import measure
from musum_stream.core.gaussian import Gaussian, kl_divergence
from musum_stream.core.statistics import Statistics
from musum_stream.formats.tags import StoredSummary
from musum_stream.run.plan import Plan
from musum_stream.summarizer import Summarizer
from musum_stream.summary import Summary

ASK_AGAIN = 60.0  # seconds of audio after which a summary that was never written is due again


class OnlineKl:
    """Measures one window against its latest summary, and says when `max_kl` calls for another.

    Until a summary has been written, yielded or served, a sketch stands in for it.
    """

    def __init__(self, summarizer: Summarizer, plan: Plan) -> None:
        self.sketch: Gaussian | None = None
        self.limit = plan.max_kl or math.inf  # of the KL from the last written summary
        self._summarizer, self._plan = summarizer, plan
        self._written: Gaussian | None = None
        self._stream = summarizer.statistics
        self._snapshot_at = -1.0  # this and the next are in seconds of audio
        self._next_check = 0.0
        self._measured: tuple[object, object, float] = (None, None, 0.0)

    @property
    def held(self) -> Gaussian | None:
        """The model of the latest summary that anybody was given."""
        latest = self._summarizer.latest  # the web page makes its summaries there
        return latest.model if latest else self._written

    @property
    def model(self) -> Gaussian | None:
        return self.held or self.sketch

    def set_written(self, summary: Summary | StoredSummary) -> None:
        """Follow a summary as it was stored, which may differ from the one that was made."""
        if isinstance(summary, Summary):
            self._written = summary.model
            self._summarizer.latest = None if self._plan.lean else summary  # fifty would add up
        else:
            self._written = measure(summary.y, summary.settings).model
        self._next_check = 0.0
        self.stream(is_exact=True)  # the last whole batch is older than the summary
        if max_kl := self._plan.max_kl:
            self.limit = max_kl if summary.kl <= max_kl else 2 * summary.kl

    def value(self) -> float | None:
        if (model := self.model) is None:
            return None
        is_new = model is not self._measured[1]
        return self._kl(model, is_exact=is_new or not self._plan.lean)

    def is_summary_due(self) -> bool:
        """Say whether `max_kl` calls for a summary. It does so once for each summary."""
        if self._plan.max_kl is None or (heard := self._summarizer.heard) < self._next_check:
            return False
        if self._written is None:
            snapshot = self._summarizer.snapshot()
            lacking = 2 * (self._plan.duration or default_duration(snapshot)) - snapshot.sound
            if lacking > snapshot.settings.frame_seconds:
                self._next_check = heard + lacking - snapshot.settings.frame_seconds
                return False
        elif self._kl(self._written, is_exact=False) <= self.limit:
            return False
        self._next_check = heard + ASK_AGAIN
        return True

    def _kl(self, summary: Gaussian, is_exact: bool) -> float:
        stream = self.stream(is_exact).model
        if (stream, summary) != self._measured[:2]:
            self._measured = stream, summary, kl_divergence(stream, summary)
        return self._measured[2]

    def stream(self, is_exact: bool) -> Statistics:
        """Return the window's statistics: up to 10 s old for free, or exact in milliseconds."""
        stream = self._summarizer.statistics
        if is_exact and (heard := self._summarizer.heard) != self._snapshot_at:
            stream = Statistics(**self._summarizer.snapshot().fields())  # without its audio
            self._snapshot_at = heard
        if stream.model.count > self._stream.model.count:
            self._stream = stream
        return self._stream
