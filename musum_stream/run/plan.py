"""What a run is asked to do."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Any

from musum_stream.core.capacity import usual_max_duration
from musum_stream.core.features import DEAD_LEVEL, SILENCE_LEVEL
from musum_stream.core.settings import Settings
from musum_stream.errors import StateError, UsageError
from musum_stream.formats.audio import find_encoding
from musum_stream.formats.files import StrPath
from musum_stream.formats.state import State
from musum_stream.library.options import Checked, OptionalTime, Parsed, SummaryOptions, Texts
from musum_stream.options import Size, Time
from musum_stream.run.names import default_name
from musum_stream.sources import RawFormat, Source, SourceLike
from musum_stream.sources.files.dates import zone_of
from musum_stream.summarizer import Summarizer
from musum_stream.units import format_time

ARCHIVE_WINDOW = 3600.0
LONG_RUNS = "state", "archive", "window", "every", "max_kl", "time_from_name"


@dataclass(unsafe_hash=True, kw_only=True, repr=False)
class Plan(SummaryOptions):
    """The options of `musum summarize`, with the same names and spellings.

    To those of `SummaryOptions` it adds outputs, dates, windows, archives and alerts. With no
    `out` and no `archive`, summaries are yielded as events and not written.

    >>> Plan(duration="5s", window="1h30m").window
    5400.0
    """

    out: Checked[StrPath | None] = Parsed()
    encoding: Checked[str | None] = Parsed()
    overwrite: Checked[bool] = Parsed()

    start_time: Checked[datetime | str | None] = Parsed()
    time_from_name: Checked[str | None] = Parsed()
    tz: Checked[tzinfo | str | None] = Parsed()

    every: OptionalTime = Parsed()
    max_kl: Checked[float | None] = Parsed()
    window: OptionalTime = Parsed()
    state: Checked[StrPath | None] = Parsed()

    archive: Checked[StrPath | None] = Parsed()
    name: Checked[str | None] = Parsed()
    highlights: Checked[int | None] = Parsed()
    keep: OptionalTime = Parsed()
    max_disk: Parsed[Size | None, int | None] = Parsed()

    dead_air: Parsed[Time, float] = Parsed()
    dead_level: Checked[float | None] = Parsed()
    on_alert: Checked[str | None] = Parsed()
    notify: Texts = Parsed()
    mute: Texts = Parsed()

    lean: bool = False  # use a smaller reservoir, as `watch` does for each of its stations

    def __post_init__(self) -> None:
        is_method_given = (self.method, self.embedder, self.clip) != (None, None, None)
        super().__post_init__()
        if self.is_checkpointed:  # later audio must add up with this, whatever its rate
            vars(self).update(target_sr=self.target_sr or self.usual_sr)
        if self.archive is not None:
            # With no method, the archive uses the one that it has stored for the source.
            method = self.method if is_method_given else None
            vars(self).update(method=method, window=self.window or ARCHIVE_WINDOW)
        for path in self.out, self.state:
            if path is not None and not os.path.basename(path):
                raise UsageError(f"{os.fspath(path)!r} is not the name of a file.")
        encoding = find_encoding(self.encoding or ("flac" if self.archive else None), self.out)
        if isinstance(self.target_sr, int):
            encoding.check_rate(self.target_sr)
        if self.archive is None and (self.name, self.keep, self.max_disk) != (None, None, None):
            raise UsageError("--name, --keep and --max-disk are for an archive. Add --archive.")
        if self.archive is None and self.highlights is not None:
            raise UsageError(
                "--highlights is for an archive. Add --archive, or use --method highlights."
            )
        if self.keep and self.window and self.keep < self.window:
            raise UsageError(
                f"--keep {format_time(self.keep)} is less than one window, and would delete nearly "
                "every summary. Give the time with its unit, such as 90d."
            )
        if self.archive is not None and (self.out, self.state) != (None, None):
            raise UsageError("an archive keeps its own summaries and state. Drop -o and --state.")
        self._refuse_together("keep_channels", *LONG_RUNS)
        self._refuse_together("skim", *LONG_RUNS)
        if self.max_kl and self.chosen.keeps_rare:
            raise UsageError("--max-kl cannot be used with highlights, whose KL is always high.")
        if self.whole_track and self.is_checkpointed:
            raise self.refuse_whole_track("an archive" if self.archive else "a state")

    @property
    def zone(self) -> tzinfo | None:
        """The zone of alerts and of mute periods. None is the computer's own."""
        return None if self.tz is None else zone_of(self.tz)

    @property
    def is_checkpointed(self) -> bool:
        return self.state is not None or self.archive is not None

    @property
    def keeps_highlights(self) -> bool:
        return bool(self.highlights)

    @property
    def is_to_stdout(self) -> bool:
        return self.out == "-"

    @property
    def writes_on_the_way(self) -> bool:
        """True if summaries are written before the source ends, without being asked for."""
        return bool(self.window or self.every or self.max_kl)

    def alert_level(self, is_dated: bool = False) -> float:
        """Return the level in dBFS below which audio raises a dead air alert."""
        if self.dead_level is not None:
            return self.dead_level
        # A recorder's healthy night can be very quiet. The report judges that, from all its nights.
        return SILENCE_LEVEL if is_dated and self.archive else DEAD_LEVEL

    def open(
        self,
        source: SourceLike | Sequence[SourceLike],
        raw: RawFormat | None = None,
        **more: Any,
    ) -> Source:
        dates = {"start_time": self.start_time, "time_from_name": self.time_from_name}
        return super().open(source, raw, tz=self.tz, **dates, **more)

    def default_out(self, source: Source) -> str:
        stamp = None
        if self.window:
            has_clock = source.live or any(part.time is not None for part in source.parts)
            stamp = "%Y%m%dT%H%M%SZ" if has_clock and self.window >= 1 else "{index:04}"
        return default_name(source.stem, find_encoding(self.encoding).suffix, stamp)

    def new_summarizer(self, sr: int, like: Summarizer | None = None) -> Summarizer:
        """Return an empty summarizer. With `like`, it has the same settings and no less room."""
        if like is not None:
            return self._summarizer(sr, like.settings, like.max_duration, self.lean)
        settings = self.settings(sr)
        only = None if self.is_checkpointed else self.duration  # a state may be asked for any
        longest = usual_max_duration(settings, self.lean, only)
        return self._summarizer(sr, settings, longest, self.lean)

    def resume(self, saved: State, name: str) -> Summarizer:
        """Return a summarizer that continues from a state. Errors call the state `name`."""
        settings = saved.snapshot.settings
        # Until audio comes, "native" may be whatever the state has.
        self.check_settings(settings, settings.target_sr, name)
        try:
            summarizer = self._summarizer(saved.sr, settings, saved.max_duration, self.lean)
            summarizer.merge(saved).check_duration(self.duration)
        except (StateError, UsageError) as error:
            raise StateError(f"cannot resume from {name}: {error}") from error
        return summarizer

    def check_settings(self, saved: Settings, sr: int, name: str | None = None) -> None:
        if saved != (wanted := self.settings(sr)):
            raise StateError(
                f"{name or self.archive or self.state} has other settings: frames of {saved}, not "
                f"{wanted}. Use --frame {saved.frame:g} --target-sr {saved.target_sr}."
            )
