"""Levels and times, as the page writes them."""

import math
from datetime import datetime, timedelta


def decibels(level: float) -> str:
    return f"{round(level)} dBFS".replace("-", "−")


def novelty(score: float) -> str:
    """Round down, so that a window under a threshold is never shown as reaching it.

    >>> novelty(2.49)
    '2.4'
    """
    return f"{math.floor(10 * score) / 10:.1f}"


def day(time: datetime) -> str:
    return f"{time.day} {time:%b %Y}"


def clock(time: datetime, seconds: bool = False) -> str:
    """Write a time of day. In the hour that a clock change repeats, add the zone.

    Seconds are left out if they are 0, unless they are asked for.
    """
    is_repeated = time.replace(fold=0).utcoffset() != time.replace(fold=1).utcoffset()
    text = time.time().isoformat("seconds" if seconds or time.second else "minutes")
    return f"{text} {time:%Z}" if is_repeated else text


def span(start: datetime, end: datetime) -> str:
    """
    >>> span(datetime(2026, 5, 3, 23), datetime(2026, 5, 4))
    'Sun 3 May 2026, 23:00 to 00:00'
    """
    is_same_day = (end - timedelta(seconds=1)).date() <= start.date()
    later = "" if is_same_day else f"{end:%a} {day(end).removesuffix(f' {start.year}')}, "
    return f"{start:%a} {day(start)}, {clock(start)} to {later}{clock(end)}"
