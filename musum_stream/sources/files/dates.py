"""Time zones, and the start times of recordings, from their names or from the user."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from pathlib import PurePath
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from musum_stream.errors import SourceError, UsageError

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
# An offset straight after the time, such as Z, +1000, _-0400 or (UTC+2).
STATED_OFFSET = re.compile(
    r"[_ (]{0,2}(?:(Z|UTC|GMT)(?![+-][0-9])|(?:UTC|GMT)?([+-](?:0[0-9]|1[0-4]):?(?:00|30|45))"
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


class Dated(NamedTuple):
    time: float | None  # Unix time
    prefix: str  # what the name has before it
    time_in_zone: float | None = None  # the time if the name's own offset is ignored
    error: str | None = None  # why the time is unclear


class NamePattern:
    """A strptime pattern, which is looked for anywhere in a name. With a "/" it spans folders.

    >>> pattern = NamePattern("%Y%m%d_%H%M%S", UTC)
    >>> pattern.read(PurePath("card/SITE1_19700102_000001.WAV"))[:2]
    (86401.0, 'SITE1')
    >>> pattern.read(PurePath("19700102_010001+0100.WAV")).time
    86401.0
    """

    def __init__(self, pattern: str, zone: tzinfo) -> None:
        self._typed, self.zone = pattern, zone
        if len(pattern) > LONGEST_PATTERN:
            raise UsageError(f"a pattern may have at most {LONGEST_PATTERN} characters. {EXAMPLE}")
        self._pattern = re.sub("%-?(.)", lambda m: SHORTHANDS.get(f"%{m[1]}", f"%{m[1]}"), pattern)
        tokens = re.findall("%.?|[^%]", self._pattern, re.DOTALL)
        self._check([token for token in tokens if token[0] == "%" and token != "%%"])
        self._regex = re.compile(f"(?=({_regex_of(tokens)}))", re.IGNORECASE)
        self.resolution = next(
            step for field, step in RESOLUTIONS.items() if field in self._pattern
        )

    def read(self, path: PurePath, has_counter: bool = False) -> Dated:
        """Return the first time in the name. One that is not part of a longer number wins.

        With `has_counter`, other names show that an ending such as -0400 is not an offset.
        """
        text = "/".join(path.parts[-1 - self._pattern.count("/") :])
        found: list[tuple[datetime, int, int]] = []
        cut: list[tuple[datetime, int, int]] = []
        for match in self._regex.finditer(text):
            with suppress(ValueError):
                start, end = match.span(1)
                is_whole = not (text[:start][-1:].isdigit() or text[end : end + 1].isdigit())
                (found if is_whole else cut).append((self._parse(match[1]), start, end))
        if not found and len(cut) != 1:
            raise SourceError(f"the name of {path} has no time in the pattern {self._typed}.")
        when, start, end = (found or cut)[0]
        prefix, zones = text[:start].strip(" _-.,$@"), _possible_zones(when, self.zone)
        in_zone = when.replace(tzinfo=zones[0]).timestamp()
        # After a time with no seconds, -1000 may also be the time at which the file ends.
        is_number = text[end:].startswith("-") and (has_counter or self.resolution > 1)
        if not (when.tzinfo or is_number) and (stated := STATED_OFFSET.match(text, end)):
            zone = zone_of(stated[stated.lastindex or 0])
            return Dated(when.replace(tzinfo=zone).timestamp(), prefix, in_zone)
        if len(zones) == 1:
            return Dated(in_zone, prefix)
        offsets = " or ".join(f"{text[start:end]}_{when.replace(tzinfo=each):%z}" for each in zones)
        problem = f"the time in the name of {path} is unclear: {_clock_change(when, self.zone)}"
        return Dated(None, prefix, error=f"{problem} Add its offset to the name: {offsets}.")

    def _parse(self, text: str) -> datetime:
        if "%s" in self._pattern.replace("%%", ""):  # strptime lacks it
            before = len(self._pattern.partition("%s")[0].replace("%%", "%"))
            return datetime.fromtimestamp(int(re.findall(FIELDS["%s"], text[before:])[0]), UTC)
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
