"""Lengths of time, sizes, frequencies and counts, as people type them and read them."""

import re

UNITS = {
    name: seconds
    for seconds, names in {
        0.001: "ms",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for name in names.split()
}
NUMBER = r"(?:[0-9]{1,12}(?:\.[0-9]*)?|\.[0-9]+)"
TERM = re.compile(rf"({NUMBER}) ?([a-z]+)")
SIZE = re.compile(rf"({NUMBER}) ?(?:([kmgt])(i?))?(?:b|bytes?)?")
PREFIXES = "kMGT"
LONGEST = 64  # characters


def parse_time(text: str) -> float:
    """Return the seconds in 90, 90s, 1.5m, 1h30m or 0:01:30.

    >>> parse_time("1h30m"), parse_time("2,5 s")
    (5400.0, 2.5)
    """
    typed = _tidy(text)
    if len(typed) <= LONGEST:
        if re.fullmatch(rf"-?{NUMBER}(e[+-]?[0-9]{{1,2}})?", typed):
            return float(typed)
        if re.fullmatch(r"([0-9]{1,6}:)?[0-9]{1,6}:[0-5][0-9](\.[0-9]+)?", typed):
            return sum(float(part) * 60**i for i, part in enumerate(reversed(typed.split(":"))))
        terms = TERM.findall(typed)
        if terms and not TERM.sub("", typed).strip() and all(unit in UNITS for _, unit in terms):
            return sum(float(number) * UNITS[unit] for number, unit in terms)
    raise ValueError(f"{text[:LONGEST]!r} is not a time. Write it as 90, 2.5s, 10m or 1h30m.")


def format_time(seconds: float) -> str:
    """
    >>> [format_time(seconds) for seconds in (4.998, 215, 3725, 200000)]
    ['5.0 s', '3:35', '1:02:05', '2 d 7:33:20']
    """
    if seconds < 59.95:
        return f"{seconds:.1f} s" if seconds >= 0.95 or not seconds else f"{seconds:.2g} s"
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    if not hours:
        return f"{minute}:{second:02}"
    return f"{f'{days} d ' if days else ''}{hour}:{minute:02}:{second:02}"


def format_length(seconds: float) -> str:
    """Return a length in words. Beside a time of day, 3:35 would be taken for another.

    >>> [format_length(seconds) for seconds in (4.2, 215, 3600, 3725, 86401, 200000)]
    ['4 s', '3 min 35 s', '1 h', '1 h 2 min', '1 day', '2 days 7 h']
    """
    left = round(seconds)
    parts: list[str] = []
    days = "day" if left < 2 * 86400 else "days"
    for size, unit in (86400, days), (3600, "h"), (60, "min"), (1, "s"):
        count, left = divmod(left, size)
        if count or parts:
            parts.append(f"{count:,} {unit}" if count else "")
    return " ".join(parts[:2]).strip() or f"{seconds:.1g} s"


def format_hertz(hz: float) -> str:
    """
    >>> format_hertz(187), format_hertz(3412), format_hertz(10000)
    ('190 Hz', '3.4 kHz', '10 kHz')
    """
    rounded = float(f"{hz:.2g}")
    return f"{rounded:g} Hz" if rounded < 1000 else f"{rounded / 1000:g} kHz"


def parse_size(text: str) -> int:
    """Return the bytes in 50G, 500MB or 1.5 GiB. Only an "i" makes it powers of 1024.

    >>> parse_size("50G"), parse_size("1,5 KiB")
    (50000000000, 1536)
    """
    if len(text) > LONGEST or not (match := SIZE.fullmatch(_tidy(text))):
        raise ValueError(f"{text[:LONGEST]!r} is not a size. Write it as 500MB, 50G or 1.5GiB.")
    number, prefix, binary = match.groups()
    power = PREFIXES.lower().index(prefix) + 1 if prefix else 0
    return round(float(number) * int((1024 if binary else 1000) ** power))


def format_size(size: float) -> str:
    """
    >>> [format_size(size) for size in (512, 1500, 999_999, 50e9)]
    ['512 B', '1.5 kB', '1 MB', '50 GB']
    """
    for prefix in ["", *PREFIXES[:-1]]:
        if size < 999.5:
            return f"{size:.3g} {prefix}B"
        size /= 1000
    return f"{size:,.4g} {PREFIXES[-1]}B"


def _tidy(text: str) -> str:
    # Before three digits a comma could be either mark: 1,500.
    return re.sub(r",(?=[0-9]{1,2}(?![0-9]))", ".", text.strip().lower())


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
