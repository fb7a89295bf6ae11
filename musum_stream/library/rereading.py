"""Reading a source again from its start, after a skim has failed or its sample rate has risen."""

from collections.abc import Generator, Iterator
from typing import TypeVar

from musum_stream.core.settings import DEFAULT_SR
from musum_stream.errors import MusumError
from musum_stream.library.options import SummaryOptions
from musum_stream.logs import get_logger
from musum_stream.sources import Block, Notice, Source
from musum_stream.sources.decoding.stretches import SkimError

log = get_logger(__name__)

T = TypeVar("T")


class RateRoseError(MusumError):
    """The audio has gone on at a higher rate than the analysis was set up for."""

    def __init__(self, sr: int) -> None:
        super().__init__(f"its sample rate rises to {sr} Hz")
        self.sr = sr


class Attempts:
    """Yields a source, and yields it again, newly opened, whenever reading it has to start over.

    Read each one inside a `with` block on this object, which catches the errors that ask for that.
    """

    def __init__(self, source: Source) -> None:
        self.notices: list[str] = []  # why it was opened again
        self._next: Source | None = source

    def __iter__(self) -> Iterator[Source]:
        while self._next:
            self._source, self._next = self._next, None
            yield self._source

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not (isinstance(error, SkimError | RateRoseError) and self._source.reopen):
            return False
        self._next = self._source.reopen()
        if isinstance(error, RateRoseError):
            log.info("%s is read again, since %s.", self._source.name, error)
            self._next.highest_sr = error.sr
        if isinstance(error, SkimError) or self._source.skimmed_length:
            self.notices.append(SkimError(error).notice)
        return True


def check_rates(
    items: Iterator[T], source: Source, options: SummaryOptions, may_reread: bool
) -> Generator[T | Notice]:
    """Pass on a source's items, and watch for audio whose rate the default analysis is too low for.

    That raises RateRoseError if the source can be read again, and otherwise gives a notice.
    """
    analysed_sr, is_watching = 0, options.target_sr is None
    for item in items:
        if is_watching and isinstance(item, Block):
            analysed_sr = analysed_sr or options.starting_sr(source, item)
            if item.own_sr > analysed_sr and analysed_sr < DEFAULT_SR:
                if may_reread and source.reopen:
                    raise RateRoseError(item.own_sr)
                is_watching = False
                yield Notice(
                    f"the sample rate rises from {analysed_sr} to {item.own_sr} Hz, and the "
                    "summary keeps the first. To keep more of the sound, give "
                    f"--target-sr {DEFAULT_SR}."
                )
        yield item
