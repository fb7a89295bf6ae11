"""What a run is asked to do."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, tzinfo

from musum_stream.compose import check_request
from musum_stream.core.capacity import usual_max_duration
from musum_stream.core.settings import (
    DEFAULT_FRAME,
    DEFAULT_SR,
    MAX_CHANNELS,
    Settings,
    TargetRate,
    check_range,
    check_whole,
)
from musum_stream.errors import StateError, UsageError
from musum_stream.methods.embedder import Embedder, load_embedder
from musum_stream.methods.table import DEFAULT_METHOD, Method, find_method, resolve_method
from musum_stream.sources import RawFormat, Source, SourceLike, open_source
from musum_stream.store.audio import find_encoding
from musum_stream.store.files import StrPath
from musum_stream.store.names import default_name
from musum_stream.store.state import State
from musum_stream.summarizer import Summarizer

LONGEST_TIME = 10 * 366 * 86400
ARCHIVE_WINDOW = 3600.0


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The options of `musum summarize`, by the same names. Times are in seconds."""

    out: StrPath | None = None  # with none, summaries are only yielded
    encoding: str | None = None  # with none, by the suffix of `out`
    overwrite: bool = False
    duration: float | None = None
    method: str | Method | None = None  # becomes refined or, with an embedder, excerpts
    embedder: Embedder | None = None
    seed: int = 0
    target_sr: TargetRate | None = None  # becomes 22,050 Hz, or an embedder's higher rate
    frame: float = DEFAULT_FRAME
    lean: bool = False  # a smaller reservoir, as each of many stations has

    channel: int | None = None  # from 1; with none, the mean of all
    track: int | None = None  # from 1
    start: float = 0.0
    stop_after: float | None = None
    header: Sequence[str] = field(default=(), repr=False)  # "Name: value", which may be secret
    start_time: datetime | str | None = None
    time_from_name: str | None = None
    tz: tzinfo | str | None = None

    every: float | None = None
    window: float | None = None
    state: StrPath | None = None
    archive: StrPath | None = None
    name: str | None = None
    keep: float | None = None
    max_disk: int | None = None  # bytes

    dead_air: float = 20.0
    dead_level: float = -50.0
    on_alert: str | None = field(default=None, repr=False)
    notify: Sequence[str] = field(default=(), repr=False)  # Apprise's URLs, which are secrets

    def __post_init__(self) -> None:
        self._fill_in()
        check_request(self.duration, self.seed)
        self.settings(48000)
        for path in self.out, self.state:
            if path is not None and not os.path.basename(path):
                raise UsageError(f"{os.fspath(path)!r} is not the name of a file.")
        encoding = find_encoding(self.encoding or ("flac" if self.archive else None), self.out)
        if isinstance(self.target_sr, int):
            encoding.check_rate(self.target_sr)
        for what, number in ("the channel", self.channel), ("the track", self.track):
            if number is not None:
                check_whole(what, number, 1, MAX_CHANNELS)
        check_range("the dead level", self.dead_level, -119, 0, "dBFS")
        check_range("the start", self.start, 0, LONGEST_TIME, "seconds")
        for what, seconds in [
            ("the time to stop after", self.stop_after),
            ("the time between summaries", self.every),
            ("the window", self.window),
            ("the dead-air time", self.dead_air),
            ("the time to keep summaries", self.keep),
        ]:
            if seconds is not None:
                check_range(what, seconds, 0.1, LONGEST_TIME, "seconds")
        if self.max_disk is not None:
            check_range("the disk space for summaries", self.max_disk, 1, 2**62, "bytes")
        if self.archive is None and (self.name, self.keep, self.max_disk) != (None, None, None):
            raise UsageError("--name, --keep and --max-disk are for an archive. Add --archive.")
        if self.archive is not None and (self.out, self.state) != (None, None):
            raise UsageError("an archive keeps its own summaries and state. Drop -o and --state.")
        if self.whole_track and self.is_checkpointed:
            raise self.refuse_whole_track("an archive" if self.archive else "a state")

    def _fill_in(self) -> None:
        embedder = None if self.embedder is None else load_embedder(self.embedder)
        method, target_sr = resolve_method(self.method, embedder, self.target_sr)
        settled = {
            "embedder": embedder,
            "method": self.method or method.name,
            "target_sr": target_sr,
        }
        for name, value in settled.items():
            object.__setattr__(self, name, value)
        for name in "header", "notify":
            value = getattr(self, name)
            object.__setattr__(self, name, (value,) if isinstance(value, str) else tuple(value))
        if self.archive is not None and self.window is None:
            object.__setattr__(self, "window", ARCHIVE_WINDOW)

    @property
    def chosen(self) -> Method:
        return find_method(self.method or DEFAULT_METHOD)

    @property
    def whole_track(self) -> bool:
        return self.chosen.whole_track

    @property
    def is_checkpointed(self) -> bool:
        return self.state is not None or self.archive is not None

    def refuse_whole_track(self, what: str) -> UsageError:
        return UsageError(
            f"{self.chosen.name} needs the whole track, so it cannot work with {what}. "
            "Use refined, excerpts, gaussian or random."
        )

    def open(
        self, source: SourceLike | Sequence[SourceLike], raw: RawFormat | None = None
    ) -> Source:
        return open_source(
            source,
            raw,
            self.channel,
            start=self.start,
            track=self.track,
            header=self.header,
            start_time=self.start_time,
            time_from_name=self.time_from_name,
            tz=self.tz,
        )

    def default_out(self, source: Source) -> str:
        stamp = None
        if self.window:
            has_clock = source.live or any(part.time is not None for part in source.parts)
            stamp = "%Y%m%dT%H%M%SZ" if has_clock and self.window >= 1 else "{index:04}"
        return default_name(source.stem, find_encoding(self.encoding).suffix, stamp)

    def settings(self, sr: int) -> Settings:
        return Settings.for_input(
            sr, DEFAULT_SR if self.target_sr is None else self.target_sr, self.frame
        )

    def new_summarizer(self, sr: int, like: Summarizer | None = None) -> Summarizer:
        """Return an empty summarizer. One that it is `like` fixes "native", and a least size."""
        if like is None:
            return self._summarizer(sr, self.settings(sr))
        return self._summarizer(sr, like.settings, like.max_duration)

    def resume(self, saved: State, name: str) -> Summarizer:
        """Return a summarizer that goes on from a state, or say why the one so named cannot."""
        settings = saved.snapshot.settings
        # Until audio comes, "native" may be whatever the state has.
        self.check_settings(settings, settings.target_sr, name)
        try:
            summarizer = self._summarizer(saved.sr, settings, saved.max_duration).merge(saved)
            summarizer.check_duration(self.duration)
        except (StateError, UsageError) as error:
            raise StateError(f"cannot resume from {name}: {error}") from error
        return summarizer

    def check_settings(self, saved: Settings, sr: int, name: str | None = None) -> None:
        if saved != (wanted := self.settings(sr)):
            raise StateError(
                f"{name or self.archive or self.state} has other settings: frames of {saved}, not "
                f"{wanted}. Use --frame {saved.frame:g} --target-sr {saved.target_sr}."
            )

    def _summarizer(self, sr: int, settings: Settings, least: float | None = None) -> Summarizer:
        # A state may be asked for another length later.
        only = None if self.is_checkpointed else self.duration
        least = least or usual_max_duration(settings, self.lean, only)
        return Summarizer(
            sr,
            target_sr=settings.target_sr,
            frame=settings.frame,
            max_duration=max(self.duration or 0, least),
            method=self.method,
            embedder=self.embedder,
            lean=self.lean,
        )
