"""What a run is asked to do."""

import os
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from musum_stream.compose import check_request
from musum_stream.core.settings import (
    DEFAULT_FRAME,
    DEFAULT_SR,
    MAX_CHANNELS,
    Settings,
    TargetRate,
    check_range,
    check_whole,
)
from musum_stream.errors import UsageError
from musum_stream.methods import DEFAULT_METHOD, Method, find_method
from musum_stream.store.files import StrPath
from musum_stream.summarizer import DEFAULT_MAX_DURATION, Summarizer
from musum_stream.summary import audio_format

LONGEST_TIME = 10 * 366 * 86400


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The options of `musum summarize`, by the same names. Times are in seconds."""

    out: StrPath | None = None  # with none, summaries are only yielded
    duration: float | None = None
    method: str | Method = DEFAULT_METHOD
    seed: int = 0
    target_sr: TargetRate = DEFAULT_SR
    frame: float = DEFAULT_FRAME
    channel: int | None = None  # from 1; with none, the mean of all
    stop_after: float | None = None
    every: float | None = None
    window: float | None = None
    state: StrPath | None = None
    dead_air: float = 20.0
    dead_level: float = -50.0
    on_alert: str | None = None
    notify: tuple[str, ...] = field(default=(), repr=False)  # Apprise URLs, which are secrets
    embedder: Any = None
    encoding: str | None = None  # with none, by the suffix of `out`
    overwrite: bool = False
    start: float = 0.0
    track: int | None = None  # from 1
    header: tuple[str, ...] = field(default=(), repr=False)  # "Name: value", maybe secret
    start_time: str | datetime | None = None
    time_from_name: str | None = None
    tz: str | None = None
    archive: StrPath | None = None
    name: str | None = None
    keep: float | None = None
    max_disk: int | None = None  # bytes

    def __post_init__(self) -> None:
        check_request(self.duration, self.seed)
        Settings.for_input(48000, self.target_sr, self.frame)
        for path in self.out, self.state:
            if path is not None and not os.path.basename(path):
                raise UsageError(f"{os.fspath(path)!r} is not the name of a file.")
        if self.out is not None:
            audio_format(self.out)
        if self.channel is not None:
            check_whole("the channel", self.channel, 1, MAX_CHANNELS)
        check_range("the dead level", self.dead_level, -119, 0, "dBFS")
        for what, seconds in [
            ("the time to stop after", self.stop_after),
            ("the time between summaries", self.every),
            ("the window", self.window),
            ("the dead-air time", self.dead_air),
        ]:
            if seconds is not None:
                check_range(what, seconds, 0.1, LONGEST_TIME, "seconds")
        if self.whole_track and self.state is not None:
            raise self.refuse_whole_track("a state")

    @property
    def whole_track(self) -> bool:
        return find_method(self.method).whole_track

    def refuse_whole_track(self, what: str) -> UsageError:
        return UsageError(
            f"{find_method(self.method).name} needs the whole track, so it cannot work with "
            f"{what}. Use refined, gaussian or random."
        )

    def new_summarizer(self, sr: int, like: Summarizer | None = None) -> Summarizer:
        """Return an empty summarizer. One that it is `like` fixes "native", and a least size."""
        return Summarizer(
            sr,
            target_sr=like.settings.target_sr if like else self.target_sr,
            frame=self.frame,
            max_duration=max(
                self.duration or 0, like.max_duration if like else DEFAULT_MAX_DURATION
            ),
            whole_track=self.whole_track,
        )
