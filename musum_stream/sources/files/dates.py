"""When a recording began: from its name, or as the user says."""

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


def parse_start_time(time: datetime | str, zone: tzinfo) -> float:
    """Return the Unix time of an ISO date, which is in `zone` unless it states an offset."""
    try:
        when = datetime.fromisoformat(time.strip().upper()) if isinstance(time, str) else time
    except ValueError:
        raise UsageError(f"{time!r} is not an ISO time, such as 2026-05-03T01:30:00.") from None
    if not 1900 <= when.year < 2200:
        raise UsageError(f"a recording cannot have begun in the year {when.year}.")
    try:
        return _unix_time(when, zone)
    except ValueError as error:
        raise UsageError(f"the start time is unclear: {error}") from None


class Dated(NamedTuple):
    time: float  # Unix time
    prefix: str  # what the name has before it


class NamePattern:
    """A strptime pattern, which is looked for anywhere in a name. With a "/" it spans folders.

    >>> NamePattern("%Y%m%d_%H%M%S", UTC).read(PurePath("card/SITE1_19700102_000001.WAV"))
    Dated(time=86401.0, prefix='SITE1')
    """

    def __init__(self, pattern: str, zone: tzinfo) -> None:
        self._typed, self._zone = pattern, zone
        if len(pattern) > LONGEST_PATTERN:
            raise UsageError(f"a pattern may have at most {LONGEST_PATTERN} characters. {EXAMPLE}")
        self._pattern = re.sub("%-?(.)", lambda m: SHORTHANDS.get(f"%{m[1]}", f"%{m[1]}"), pattern)
        tokens = re.findall("%.?|[^%]", self._pattern, re.DOTALL)
        self._check([token for token in tokens if token[0] == "%" and token != "%%"])
        self._regex = re.compile(f"(?=({_regex_of(tokens)}))", re.IGNORECASE)

    def read(self, path: PurePath) -> Dated:
        """Return the first time in the name. One that is not part of a longer number wins."""
        text = "/".join(path.parts[-1 - self._pattern.count("/") :])
        found: list[tuple[datetime, str]] = []
        cut: list[tuple[datetime, str]] = []
        for match in self._regex.finditer(text):
            with suppress(ValueError):
                start, end = match.span(1)
                is_whole = not (text[:start][-1:].isdigit() or text[end : end + 1].isdigit())
                (found if is_whole else cut).append((self._parse(match[1]), text[:start]))
        if not found and len(cut) != 1:
            raise SourceError(f"the name of {path} has no time in the pattern {self._typed}.")
        when, prefix = (found or cut)[0]
        try:
            return Dated(_unix_time(when, self._zone), prefix.strip(" _-.,$@"))
        except ValueError as error:
            raise SourceError(f"the time in the name of {path} is unclear: {error}") from None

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


def _unix_time(when: datetime, zone: tzinfo) -> float:
    if when.tzinfo:
        return when.timestamp()
    first, second = (when.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
    if first.utcoffset() != second.utcoffset():
        how = "came twice" if first.timestamp() < second.timestamp() else "never came"
        offsets = " or ".join(
            str(timezone(it.utcoffset() or timedelta())) for it in (first, second)
        )
        raise ValueError(
            f"as the clocks changed, {when} {how} in {zone}. "
            f"Give the offset that the recorder's clock had: --tz {offsets}."
        )
    return first.timestamp()
