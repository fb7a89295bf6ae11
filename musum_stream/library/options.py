"""The options that say how audio is read and summarized, as one checked value."""

from collections.abc import Mapping, Sequence
from dataclasses import FrozenInstanceError, dataclass, fields
from typing import Any, Generic, Self, TypeAlias, TypeVar

from musum_stream.compose import count_clips
from musum_stream.core.capacity import usual_max_duration
from musum_stream.core.settings import DEFAULT_SR, MIN_FRAME_LENGTH, Settings, TargetRate
from musum_stream.errors import UsageError
from musum_stream.logs import get_logger
from musum_stream.methods.embedder import Embedder, load_embedder
from musum_stream.methods.table import DEFAULT_METHOD, Method, find_method, resolve_method
from musum_stream.options import OPTIONS, Rate, Time
from musum_stream.sources import Block, RawFormat, Source, SourceLike, open_source
from musum_stream.summarizer import Summarizer

log = get_logger(__name__)

# Why each of these options cannot be used with some others.
LIMITATIONS = {
    "keep_channels": "It cuts all of a file's channels, once the whole file has been read.",
    "skim": "It makes one summary of a file, and leaves most of the audio unread.",
}

Given = TypeVar("Given")
Held = TypeVar("Held")


class Parsed(Generic[Given, Held]):
    """A read-only field that takes its default and its parser from the option of the same name.

    `Parsed[Time, float]` may be given "1m" or 60, and holds 60.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self._option = OPTIONS[name]

    def __get__(self, options: object, owner: type) -> Held:
        return self._option.default if options is None else vars(options)[self._option.name]

    def __set__(self, options: object, value: Given) -> None:
        if self._option.name in vars(options):
            raise FrozenInstanceError(f"cannot assign to field {self._option.name!r}")
        vars(options)[self._option.name] = self._option.read(value)


Checked: TypeAlias = Parsed[Held, Held]
OptionalTime: TypeAlias = Parsed[Time | None, float | None]
Texts: TypeAlias = Parsed[str | Sequence[str], tuple[str, ...]]


# Not `frozen`, with which mypy gives a subclass's fields the wrong types.
@dataclass(unsafe_hash=True, kw_only=True, repr=False)
class SummaryOptions:
    """The keywords of `summarize`, parsed and checked.

    >>> SummaryOptions(duration="1m30s")
    SummaryOptions(duration=90.0, method='refined')
    """

    duration: OptionalTime = Parsed()
    method: Checked[str | Method | None] = Parsed()
    embedder: Parsed[Embedder | str | None, Embedder | None] = Parsed()
    clip: OptionalTime = Parsed()
    seed: Checked[int] = Parsed()
    target_sr: Parsed[Rate | None, TargetRate | None] = Parsed()
    frame: Parsed[Time, float] = Parsed()
    keep_channels: Checked[bool] = Parsed()
    skim: Checked[bool] = Parsed()

    channel: Checked[int | None] = Parsed()
    track: Checked[int | None] = Parsed()
    start: Parsed[Time, float] = Parsed()
    stop_after: OptionalTime = Parsed()
    header: Texts = Parsed()

    def __post_init__(self) -> None:
        embedder = None if self.embedder is None else load_embedder(self.embedder)
        method, _ = resolve_method(self.method, embedder, clip=self.clip)
        vars(self).update(embedder=embedder, method=self.method or method.name)
        self.settings(48000)  # refuses a frame that is too short for the rate
        if self.clip and self.duration:
            count_clips(self.duration, self.clip)  # refuses a duration that holds none
        self._refuse_together("keep_channels", "channel", "skim")
        if self.whole_track and self.skim:
            raise self.refuse_whole_track("--skim")
        if method.keeps_rare and self.skim:
            raise UsageError(
                f"{method.name} cannot be used with --skim, which leaves most of the audio unread "
                "and would miss most rare sounds."
            )

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """Pick the options out of a function's `locals()`, so that none is copied by hand."""
        names = {each.name for each in fields(cls)} & arguments.keys()
        return cls(**{name: arguments[name] for name in names})

    def __repr__(self) -> str:
        given = self.changed_options().items()
        shown = (f"{name}={value!r}" for name, value in given if not OPTIONS[name].is_secret)
        return f"{type(self).__name__}({', '.join(shown)})"

    def changed_options(self) -> dict[str, Any]:
        """Return the options whose values are not the table's defaults."""
        values = {name: value for name, value in vars(self).items() if name in OPTIONS}
        return {name: value for name, value in values.items() if value != OPTIONS[name].default}

    @property
    def chosen(self) -> Method:
        return find_method(self.method or DEFAULT_METHOD)

    @property
    def whole_track(self) -> bool:
        return self.chosen.whole_track

    @property
    def keeps_highlights(self) -> bool:
        """True if highlights are wanted as well as the summary, as only an archive can ask."""
        return False

    def refuse_whole_track(self, what: str) -> UsageError:
        return UsageError(
            f"{self.chosen.name} needs the whole track, so it cannot work with {what}. "
            "Use refined, excerpts, gaussian or random."
        )

    def open(
        self,
        source: SourceLike | Sequence[SourceLike],
        raw: RawFormat | None = None,
        **more: Any,
    ) -> Source:
        """Open a source with these options, and any `more` that `open_source` takes."""
        return open_source(
            source,
            raw,
            self.channel,
            start=self.start,
            track=self.track,
            header=self.header,
            **more,
        )

    def settings(self, sr: int) -> Settings:
        """Return the settings with which audio at `sr` is analysed."""
        # A frame needs 64 samples, so a very short one may still need the usual rate.
        keeps_own = sr < DEFAULT_SR and sr * self.frame >= MIN_FRAME_LENGTH
        default = sr if keeps_own else self.usual_sr
        return Settings.for_input(sr, self.target_sr or default, self.frame)

    @property
    def usual_sr(self) -> int:
        """The default for `target_sr`, unless the source's own rate is under 22,050 Hz."""
        return int(resolve_method(embedder=self.embedder)[1])

    def starting_sr(self, source: Source, first: Block) -> int:
        """Return the rate to make a source's summarizer for, given its first block."""
        if self.target_sr or first.own_sr >= DEFAULT_SR:
            return first.sr
        return max(first.own_sr, source.highest_sr)

    def new_summarizer(self, sr: int) -> Summarizer:
        """Return an empty summarizer for audio at `sr`."""
        settings = self.settings(sr)
        return self._summarizer(sr, settings, usual_max_duration(settings, only=self.duration))

    def _summarizer(
        self, sr: int, settings: Settings, max_duration: float, lean: bool = False
    ) -> Summarizer:
        log.info("Audio at %d Hz is analysed in frames of %s.", sr, settings)
        return Summarizer(
            sr,
            target_sr=settings.target_sr,
            frame=settings.frame,
            max_duration=max(self.duration or 0, max_duration),
            method=self.method,
            embedder=self.embedder,
            clip=self.clip,
            highlights=self.keeps_highlights,
            lean=lean,
        )

    def _refuse_together(self, name: str, *others: str) -> None:
        for other in others:
            if getattr(self, name) and getattr(self, other):
                conflict = f"--{name} cannot be used with --{other}".replace("_", "-")
                raise UsageError(f"{conflict}. {LIMITATIONS[name]}")
