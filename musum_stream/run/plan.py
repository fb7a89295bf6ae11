"""What a run is asked to do."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import datetime, tzinfo
from typing import Any, Generic, TypeAlias, TypeVar

from musum_stream.core.capacity import usual_max_duration
from musum_stream.core.features import DEAD_LEVEL, SILENCE_LEVEL
from musum_stream.core.settings import Settings, TargetRate
from musum_stream.errors import StateError, UsageError
from musum_stream.methods.embedder import Embedder, load_embedder
from musum_stream.methods.table import DEFAULT_METHOD, Method, find_method, resolve_method
from musum_stream.options import OPTIONS, Rate, Size, Time
from musum_stream.sources import RawFormat, Source, SourceLike, open_source
from musum_stream.sources.files.dates import zone_of
from musum_stream.store.audio import find_encoding
from musum_stream.store.files import StrPath
from musum_stream.store.names import default_name
from musum_stream.store.state import State
from musum_stream.summarizer import Summarizer
from musum_stream.units import format_time

ARCHIVE_WINDOW = 3600.0
LONG_RUNS = "state", "archive", "window", "every", "time_from_name"
# For each option: those that it cannot be used with, and why.
CONFLICTS = {
    "keep_channels": (
        ("channel", "skim", *LONG_RUNS),
        "It cuts all of a file's channels, once the whole file has been read.",
    ),
    "skim": (LONG_RUNS, "It makes one summary of a file, and leaves most of the audio unread."),
}

Given = TypeVar("Given")
Held = TypeVar("Held")


class Parsed(Generic[Given, Held]):
    """A field that takes its default and its parser from the option of the same name.

    `Parsed[Time, float]` may be given "1m" or 60, and holds 60.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self._option = OPTIONS[name]

    def __get__(self, plan: object, owner: type) -> Held:
        return self._option.default if plan is None else vars(plan)[self._option.name]

    def __set__(self, plan: object, value: Given) -> None:
        vars(plan)[self._option.name] = self._option.read(value)


Checked: TypeAlias = Parsed[Held, Held]
OptionalTime: TypeAlias = Parsed[Time | None, float | None]
Texts: TypeAlias = Parsed[str | Sequence[str], tuple[str, ...]]


@dataclass(frozen=True, kw_only=True, repr=False)
class Plan:
    """The options of `musum summarize`, with the same names and spellings.

    With no `out` and no `archive`, summaries are yielded as events and not written.

    >>> Plan(duration="5s", window="1h30m").window
    5400.0
    """

    duration: OptionalTime = Parsed()
    method: Checked[str | Method | None] = Parsed()
    embedder: Parsed[Embedder | str | None, Embedder | None] = Parsed()
    seed: Checked[int] = Parsed()
    target_sr: Parsed[Rate | None, TargetRate] = Parsed()
    frame: Parsed[Time, float] = Parsed()
    keep_channels: Checked[bool] = Parsed()
    skim: Checked[bool] = Parsed()

    out: Checked[StrPath | None] = Parsed()
    encoding: Checked[str | None] = Parsed()
    overwrite: Checked[bool] = Parsed()

    channel: Checked[int | None] = Parsed()
    track: Checked[int | None] = Parsed()
    start: Parsed[Time, float] = Parsed()
    stop_after: OptionalTime = Parsed()
    header: Texts = Parsed()

    start_time: Checked[datetime | str | None] = Parsed()
    time_from_name: Checked[str | None] = Parsed()
    tz: Checked[tzinfo | str | None] = Parsed()

    every: OptionalTime = Parsed()
    window: OptionalTime = Parsed()
    state: Checked[StrPath | None] = Parsed()

    archive: Checked[StrPath | None] = Parsed()
    name: Checked[str | None] = Parsed()
    keep: OptionalTime = Parsed()
    max_disk: Parsed[Size | None, int | None] = Parsed()

    dead_air: Parsed[Time, float] = Parsed()
    dead_level: Checked[float | None] = Parsed()
    on_alert: Checked[str | None] = Parsed()
    notify: Texts = Parsed()
    mute: Texts = Parsed()

    lean: bool = False  # use a smaller reservoir, as `watch` does for each of its stations

    def __post_init__(self) -> None:
        self._fill_in_defaults()
        self.settings(48000)  # refuses a frame that is too short for the rate
        for path in self.out, self.state:
            if path is not None and not os.path.basename(path):
                raise UsageError(f"{os.fspath(path)!r} is not the name of a file.")
        encoding = find_encoding(self.encoding or ("flac" if self.archive else None), self.out)
        if isinstance(self.target_sr, int):
            encoding.check_rate(self.target_sr)
        if self.archive is None and (self.name, self.keep, self.max_disk) != (None, None, None):
            raise UsageError("--name, --keep and --max-disk are for an archive. Add --archive.")
        if self.keep and self.window and self.keep < self.window:
            raise UsageError(
                f"--keep {format_time(self.keep)} is less than one window, and would delete nearly "
                "every summary. Give the time with its unit, such as 90d."
            )
        if self.archive is not None and (self.out, self.state) != (None, None):
            raise UsageError("an archive keeps its own summaries and state. Drop -o and --state.")
        for name, (others, reason) in CONFLICTS.items():
            for other in others:
                if getattr(self, name) and getattr(self, other):
                    conflict = f"--{name} cannot be used with --{other}".replace("_", "-")
                    raise UsageError(f"{conflict}. {reason}")
        if self.whole_track and self.skim:
            raise self.refuse_whole_track("--skim")
        if self.whole_track and self.is_checkpointed:
            raise self.refuse_whole_track("an archive" if self.archive else "a state")

    def _fill_in_defaults(self) -> None:
        """Set the defaults that depend on other options."""
        embedder = None if self.embedder is None else load_embedder(self.embedder)
        method, target_sr = resolve_method(self.method, embedder, self.target_sr)
        vars(self).update(embedder=embedder, target_sr=target_sr)
        if self.archive is None or embedder:  # otherwise the archive knows its source's method
            vars(self).update(method=self.method or method.name)
        if self.archive is not None and self.window is None:
            vars(self).update(window=ARCHIVE_WINDOW)

    def __repr__(self) -> str:
        given = self.changed_options().items()
        shown = (f"{name}={value!r}" for name, value in given if not OPTIONS[name].is_secret)
        return f"Plan({', '.join(shown)})"

    def changed_options(self) -> dict[str, Any]:
        """Return the options whose values are not the table's defaults."""
        values = {name: value for name, value in vars(self).items() if name in OPTIONS}
        return {name: value for name, value in values.items() if value != OPTIONS[name].default}

    @property
    def zone(self) -> tzinfo | None:
        """The zone of alerts and of mute periods. None is the computer's own."""
        return None if self.tz is None else zone_of(self.tz)

    @property
    def chosen(self) -> Method:
        return find_method(self.method or DEFAULT_METHOD)

    @property
    def whole_track(self) -> bool:
        return self.chosen.whole_track

    @property
    def is_checkpointed(self) -> bool:
        return self.state is not None or self.archive is not None

    def alert_level(self, is_dated: bool = False) -> float:
        """Return the level in dBFS below which audio raises a dead air alert."""
        if self.dead_level is not None:
            return self.dead_level
        # A recorder's healthy night can be very quiet. The report judges that, from all its nights.
        return SILENCE_LEVEL if is_dated and self.archive else DEAD_LEVEL

    def refuse_whole_track(self, what: str) -> UsageError:
        return UsageError(
            f"{self.chosen.name} needs the whole track, so it cannot work with {what}. "
            "Use refined, excerpts, gaussian or random."
        )

    def open(
        self,
        source: SourceLike | Sequence[SourceLike],
        raw: RawFormat | None = None,
        wait: bool = False,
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
            wait=wait,
        )

    def default_out(self, source: Source) -> str:
        stamp = None
        if self.window:
            has_clock = source.live or any(part.time is not None for part in source.parts)
            stamp = "%Y%m%dT%H%M%SZ" if has_clock and self.window >= 1 else "{index:04}"
        return default_name(source.stem, find_encoding(self.encoding).suffix, stamp)

    def settings(self, sr: int) -> Settings:
        return Settings.for_input(sr, self.target_sr, self.frame)

    def new_summarizer(self, sr: int, like: Summarizer | None = None) -> Summarizer:
        """Return an empty summarizer. With `like`, it has the same settings and no less room."""
        if like is None:
            return self._summarizer(sr, self.settings(sr))
        return self._summarizer(sr, like.settings, like.max_duration)

    def resume(self, saved: State, name: str) -> Summarizer:
        """Return a summarizer that continues from a state. Errors call the state `name`."""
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


def plan_options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of a function's arguments, from `locals()`, that a Plan has a field for.

    An option in a public signature then reaches the plan without being copied by hand.
    """
    return {each.name: arguments[each.name] for each in fields(Plan) if each.name in arguments}
