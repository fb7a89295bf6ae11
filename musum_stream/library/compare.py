"""What a summary lost of its original: by the KL, by the tempo, and by the user's own network."""

from __future__ import annotations

import os
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from musum_stream.core.arrays import Audio, Floats, squared_norms
from musum_stream.core.gaussian import kl_divergence
from musum_stream.core.settings import Settings
from musum_stream.core.snapshot import Snapshot
from musum_stream.core.stream_resampler import StreamResampler
from musum_stream.errors import GapWarning, OutputError
from musum_stream.events import Event, GapEvent, NoticeEvent
from musum_stream.formats.tags import NotSummaryError, StoredSummary, read_tags
from musum_stream.library.options import SummaryOptions
from musum_stream.library.single_pass import analyse
from musum_stream.methods.embedder import Embedder, progress_bar
from musum_stream.methods.excerpts.rhythm import tempo_of
from musum_stream.methods.excerpts.select import even_crops
from musum_stream.options import Rate, Time
from musum_stream.sources import ArraySource, Block, RawFormat, Source, open_source
from musum_stream.sources.files.pipes import is_pipe
from musum_stream.sources.in_memory import AudioLike, ClipList, as_source
from musum_stream.summarizer import Summarizer
from musum_stream.summary import STEADY_FRAMES, Summary

Report: TypeAlias = Callable[[str, GapEvent | NoticeEvent], None]  # given the source's name too

SAME_TEMPO = 0.04  # the usual tolerance in tempo estimation


@dataclass(frozen=True, kw_only=True)
class Comparison(Event):
    """What one summary lost. A figure that could not be measured is None."""

    event = "comparison"
    path: str
    kl: float  # KL(original ‖ summary) over log-mel features, in nats
    kl_raw: float  # the same over the samples themselves
    target_sr: int  # the settings that those two were measured with
    frame: float
    duration: float
    steady: bool  # there are enough frames for the KL to be reliable
    tempo: float | None  # in beats a minute
    tempo_original: float | None
    tempo_kept: bool | None
    embedder: str | None = None
    embedding_loss: float | None = None  # the squared distance between the mean embeddings
    embedding_loss_crops: float | None = None  # the same for evenly spaced crops of equal length
    embedding_loss_middle: float | None = None  # and for one clip from the original's middle


def compare(
    original: AudioLike,
    summary: Summary | StoredSummary | AudioLike,
    *,
    sr: int | None = None,
    embedder: Embedder | str | None = None,
    target_sr: Rate | None = None,
    frame: Time | None = None,
    channel: int | None = None,
    track: int | None = None,
    start: Time = 0.0,
    stop_after: Time | None = None,
    header: str | Sequence[str] = (),
) -> Comparison:
    """Measure what a summary, or any other audio, lost of an original of any length.

    Args:
        original: Anything that `summarize` takes. The options from `channel` on apply to it.
        summary: A Summary, the result of `load`, or anything that `summarize` takes.
        sr: The sample rate of whichever of the two are arrays, in Hz.
        embedder: A network to measure with. It is run on all of the original.
        target_sr: The rate of the analysis. By default it is the one that the summary was made
            with, if that is known, and otherwise as in `summarize`.
        frame: The length of a frame. Its default is found in the same way.

    >>> noise = np.random.default_rng(0).normal(size=10 * 22050)
    >>> compare(noise, noise, sr=22050).tempo_kept, compare(noise, noise / 2, sr=22050).kl > 10
    (True, True)
    """
    (comparison,) = Comparer(original, [summary], locals(), sr=sr).run(_warn)
    return comparison


def _warn(name: str, event: GapEvent | NoticeEvent) -> None:
    if isinstance(event, GapEvent):
        warnings.warn(f"{name}: {event.reason}", GapWarning, stacklevel=5)
    else:
        prefix = "" if event.message.startswith(name) else f"{name}: "
        warnings.warn(prefix + event.message, stacklevel=5)


class Comparer:
    """Compares several summaries with an original, which is decoded once and in fixed memory.

    `arguments` holds the keywords of `compare`. Where `target_sr` or `frame` is None, each
    summary's own is used.
    """

    def __init__(
        self,
        original: Any,
        summaries: Sequence[Any],
        arguments: Mapping[str, Any],
        raw: RawFormat | None = None,
        sr: int | None = None,
    ) -> None:
        options = SummaryOptions.among({**arguments, "method": "excerpts"})
        self.original = options.open(as_source(original, sr), raw)
        self.summaries: list[Source] = []
        self.to_plot: list[Snapshot] = []  # the original's and each summary's, if `run` is asked
        self._options: list[SummaryOptions] = []  # for each summary
        for summary in summaries:
            source, settings = _open_summary(summary, sr)
            stated = vars(settings) if settings else {}
            defaults = {name: value for name, value in stated.items() if not arguments[name]}
            self.summaries.append(source)
            self._options.append(replace(options, **defaults))

    def run(self, report: Report, plots: bool = False) -> Iterator[Comparison]:
        first = self._options[0]
        keys = [*dict.fromkeys((each.target_sr, each.frame) for each in self._options)]

        def for_original(sr: int) -> list[Summarizer]:
            more = [replace(first, target_sr=rate, frame=frame) for rate, frame in keys[1:]]
            # Other settings need only the statistics, so they get the smallest reservoir.
            made = [Summarizer(sr, **vars(each.settings(sr)), lean=True) for each in more]
            # A plot needs frames, which cover all of a long source where passages leave holes.
            return [*made, Summarizer(sr, **vars(first.settings(sr)))] if plots else made

        def for_summary(sr: int) -> list[Summarizer]:
            return [Summarizer(sr, **vars(each.settings)) for each in self.to_plot[:1]]

        with ExitStack() as files:
            original = _Measured(self.original, first, for_original, report, files)
            self.to_plot += original.snapshots[-1:] * plots
            for source, options in zip(self.summaries, self._options, strict=True):
                reference = original.snapshots[keys.index((options.target_sr, options.frame))]
                alike = SummaryOptions(
                    method="excerpts", embedder=options.embedder, **vars(reference.settings)
                )
                with ExitStack() as own_files:
                    summary = _Measured(source, alike, for_summary, report, own_files)
                    self.to_plot += summary.snapshots[-1:] * plots
                    if summary.sr < min(original.sr, reference.settings.target_sr):
                        report(summary.name, _lower_rate_notice(summary.name, summary.sr))
                    yield _compare(original, reference, summary)


def _open_summary(summary: Any, sr: int | None) -> tuple[Source, Settings | None]:
    """Return a summary as a source, and the settings that it was made with if it states them."""
    if isinstance(summary, Summary | StoredSummary):
        source = ArraySource(summary.y, summary.sr)
        source.name = "the summary"
        return source, summary.settings
    summary, settings = as_source(summary, sr), None
    with suppress(NotSummaryError, OSError, ValueError), ExitStack() as stack:
        if isinstance(summary, str | os.PathLike) and os.path.isfile(summary):
            settings = read_tags(stack.enter_context(open(summary, "rb")), summary).settings
        elif hasattr(summary, "seekable") and summary.seekable() and not is_pipe(summary):
            stack.callback(summary.seek, summary.tell())
            settings = read_tags(summary, "the summary").settings
    return open_source(summary), settings


def _lower_rate_notice(name: str, sr: int) -> NoticeEvent:
    return NoticeEvent(
        f"{name} has a sample rate of only {sr} Hz, so its KL mostly measures the missing high "
        f"frequencies. To compare the rest, use --target-sr {sr} (in Python, target_sr={sr})."
    )


def _compare(original: _Measured, reference: Snapshot, summary: _Measured) -> Comparison:
    """`reference` is the original's snapshot with the same settings as the summary's."""
    snapshot = summary.snapshots[0]
    has_tempo = not (original.is_collection or summary.is_collection)
    tempo, tempo_original = (each.tempo if has_tempo else None for each in (summary, original))
    kept = abs(tempo / tempo_original - 1) < SAME_TEMPO if tempo and tempo_original else None
    comparison = Comparison(
        path=summary.name,
        kl=kl_divergence(reference.model, snapshot.model),
        kl_raw=kl_divergence(reference.raw, snapshot.raw, ridge=0),
        target_sr=snapshot.settings.target_sr,
        frame=snapshot.settings.frame,
        duration=snapshot.heard,
        steady=snapshot.model.count >= STEADY_FRAMES,
        tempo=tempo,
        tempo_original=tempo_original,
        tempo_kept=kept,
    )
    if not (original.on_disk and summary.on_disk):
        return comparison
    on_disk = original.on_disk
    target, length = (
        on_disk.embedding(0, on_disk.length),
        min(summary.on_disk.length, on_disk.length),
    )

    def loss(embedding: Floats) -> float:
        return float(squared_norms(embedding - target))

    crops = _crops(original.snapshots[0], snapshot.heard)
    return replace(
        comparison,
        embedder=on_disk.embedder.name,
        embedding_loss=loss(summary.on_disk.embedding(0, summary.on_disk.length)),
        embedding_loss_crops=loss(on_disk.embedder.mean(*crops)) if crops else None,
        embedding_loss_middle=loss(on_disk.embedding((on_disk.length - length) // 2, length)),
    )


def _crops(snapshot: Snapshot, seconds: float) -> tuple[Audio, int] | None:
    """Return what `--method crops` gives and its rate, unless the reservoir is too short."""
    k = snapshot.settings.frames_in(seconds)
    if k > len(snapshot.frames) and not snapshot.is_whole:
        return None
    crops = even_crops(snapshot, k, np.random.default_rng(0))
    return crops.audio(snapshot), snapshot.settings.target_sr


class _Measured:
    """All that a comparison needs of one source.

    The `options`, which are for excerpts, give its first snapshot, and `others` makes the rest.
    """

    def __init__(
        self,
        source: Source,
        options: SummaryOptions,
        others: Callable[[int], list[Summarizer]],
        report: Report,
        files: ExitStack,
    ) -> None:
        self.name = source.name
        self.is_collection = len(source.parts) > 1 or isinstance(source, ClipList)
        embedder, seconds = options.embedder, 0.0
        self.on_disk = _AudioOnDisk(embedder, files) if embedder else None
        with progress_bar("Reading, in percent") as show:

            def add(block: Block) -> None:
                nonlocal seconds
                seconds += block.seconds
                share = max(source.progress or 0, seconds / (options.stop_after or np.inf))
                if share:  # a pipe does not say how long it is
                    show(min(int(100 * share), 99), 100)
                if self.on_disk:
                    self.on_disk.add(block)

            reading = analyse(source, options, others, add)
        if self.on_disk:
            self.on_disk.flush()
        self.snapshots, self.sr = reading.snapshots, reading.sr
        self.tempo = tempo_of(reading.snapshots[0])
        for notice in reading.notices:
            report(self.name, NoticeEvent(notice))
        for gap in reading.gaps:
            report(self.name, GapEvent(gap.seconds, gap.reason, gap.kind))


class _AudioOnDisk:
    """Audio for a network, in a temporary file, since a pipe's middle is known only at its end."""

    def __init__(self, embedder: Embedder, files: ExitStack) -> None:
        self.embedder, self.length = embedder, 0
        self.embedding = cache(self._embedding)
        self._file = files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._resampler = StreamResampler(embedder.sr)

    def add(self, block: Block) -> None:
        self._write(self._resampler.push(block.samples, block.sr))

    def flush(self) -> None:
        self._write(self._resampler.flush())

    def _embedding(self, first: int, length: int) -> Floats:
        """Return the mean embedding of `length` samples from `first` on."""

        def read(start: int, stop: int) -> Audio:
            self._file.seek(4 * (first + start))
            return np.frombuffer(self._file.read(4 * (stop - start)), np.float32)

        with progress_bar(f"Measuring with {self.embedder.name}") as show:
            return self.embedder.mean_of(read, length, self.embedder.sr, show)

    def _write(self, y: Audio) -> None:
        try:
            self._file.write(y.tobytes())
        except OSError as error:
            raise OutputError(
                f"cannot keep the audio for the embedder in {tempfile.gettempdir()}: "
                f"{error.strerror}. Set TMPDIR to a folder with room, or use --stop-after."
            ) from error
        self.length += len(y)
