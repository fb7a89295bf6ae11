"""Mute periods: weekly or dated times in which alerts are recorded, but nobody is told."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

DAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
DAY, WEEK = timedelta(days=1), timedelta(weeks=1)
MONDAY = datetime(2001, 1, 1)  # weekly periods are placed in the week that starts here
LATEST = datetime(3000, 1, 1)  # an end after this counts as none

_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_TIME = r"(?:[01]?[0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9])?|24:00"
_TO = r" ?(?:-|\.\.) ?"
_WEEKDAYS = rf"[a-z]+(?:(?:{_TO}|, ?)[a-z]+)*"
PERIOD = re.compile(
    rf"(?P<days>{_DATE}|{_WEEKDAYS})?[ t]?(?P<start>{_TIME})?"
    rf"(?:{_TO}(?P<last>{_DATE}|[a-z]+)?[ t]?(?P<end>{_TIME})?)?"
)
EXAMPLES = "'Sun 02:00-04:00', 'Mon-Fri 23:00-05:00' or '2026-05-03 22:00 to 2026-05-04 06:00'"


@dataclass(frozen=True)
class Period:
    """Its times are those on the station's clock, so it follows summer time."""

    start: datetime
    length: timedelta
    is_weekly: bool

    def holds(self, time: datetime) -> bool:
        return bool(self.left_at(time))

    def left_at(self, time: datetime) -> timedelta:
        """Return how much of the period is left, which is nothing if it does not hold."""
        elapsed = time.replace(tzinfo=None) - self.start
        elapsed = elapsed % WEEK if self.is_weekly else elapsed
        return self.length - elapsed if timedelta() <= elapsed < self.length else timedelta()


def end_of_periods(periods: Sequence[Period], time: datetime) -> datetime | None:
    """Return the first moment from `time` on at which no period holds, if there is one.

    >>> print(end_of_periods(parse_periods(["Sat,Sun", "00:00-05:00"]), datetime(2026, 5, 2, 12)))
    2026-05-04 05:00:00
    """
    # A weekly period can come before and after a dated one. If it comes again, they never end.
    for _ in range(2 * len(periods) + 1):
        if not (left := max((each.left_at(time) for each in periods), default=None)):
            return time
        if left > LATEST - time.replace(tzinfo=None):
            break
        time += left
    return None


def parse_periods(texts: Iterable[str]) -> list[Period]:
    """
    >>> [period] = parse_periods(["Sat 23:00-01:00"])
    >>> period.holds(datetime(2026, 5, 3, 0, 30)), period.holds(datetime(2026, 5, 3, 23, 30))
    (True, False)
    """
    periods = []
    for text in texts:
        try:
            periods += _parse(" ".join(text.lower().split()))
        except (ValueError, OverflowError):
            raise ValueError(f"{text[:64]!r} is not a period. Write it as {EXAMPLES}.") from None
    return periods


def _parse(text: str) -> list[Period]:
    match = len(text) < 200 and PERIOD.fullmatch(re.sub(" to |[–—]", "-", text))
    if (
        not match
        or bool(match["start"]) != bool(match["end"])
        or not (text[:1] + text[-1:]).isalnum()
    ):
        raise ValueError(text)
    days, last = match["days"] or "daily", match["last"]
    start, end = _time(match["start"] or "0:00"), _time(match["end"] or "24:00")
    if not (is_weekly := days[0].isalpha()):
        dates = [datetime.fromisoformat(days)]
        length = datetime.fromisoformat(last or days) - dates[0] + end - start
    else:
        dates = [MONDAY + day * DAY for day in _weekdays(days)]
        length = (_weekday(last) - dates[0].weekday()) % 7 * DAY if last else timedelta()
        length += end - start
    if length < timedelta() and not last:
        length += DAY  # it runs past midnight
    if length <= timedelta() or (last and len(dates) > 1):
        raise ValueError(text)
    return [Period(date + start, length, is_weekly) for date in dates]


def _weekdays(text: str) -> list[int]:
    days: list[int] = []
    for part in text.replace("daily", "mon-sun").split(","):
        names = re.split(_TO, part.strip(), maxsplit=1)
        first, last = _weekday(names[0]), _weekday(names[-1])
        days += [(first + step) % 7 for step in range((last - first) % 7 + 1)]
    return days


def _weekday(name: str) -> int:
    return [len(name) >= 3 and f"{day}s".startswith(name) for day in DAYS].index(True)


def _time(text: str) -> timedelta:
    hours, minutes, seconds = map(int, f"{text}:0".split(":")[:3])
    return timedelta(hours=hours, minutes=minutes, seconds=seconds)
