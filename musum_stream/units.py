"""Lengths of time, as people type them and read them."""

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
LONGEST = 64  # characters


def parse_time(text: str) -> float:
    """Return the seconds in 90, 90s, 1.5m, 1h30m or 0:01:30.

    >>> parse_time("1h30m"), parse_time("2,5 s")
    (5400.0, 2.5)
    """
    # Before three digits a comma could be either mark: 1,500.
    typed = re.sub(r",(?=[0-9]{1,2}(?![0-9]))", ".", text.strip().lower())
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
