"""Parsers of options. Each takes the text that a user types or the value that a program passes."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from musum_stream.core.settings import (
    TargetRate,
    check_range,
    check_rate,
    check_whole,
)
from musum_stream.periods import parse_periods
from musum_stream.units import parse_time

Parser: TypeAlias = Callable[[Any], Any]

LONGEST_TIME = 10 * 366 * 86400
HOST_AND_PORT = re.compile(r"(?:([\w.-]+|\[[\w:.%]+\]):)?([0-9]{1,5})", re.ASCII)


def unchanged(value: object) -> object:
    """For values that the code which uses them checks, such as paths and methods."""
    return value


def word(value: str) -> str:
    return value.strip().lower()


def texts(value: str | Iterable[str]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else tuple(value)


def mute_periods(value: str | Iterable[str]) -> tuple[str, ...]:
    parse_periods(periods := texts(value))
    return periods


def switch(value: object) -> bool:
    if not isinstance(value, str):
        return bool(value)
    if word(value) not in ("true", "false"):
        raise ValueError("it takes true or false.")
    return word(value) == "true"


def seconds(lowest: float = 0.1, highest: float = LONGEST_TIME) -> Parser:
    return within(parse_time, lowest, highest, "seconds")


def whole_number(lowest: int, highest: int) -> Parser:
    def parse(value: int | str) -> int:
        number = parse_whole(value) if isinstance(value, str) else value
        check_whole("it", number, lowest, highest)
        return int(number)

    return parse


def target_rate(value: int | str) -> TargetRate:
    if not isinstance(value, str):
        return check_rate(value, "it")
    if word(value) == "native":
        return "native"
    return check_rate(parse_whole(value, "a whole number of Hz, or native"), "it")


def host_and_port(value: int | str) -> tuple[str, int]:
    address = HOST_AND_PORT.fullmatch(str(value).strip())
    if not address or int(address[2]) > 65535:
        raise ValueError(
            "it takes a port up to 65535, or HOST:PORT, as in 8080, 0.0.0.0:8080 or [::1]:8080."
        )
    return (address[1] or "127.0.0.1").strip("[]"), int(address[2])


def conditions(value: Mapping[str, Any] | str | Iterable[str]) -> Mapping[str, Any]:
    """Return each column's wanted values, given texts such as "genre=rock"."""
    if isinstance(value, Mapping):
        return value
    wanted: dict[str, list[str]] = {}
    for condition in texts(value):
        column, equals, cell = condition.partition("=")
        if not equals:
            raise ValueError(f"it takes COLUMN=VALUE, not {condition!r}.")
        wanted.setdefault(column, []).append(cell)
    return wanted


def within(parse_text: Callable[[str], float], lowest: float, highest: float, unit: str) -> Parser:
    def parse(value: float | str) -> float:
        number = parse_text(value) if isinstance(value, str) else value
        check_range("it", number, lowest, highest, unit)
        return number if isinstance(number, int) else float(number)

    return parse


def parse_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{text[:64]!r} is not a number.") from None


def parse_whole(text: str, expected: str = "a whole number") -> int:
    if not re.fullmatch(r"\s*[+-]?[0-9]{1,20}(\.0+)?\s*", text):
        raise ValueError(f"{text[:64]!r} is not {expected}.")
    return int(text.partition(".")[0])
