"""Times and frequencies, as the page says them."""

from datetime import datetime, timedelta


def length(seconds: float) -> str:
    """
    >>> [length(seconds) for seconds in (4.2, 215, 3600, 3725, 200000)]
    ['4 s', '3 min 35 s', '1 h', '1 h 2 min', '2 days 7 h']
    """
    left = round(seconds)
    parts: list[str] = []
    for size, unit in (86400, "days"), (3600, "h"), (60, "min"), (1, "s"):
        count, left = divmod(left, size)
        if count or parts:
            parts.append(
                f"{count:,} {unit.removesuffix('s' * (size > count == 1))}" if count else ""
            )
    return " ".join(parts[:2]).strip() or f"{seconds:.1g} s"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def hertz(hz: float) -> str:
    """
    >>> hertz(187), hertz(3412), hertz(10000)
    ('190 Hz', '3.4 kHz', '10 kHz')
    """
    rounded = float(f"{hz:.2g}")
    return f"{rounded:g} Hz" if rounded < 1000 else f"{rounded / 1000:g} kHz"


def day(time: datetime) -> str:
    return f"{time.day} {time:%b %Y}"


def clock(time: datetime) -> str:
    """The hour that a clock change repeats gets its zone."""
    is_repeated = time.replace(fold=0).utcoffset() != time.replace(fold=1).utcoffset()
    return f"{time:%H:%M:%S}".removesuffix(":00") + f" {time:%Z}" * is_repeated


def span(start: datetime, end: datetime) -> str:
    """
    >>> span(datetime(2026, 5, 3, 23), datetime(2026, 5, 4))
    'Sun 3 May 2026, 23:00 to 00:00'
    """
    is_same_day = (end - timedelta(seconds=1)).date() <= start.date()
    later = "" if is_same_day else f"{end:%a} {day(end).removesuffix(f' {start.year}')}, "
    return f"{start:%a} {day(start)}, {clock(start)} to {later}{clock(end)}"
