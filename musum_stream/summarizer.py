"""The incremental summarizer: blocks of samples in, a summary whenever one is wanted."""

from __future__ import annotations

import secrets
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from musum_stream.compose import default_duration, make_summary
from musum_stream.core.analysis import Analysis
from musum_stream.core.capacity import (
    CANDIDATES_PER_PICK,
    Capacity,
    passage_frames,
    usual_max_duration,
)
from musum_stream.core.gaussian import Gaussian, kl_divergence
from musum_stream.core.highlights import LONGEST_PIECE
from musum_stream.core.intake import Intake
from musum_stream.core.intervals import Interval, IntervalSet
from musum_stream.core.pcm import as_array, split_pair, time_first
from musum_stream.core.settings import DEFAULT_FRAME, Settings, check_rate
from musum_stream.core.snapshot import Snapshot
from musum_stream.core.statistics import MOST_SECONDS, Statistics
from musum_stream.errors import StateError, UsageError
from musum_stream.formats import state
from musum_stream.formats.files import StrPath
from musum_stream.methods.embedder import Embedder, load_embedder
from musum_stream.methods.table import DEFAULT_METHOD, Method, find_method, resolve_method
from musum_stream.options import OPTIONS, Rate, Time
from musum_stream.runtime.forking import fork_safe_lock
from musum_stream.summary import Summary


class Summarizer:
    """Summarizes audio of any length, block by block, in fixed memory. It is thread-safe.

    It keeps exact statistics of all the audio, and a *reservoir*: an even sample of the audio
    itself, which summaries are cut from. Times are in seconds, or text such as "90s".

    Args:
        sr: The sample rate of the blocks, in Hz.
        target_sr: The rate of the analysis and of summaries, or "native" for `sr`.
            By default 22,050 Hz, or the embedder's rate if that is higher.
        frame: The length of a frame.
        max_duration: The longest summary that will be asked for, which sizes the reservoir.
            By default 100 s, or 30 s when lean or above 96 kHz.
        whole_track: Keep every frame, as most baselines need. Memory then grows with the audio.
        method: The default for `summary`. To use "excerpts", "highlights" or crops, name it
            here, since their reservoir holds passages of some seconds instead of single frames.
        embedder: The default network for `summary`: an Embedder, "hf:NAME" or "MODULE:NAME".
        clip: The default for `summary`, between 0.1 and 60 s. Give it here for a long stream,
            so that the reservoir's passages fit the clips.
        highlights: Also look for the sounds that stand out, whatever the reservoir holds. The
            method "highlights" implies it.
        lean: Keep less audio, and at 16 bits: 13 MB rather than 67.
            Sound with empty bands, such as a telephone's, needs 32 bits and twice that.

    >>> summarizer = Summarizer(sr=48000)
    >>> for block in np.random.default_rng(0).normal(size=(100, 4800, 2)):
    ...     summarizer.update(block)
    >>> summarizer.heard, round(summarizer.summary(duration=3).duration, 1)
    (10.0, 3.0)
    """

    def __init__(
        self,
        sr: int,
        *,
        target_sr: Rate | None = None,
        frame: Time = DEFAULT_FRAME,
        max_duration: Time | None = None,
        whole_track: bool = False,
        method: str | Method | None = None,
        embedder: Embedder | str | None = None,
        clip: Time | None = None,
        highlights: bool = False,
        lean: bool = False,
    ) -> None:
        sr = check_rate(sr)
        embedder = None if embedder is None else load_embedder(embedder)
        self.clip: float | None = OPTIONS["clip"].read(clip)
        rate = OPTIONS["target_sr"].read(target_sr)
        chosen, rate = resolve_method(method, embedder, rate, self.clip)
        self.settings = Settings.for_input(sr, rate, OPTIONS["frame"].read(frame))
        longest = OPTIONS["duration"].read(max_duration, "max_duration")
        longest = max(longest or usual_max_duration(self.settings, lean), self.clip or 0)
        self.latest: Summary | None = None  # the summary that `kl` is measured against
        self._method = chosen if embedder or self.clip else method
        self._embedder = embedder
        whole_track = whole_track or chosen.whole_track
        passage = 0
        if whole_track or chosen.passages:
            window = embedder.window if embedder else 0
            passage = passage_frames(self.settings, window, lean, self.clip)
        highlights = highlights or chosen.keeps_rare
        clip = self.clip if chosen.keeps_rare else None
        capacity = Capacity(float(longest), passage, lean, whole_track, highlights, clip)
        self._analysis = Analysis(self.settings, sr, capacity)
        self._intake = Intake(self._analysis)
        self._lock = fork_safe_lock()
        self._merged = IntervalSet()
        self._key: str | None = None

    def update(self, block: ArrayLike, sr: int | None = None) -> None:
        """Add the next samples: (n,) or (n, channels), float or integer PCM.

        The block is copied, so the caller may reuse it. Give `sr` when the rate has changed, or
        give a pair of a waveform and its rate, as audio loaders return it.
        Channels are averaged. If they would cancel, some are inverted first (see `inverted`).
        """
        if pair := split_pair(block):
            block, sr = time_first(as_array(pair[0])), pair[1]
        block = as_array(block)
        with self._lock:
            self._intake.take(block, sr)

    def skip(self, seconds: Time) -> None:
        """Record a gap in the audio, so that a summary's `times` still match the source's.

        For a gap of unknown length, give 0. No excerpt crosses a gap.
        """
        if isinstance(seconds, str):
            seconds = float(OPTIONS["start"].read(seconds, "the gap"))
        if not 0 <= seconds < np.inf:
            raise UsageError(f"a gap cannot last {seconds} seconds.")
        with self._lock:
            self._intake.drained().skip(float(seconds))

    def mark_edge(self) -> None:
        """Say that the next block begins another recording, so that the change is no highlight.

        Unlike `skip`, it has no effect on any other method.
        """
        with self._lock:
            self._analysis.mark_edge(self._intake.heard)

    def follow(self, other: Summarizer) -> None:
        """Continue the frame grid of `other`, so that the two models add up. Call this first.

        The end of `other` also becomes the audio that the first highlights must stand out from.
        """
        with other._lock:
            earlier = other._intake.drained_copy()
        with self._lock:
            self._analysis.follow(earlier)

    def snapshot(self) -> Snapshot:
        """Return a frozen copy of the statistics and the reservoir. Later results do not change."""
        with self._lock:
            analysis = self._intake.drained_copy()
        return analysis.finish()

    def summary(
        self,
        duration: Time | None = None,
        method: str | Method | None = None,
        seed: int = 0,
        *,
        embedder: Embedder | str | None = None,
        clip: Time | None = None,
    ) -> Summary:
        """Summarize the audio so far, without blocking `update`.

        With no `duration`, the summary is a quarter of the sound, between 3 and 30 seconds.
        With `clip`, every piece lasts exactly that long, and the pieces are joined with hard cuts.
        The duration is then rounded down to whole clips.
        """
        seconds, clip_seconds = OPTIONS["duration"].read(duration), OPTIONS["clip"].read(clip)
        embedder = None if embedder is None else load_embedder(embedder)
        if method is None and embedder is None:
            method = self._method if clip_seconds else self.method
        chosen, _ = resolve_method(method, embedder, clip=clip_seconds)
        if chosen.takes_embedder:
            embedder = embedder or self._embedder
        if chosen.select_clips:
            clip_seconds = clip_seconds or self.clip
        if chosen.keeps_rare:
            self._check_highlight_clip(clip_seconds or 0)
        snapshot = self.snapshot()
        seconds = seconds or default_duration(snapshot, clip_seconds, self.max_duration)
        self.check_duration(seconds)
        summary = make_summary(
            snapshot, seconds, chosen, seed, embedder=embedder, clip=clip_seconds
        )
        self.latest = summary
        return summary

    def check_duration(self, duration: float | None) -> None:
        """Refuse a summary that the reservoir is too small for."""
        if duration is not None and duration > self.max_duration and not self.whole_track:
            raise UsageError(
                f"a summary of {duration:g} s is over the max_duration of {self.max_duration:g} s "
                "that the audio was analysed with."
            )

    @property
    def sr(self) -> int:
        """The rate of the blocks."""
        return self._analysis.sr

    @property
    def method(self) -> str | Method:
        """The default for `summary`: the one given, or else the one that suits the reservoir."""
        suited = "excerpts" if self._analysis.capacity.is_for_excerpts else DEFAULT_METHOD
        return self._method or suited

    @property
    def max_duration(self) -> float:
        return self._analysis.capacity.max_duration

    @property
    def whole_track(self) -> bool:
        return self._analysis.capacity.whole_track

    @property
    def heard(self) -> float:
        """Seconds of audio so far, silence included."""
        with self._lock:
            return self._intake.heard

    @property
    def invalid(self) -> int:
        """How many samples were NaN or infinite, and were replaced by zero."""
        with self._lock:
            return self._intake.invalid

    @property
    def inverted(self) -> tuple[int, ...]:
        """The channels, from 1, that are being inverted because their mean would cancel."""
        with self._lock:
            return self._intake.inverted

    @property
    def model(self) -> Gaussian:
        """The log-mel model of all the sound so far."""
        return self.snapshot().model

    @property
    def kl(self) -> float | None:
        """The online KL: KL(the stream so far ‖ the latest summary). None before any summary."""
        return None if self.latest is None else kl_divergence(self.model, self.latest.model)

    @property
    def drift(self) -> float | None:
        """How far the last 30 s of sound are from the whole stream. None before any sound."""
        return self.snapshot().drift

    @property
    def statistics(self) -> Statistics:
        """The statistics up to the last whole batch. They lag by seconds, but are free to read."""
        return self._analysis.statistics

    @property
    def contents(self) -> IntervalSet:
        """Identifies the audio so far: that of merged states, and one interval for `update`."""
        with self._lock:
            return self._contents()

    def merge(self, other: Summarizer | state.State) -> Summarizer:
        """Add the audio of `other`, as if it followed this stream, and return self."""
        is_whole_track = isinstance(other, Summarizer) and other.whole_track
        other = other.freeze() if isinstance(other, Summarizer) else other
        with self._lock:
            self._check_mergeable(other.snapshot)
            capacity = self._merged_capacity(other, is_whole_track)
            if other.snapshot.highlights is not None and not self._intake.heard:
                clip = capacity.clip or (other.method and other.clip) or None
                capacity = replace(capacity, highlights=True, clip=clip)
                self._method = self._method or other.method
            self._intake.drained().append(other.snapshot, capacity)
            self._merged |= other.contents
        return self

    def freeze(self) -> state.State:
        """Return a snapshot, together with everything else that a saved state holds."""
        with self._lock:
            analysis, contents = self._intake.drained_copy(), self._contents()
        capacity = analysis.capacity
        clip = (self.clip or capacity.clip) if capacity.passage else None
        method = "highlights" if self._is_for_highlights else None
        return state.State(
            analysis.finish(),
            analysis.sr,
            capacity.max_duration,
            contents,
            clip=clip,
            method=method,
        )

    def save(self, path: StrPath) -> None:
        """Write the state, readable only by its owner, since it holds minutes of the audio."""
        if self.whole_track:
            raise UsageError("a state holds a reservoir, so a whole track cannot be saved.")
        state.write(path, self.freeze())

    @classmethod
    def load(cls, path: StrPath) -> Summarizer:
        """Resume from a saved state."""
        saved = state.read(path)
        settings = saved.snapshot.settings
        return cls(
            saved.sr,
            target_sr=settings.target_sr,
            frame=settings.frame,
            max_duration=saved.max_duration,
            method=saved.method,
            clip=saved.clip,
        ).merge(saved)

    def _check_highlight_clip(self, clip: float) -> None:
        capacity = self._analysis.capacity
        if capacity.highlights and clip > (kept := max(capacity.clip or 0, LONGEST_PIECE)):
            raise UsageError(
                f"only {kept:g} s of each highlight were kept. Use a shorter clip, or read the "
                f"audio again with --clip {clip:g}."
            )

    @property
    def _is_for_highlights(self) -> bool:
        return find_method(self.method).keeps_rare

    def _check_mergeable(self, other: Snapshot) -> None:
        if self._is_for_highlights and other.highlights is None and not other.is_whole:
            raise StateError(
                "audio that was read for another method cannot join audio that is read for "
                "highlights, since its rare sounds were not kept. Read both with the same --method."
            )
        if other.settings != self.settings:
            raise StateError(
                f"the settings differ: frames of {other.settings} cannot join "
                f"frames of {self.settings}."
            )
        ours = self._intake.heard + self.statistics.missed
        if ours + other.heard + other.missed > MOST_SECONDS / 2:
            raise StateError("together, these streams would last for millions of years.")

    def _merged_capacity(self, other: state.State, is_whole_track: bool) -> Capacity:
        """Return the reservoir's capacity after a merge with `other`."""
        capacity, snapshot = self._analysis.capacity, other.snapshot
        if snapshot.passages is None and snapshot.seen:
            if capacity.is_for_excerpts:
                raise _mixed_kinds("excerpts", "refined")
            capacity = replace(capacity, passage=0)  # a whole track can become either kind
        elif snapshot.passages is not None and not capacity.passage and not is_whole_track:
            if not self._intake.heard:
                passage = passage_frames(self.settings, lean=capacity.lean)
                capacity = replace(capacity, passage=passage)
            elif snapshot.seen:
                raise _mixed_kinds("refined", "excerpts")
        if capacity.passage and snapshot.passages:  # go on with the longer passages
            capacity = replace(capacity, passage=max(capacity.passage, *snapshot.passages.lengths))
        if snapshot.is_whole:
            return capacity
        supported = len(snapshot.frames) / CANDIDATES_PER_PICK * self.settings.frame_seconds
        longest = min(capacity.max_duration, max(other.max_duration, int(supported)))
        return replace(capacity, max_duration=longest, whole_track=False)

    def _contents(self) -> IntervalSet:
        if not (seconds := self._intake.seconds):
            return self._merged
        self._key = self._key or secrets.token_hex(16)  # made late, so that each fork has its own
        return self._merged | IntervalSet.of([Interval(self._key, 0.0, seconds)])


def _mixed_kinds(ours: str, theirs: str) -> StateError:
    return StateError(
        f"audio that was read for {theirs} cannot join audio that is read for {ours}: excerpts "
        "needs passages of some seconds, while refined and its like keep single frames. "
        "Summarize each by itself, or read both with the same --method."
    )
