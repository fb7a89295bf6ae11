"""Time zones, and the start times of recordings, from their names or from the user."""

import re
import sys
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from pathlib import PurePath
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from musum_stream.errors import UsageError
from musum_stream.sources.base import Part
from musum_stream.times import from_unix

OFFSET = re.compile(r"(?:UTC|GMT)? ?([+-])([01]?[0-9])(?::?([0-5][0-9]))?", re.IGNORECASE)
SHORTHANDS = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%R": "%H:%M"}
NUMBERS = {"%m": 2, "%d": 2, "%j": 3, "%H": 2, "%I": 2, "%M": 2, "%S": 2}  # and their widths
FIELDS = {
    "%Y": "(?:19|20|21)[0-9]{2}",
    "%y": "[0-9]{2}",
    "%f": "[0-9]{1,6}",
    "%s": "[0-9]{9,10}",
    "%z": "(?:Z|[+-][0-9]{2}:?[0-9]{2})",
    "%Z": "(?:UTC|GMT)",
    "%p": "[AP]M",
    "%a": "[a-z]{3}",
    "%b": "[a-z]{3}",
    "%A": "[a-z]{3,6}day",
    "%B": "[a-z]{3,9}",
    "%%": "%",
}
RESOLUTIONS = {"%S": 1.0, "%s": 1.0, "%M": 60.0, "%H": 3600.0, "%I": 3600.0, "%": 86400.0}
# A date and a time with the year first, as in 20260503_013000, 2026-05-03_01-30 or, with a word
# between them, 2026-05-03-birdnet-01:30:00. Three more digits after the seconds are milliseconds.
USUAL_TIME = re.compile(
    r"""(?<!\d) (?=
        ((?:19|20|21)\d\d) [-_.]? (\d\d) [-_.]? (\d\d)    # the date
        (?: [-_$T ,.]{0,3} | [-_ ][a-z]+[-_ ] )
        (\d\d) [-_.:h]? (\d\d)                            # the hour and the minute
        (?: [-_.:m]? (\d\d) (?: [.,](\d{1,9}) | _?(\d{3}) )? )?
        (?!\d) ()                                         # marks the end
    )""",
    re.ASCII | re.VERBOSE,
)
# An offset straight after the time or its fraction, such as Z, +1000, _-0400 or (UTC+2).
STATED_OFFSET = re.compile(
    r"(?:[.,][0-9]+)?[_ (]{0,2}"
    r"(?:(Z|UTC|GMT)(?![+-][0-9])|(?:UTC|GMT)?([+-](?:0[0-9]|1[0-4]):?(?:00|30|45))"
    r"|(?:UTC|GMT)([+-]1?[0-9]))(?![^\W_])"
)
COUNTER = re.compile(r"[0-9]-(?!(0[1-9]|1[0-2])[03]0)[0-9]{4}\.\w+$")  # as in 013000-0017.wav
OVERRUN = 1.0  # seconds by which recorders run over, besides the DRIFT of their clocks
DRIFT = 1e-3
LONGEST_PATTERN = 200
EXAMPLE = "For SITE1_20260503_013000.WAV, write %Y%m%d_%H%M%S."


def zone_of(tz: tzinfo | str | None) -> tzinfo:
    """Return the zone with a name such as Europe/Lisbon, or an offset such as UTC+2. None is UTC.

    >>> str(zone_of("europe/lisbon")), str(zone_of("-3:30"))
    ('Europe/Lisbon', 'UTC-03:30')
    """
    if not isinstance(tz, str):
        return tz or UTC
    if (name := tz.strip()).upper() in ("UTC", "GMT", "Z"):
        return UTC
    if offset := OFFSET.fullmatch(name):
        sign, hours, minutes = offset.groups("0")
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    if sys.platform == "linux":  # elsewhere this ignores case, and would keep a wrong spelling
        with suppress(KeyError, ValueError, OSError):
            return ZoneInfo(name)
    for known in available_timezones():
        if known.casefold() == name.casefold().replace(" ", "_"):
            return ZoneInfo(known)
    raise UsageError(f"there is no time zone {name[:64]!r}. Write it as Europe/Lisbon or UTC+2.")


def zone_name(tz: tzinfo | str) -> str:
    """Return a name that `zone_of` accepts. A custom tzinfo is named by its current offset."""
    zone = zone_of(tz)
    with suppress(UsageError):
        return str(zone_of(str(zone)))
    return f"UTC{datetime.now(zone):%z}"


def is_same_zone(a: tzinfo, b: tzinfo) -> bool:
    """Return whether two zones have the same offset in every week from 2000 to 2037."""
    weeks = (datetime(2000, 1, 1, tzinfo=UTC) + timedelta(weeks=n) for n in range(38 * 52))
    return a == b or all(t.astimezone(a).utcoffset() == t.astimezone(b).utcoffset() for t in weeks)


def overlaps(seconds: float, room: float, resolution: float) -> bool:
    """Return whether a file runs into another whose name is `room` seconds later."""
    return seconds > min(room * (1 + DRIFT) + OVERRUN + resolution, 2 * room)


def parse_start_time(time: datetime | str, zone: tzinfo) -> float:
    """Return the Unix time of an ISO date, which is in `zone` unless it states an offset."""
    try:
        when = datetime.fromisoformat(time.strip().upper()) if isinstance(time, str) else time
    except ValueError:
        raise UsageError(f"{time!r} is not an ISO time, such as 2026-05-03T01:30:00.") from None
    if not 1900 <= when.year < 2200:
        raise UsageError(f"a recording cannot have begun in the year {when.year}.")
    if when.tzinfo or len(zones := _possible_zones(when, zone)) == 1:
        return when.replace(tzinfo=when.tzinfo or zone).timestamp()
    times = " or ".join(when.replace(tzinfo=each).isoformat() for each in zones)
    raise UsageError(f"the start time is unclear: {_clock_change(when, zone)} Write {times}.")


class Stamp(NamedTuple):
    """The time at which a recording began, as its name or its metadata gives it."""

    when: datetime  # it has no zone, unless the pattern reads one
    offset: tzinfo | None = None  # if one is stated beside the time
    prefix: str = ""  # what the name has before the time
    text: str = ""  # the time as the name spells it; empty if it is from the metadata
    resolution: float = 1.0  # seconds
    fraction: float = 0.0  # of a second, to add to `when`

    def date(self, part: Part, zone: tzinfo) -> Part:
        """Give a file this time, which is in `zone` unless it has an offset of its own."""
        when, zones = self.when, _possible_zones(self.when, zone)
        if self.offset or len(zones) == 1:
            time = when.replace(tzinfo=self.offset or zones[0]).timestamp() + self.fraction
            in_zone = when.replace(tzinfo=zones[0]).timestamp()
            return replace(part, time=time, resolution=self.resolution, time_in_zone=in_zone)
        text = self.text or f"{when:%Y%m%d_%H%M%S}"
        offsets = " or ".join(f"{text}_{when.replace(tzinfo=each):%z}" for each in zones)
        problem = f"the time of {part.name} is unclear: {_clock_change(when, zone)}"
        return replace(part, error=f"{problem} Add its offset to the name: {offsets}.")


def find_times(paths: list[str], pattern: "NamePattern | None") -> list[Stamp | None]:
    """Return the time in each name. With no pattern, look for the forms that recorders use.

    >>> [stamp] = find_times(["card/SITE1_20260503$013000+1000.wav"], None)
    >>> str(stamp.when), str(stamp.offset), stamp.prefix
    ('2026-05-03 01:30:00', 'UTC+10:00', 'SITE1')
    """
    # If some names end in a counter such as -0017, then -0400 in the others is no offset.
    has_counter = any(map(COUNTER.search, paths))
    find = pattern.find if pattern else _find_usual_time
    return [find(PurePath(path), has_counter) for path in paths]


def _find_usual_time(path: PurePath, has_counter: bool) -> Stamp | None:
    for match in USUAL_TIME.finditer(path.name):
        *fields, second, fraction, milliseconds, _ = match.groups("")
        with suppress(ValueError):
            year, month, day, hour, minute = map(int, fields)
            when = datetime(year, month, day, hour, minute, int(second or 0))
            span, resolution = (match.start(), match.end(9)), 1.0 if second else 60.0
            stamp = _stamp(when, path.name, span, resolution, has_counter)
            return stamp._replace(fraction=float(f"0.{fraction or milliseconds}"))
    return None


def _stamp(
    when: datetime, name: str, span: tuple[int, int], resolution: float, has_counter: bool
) -> Stamp:
    """Add the prefix and the offset that lie on either side of a time in a name."""
    (start, end), offset = span, when.tzinfo
    # After a time with no seconds, -1000 may also be the time at which the file ends.
    is_number = name[end:].startswith("-") and (has_counter or resolution > 1)
    if not (offset or is_number) and (stated := STATED_OFFSET.match(name, end)):
        offset = zone_of(stated[stated.lastindex or 0])
    return Stamp(when, offset, name[:start].strip(" _-.,$@"), name[start:end], resolution)


class NamePattern:
    """A strptime pattern, which is looked for anywhere in a name. With a "/" it spans folders."""

    def __init__(self, pattern: str) -> None:
        self._typed = pattern
        if len(pattern) > LONGEST_PATTERN:
            raise UsageError(f"a pattern may have at most {LONGEST_PATTERN} characters. {EXAMPLE}")
        self._pattern = re.sub("%-?(.)", lambda m: SHORTHANDS.get(f"%{m[1]}", f"%{m[1]}"), pattern)
        tokens = re.findall("%.?|[^%]", self._pattern, re.DOTALL)
        self._check([token for token in tokens if token[0] == "%" and token != "%%"])
        self._regex = re.compile(f"(?=({_regex_of(tokens)}))", re.IGNORECASE)
        self.resolution = next(
            step for field, step in RESOLUTIONS.items() if field in self._pattern
        )

    def __str__(self) -> str:
        return self._typed

    def find(self, path: PurePath, has_counter: bool = False) -> Stamp | None:
        """Return the first time in the name. One that is not part of a longer number wins."""
        text = "/".join(path.parts[-1 - self._pattern.count("/") :])
        found: list[tuple[datetime, int, int]] = []
        cut: list[tuple[datetime, int, int]] = []
        for match in self._regex.finditer(text):
            with suppress(ValueError):
                start, end = match.span(1)
                is_whole = not (text[:start][-1:].isdigit() or text[end : end + 1].isdigit())
                (found if is_whole else cut).append((self._parse(match[1]), start, end))
        if not found and len(cut) != 1:
            return None
        when, start, end = (found or cut)[0]
        return _stamp(when, text, (start, end), self.resolution, has_counter)

    def _parse(self, text: str) -> datetime:
        if "%s" in self._pattern.replace("%%", ""):  # strptime lacks it
            before = len(self._pattern.partition("%s")[0].replace("%%", "%"))
            return from_unix(int(re.findall(FIELDS["%s"], text[before:])[0]))
        when = datetime.strptime(text, self._pattern)
        return when.replace(tzinfo=UTC) if "%Z" in self._pattern and not when.tzinfo else when

    def _check(self, fields: list[str]) -> None:
        if unknown := [field for field in fields if field not in FIELDS | NUMBERS]:
            problem = f"has the unknown field {unknown[0]}"
        elif twice := [field for field in fields if fields.count(field) > 1]:
            problem = f"has {twice[0]} twice"
        elif "%s" in fields and len(fields) > 1:
            problem = "has other fields beside %s"
        elif fields != ["%s"] and not _has_date(set(fields)):
            problem = "needs a year, a month and a day"
        else:
            return
        raise UsageError(f"the pattern {self._typed} {problem}. {EXAMPLE}")


def _has_date(fields: set[str]) -> bool:
    has_day = "%j" in fields or ("%d" in fields and bool(fields & {"%m", "%b", "%B"}))
    return has_day and bool(fields & {"%Y", "%y"})


def _regex_of(tokens: list[str]) -> str:
    """A number may lack its leading zero only where no other touches it."""
    is_digits = [token in NUMBERS or token in ("%Y", "%y", "%f") for token in ["", *tokens, ""]]
    return "".join(
        f"[0-9]{{{NUMBERS[token] if before or after else 1},{NUMBERS[token]}}}"
        if token in NUMBERS
        else FIELDS.get(token, re.escape(token))
        for before, token, after in zip(is_digits, tokens, is_digits[2:], strict=False)
    )


def _possible_zones(when: datetime, zone: tzinfo) -> list[timezone]:
    """Return a local time's offset. Where the clocks changed, return the old and the new one."""
    offsets = (when.replace(tzinfo=when.tzinfo or zone, fold=fold).utcoffset() for fold in (0, 1))
    return [timezone(offset or timedelta()) for offset in dict.fromkeys(offsets)]


def _clock_change(when: datetime, zone: tzinfo) -> str:
    old, new = (each.utcoffset(None) for each in _possible_zones(when, zone))
    return f"as the clocks changed, {when} {'came twice' if old > new else 'never came'} in {zone}."
