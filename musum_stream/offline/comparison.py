"""What a summary lost of its original: by the KL, by the tempo, and by the user's own network."""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import IO, Self

import numpy as np
import soxr
from numpy.typing import ArrayLike

from musum_stream.core.arrays import Audio, Floats, squared_norms
from musum_stream.core.gaussian import kl_divergence
from musum_stream.core.settings import DEFAULT_FRAME, TargetRate
from musum_stream.errors import GapWarning, OutputError
from musum_stream.events import Event, GapEvent, NoticeEvent
from musum_stream.methods.embedder import Embedder, shown_progress
from musum_stream.methods.excerpts.rhythm import tempo_of
from musum_stream.run.analyse import listen
from musum_stream.run.plan import Plan
from musum_stream.sources import ArraySource, Block, Source, SourceLike, open_source
from musum_stream.sources.in_memory import as_source
from musum_stream.summary import STEADY_FRAMES, Summary

SAME_TEMPO = 0.04  # the usual tolerance in tempo estimation


@dataclass(frozen=True, kw_only=True)
class Comparison(Event):
    """What one summary lost. A figure that could not be measured is None."""

    event = "comparison"
    path: str
    kl: float  # KL(original ‖ summary) over log-mel features, in nats
    kl_raw: float  # and over the samples themselves
    duration: float
    steady: bool  # there are enough frames for the KL to mean much
    tempo: float | None  # in beats a minute
    tempo_original: float | None
    tempo_kept: bool | None
    embedder: str | None = None
    embedding_loss: float | None = None  # the squared distance between the mean embeddings
    embedding_loss_middle: float | None = None  # the same for as much of the original's middle


def compare(
    original: SourceLike | ArrayLike,
    summary: Summary | SourceLike | ArrayLike,
    *,
    sr: int | None = None,
    embedder: Embedder | None = None,
    target_sr: TargetRate | None = None,
    frame: float | None = None,
    channel: int | None = None,
    track: int | None = None,
    start: float = 0.0,
    stop_after: float | None = None,
    header: Sequence[str] = (),
) -> Comparison:
    """Measure what a summary, or any other audio, lost of an original of any length.

    Args:
        original: Whatever `summarize` takes. The options from `channel` on describe it.
        summary: A Summary, a file, or an array.
        sr: The sample rate of whichever of the two are arrays, in Hz.
        embedder: A network to measure with. It hears all of the original.
        target_sr: The rate of the analysis. By default a Summary's own, or as in `summarize`.
        frame: The length of a frame, in seconds, likewise.

    >>> noise = np.random.default_rng(0).normal(size=10 * 22050)
    >>> compare(noise, noise, sr=22050).tempo_kept, compare(noise, noise / 2, sr=22050).kl > 10
    (True, True)
    """
    if isinstance(summary, Summary):
        target_sr, frame = target_sr or summary.sr, frame or summary.settings.frame
        summary = ArraySource(summary.y, summary.sr)
        summary.name = "the summary"
    plan = Plan(
        method="excerpts",
        embedder=embedder,
        target_sr=target_sr,
        frame=DEFAULT_FRAME if frame is None else frame,
        channel=channel,
        track=track,
        start=start,
        stop_after=stop_after,
        header=header,
    )
    source, other = plan.open(as_source(original, sr)), open_source(as_source(summary, sr))
    with Reference(source, plan, _warn) as reference, reference.of_summary(other) as heard:
        return reference.compare(heard)


def _warn(name: str, event: GapEvent | NoticeEvent) -> None:
    if isinstance(event, GapEvent):
        warnings.warn(f"{name}: {event.reason}", GapWarning, stacklevel=4)
    else:
        warnings.warn(f"{name}: {event.message}", stacklevel=4)


class Reference:
    """All that a comparison needs of one source, which is heard to its end in fixed memory.

    The plan is one for excerpts. `also` are others to hear it by, whose snapshots follow its own.
    """

    def __init__(
        self,
        source: Source,
        plan: Plan,
        report: Callable[[str, GapEvent | NoticeEvent], None],
        also: Sequence[Plan] = (),
    ) -> None:
        self.name, self._plan, self._report, self._also = source.name, plan, report, also
        with ExitStack() as files:
            self._spool = None
            if plan.embedder:
                self._spool = Spool(files.enter_context(tempfile.TemporaryFile()), plan.embedder)
            self._listen(source)
            self.tempo = tempo_of(self.snapshots[0])
            self._files = files.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._files.close()

    def of_summary(self, source: Source) -> Reference:
        """Hear a summary of this audio, whole and by the same analysis."""
        rate = self.snapshots[0].settings.target_sr
        plans = [
            Plan(method=plan.method, embedder=plan.embedder, target_sr=rate, frame=plan.frame)
            for plan in (self._plan, *self._also)
        ]
        return Reference(source, plans[0], self._report, plans[1:])

    def compare(self, summary: Reference) -> Comparison:
        ours, theirs = self.snapshots[0], summary.snapshots[0]
        kept = None
        if self.tempo and summary.tempo:
            kept = abs(summary.tempo / self.tempo - 1) < SAME_TEMPO
        comparison = Comparison(
            path=summary.name,
            kl=kl_divergence(ours.model, theirs.model),
            kl_raw=kl_divergence(ours.raw, theirs.raw, ridge=0),
            duration=theirs.heard,
            steady=theirs.model.count >= STEADY_FRAMES,
            tempo=summary.tempo,
            tempo_original=self.tempo,
            tempo_kept=kept,
        )
        if not (self._spool and summary._spool):
            return comparison
        whole, length = self._spool.embedding(), min(summary._spool.length, self._spool.length)
        middle = self._spool.embedding((self._spool.length - length) // 2, length)
        return replace(
            comparison,
            embedder=self._spool.embedder.name,
            embedding_loss=float(squared_norms(summary._spool.embedding() - whole)),
            embedding_loss_middle=float(squared_norms(middle - whole)),
        )

    def _listen(self, source: Source) -> None:
        with shown_progress("Reading, in percent") as tell:

            def show(seconds: float) -> None:
                share = max(source.progress or 0, seconds / (self._plan.stop_after or np.inf))
                if share:  # a pipe does not say how long it is
                    tell(min(int(100 * share), 99), 100)

            tap = self._spool.add if self._spool else None
            heard = listen(source, [self._plan, *self._also], show, tap)
        self.snapshots = heard.snapshots
        if self._spool:
            self._spool.flush()
        for notice in heard.notices:
            self._report(self.name, NoticeEvent(notice))
        for gap in heard.gaps:
            self._report(self.name, GapEvent(gap.seconds, gap.reason, gap.kind))


class Spool:
    """Audio for a network, in a temporary file, since a pipe's middle is known only at its end."""

    def __init__(self, file: IO[bytes], embedder: Embedder) -> None:
        self.embedder, self.length = embedder, 0
        self._file = file
        self._resampler: soxr.ResampleStream = None
        self._source_sr = 0
        self._embeddings: dict[tuple[int, int], Floats] = {}

    def add(self, block: Block) -> None:
        if block.sr != self._source_sr:
            self.flush()
            self._resampler = soxr.ResampleStream(block.sr, self.embedder.sr, 1)
            self._source_sr = block.sr
        self._write(self._resampler.resample_chunk(np.ascontiguousarray(block.samples)))

    def flush(self) -> None:
        if self._source_sr:
            self._write(self._resampler.resample_chunk(np.empty(0, np.float32), last=True))

    def embedding(self, first: int = 0, length: int | None = None) -> Floats:
        """Return the mean embedding of some of the samples, or of all."""

        def read(start: int, stop: int) -> Audio:
            self._file.seek(4 * (first + start))
            return np.frombuffer(self._file.read(4 * (stop - start)), np.float32)

        embedder, length = self.embedder, length or self.length
        if (first, length) not in self._embeddings:
            with shown_progress(f"Measuring with {embedder.name}") as tell:
                self._embeddings[first, length] = embedder.mean_of(read, length, embedder.sr, tell)
        return self._embeddings[first, length]

    def _write(self, y: Audio) -> None:
        try:
            self._file.write(y.tobytes())
        except OSError as error:
            raise OutputError(
                f"cannot keep the audio for the embedder in {tempfile.gettempdir()}: "
                f"{error.strerror}. Set TMPDIR to a folder with room, or use --stop-after."
            ) from error
        self.length += len(y)
