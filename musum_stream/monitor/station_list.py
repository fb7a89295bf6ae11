"""The station list: a TOML file whose keys are the options of `musum summarize`."""

import difflib
import os
import re
import time
import tomllib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from musum_stream.alerts.notify import check_urls
from musum_stream.archive.names import check_name
from musum_stream.errors import MusumError, UsageError
from musum_stream.formats.files import StrPath
from musum_stream.methods.embedder import load_embedder
from musum_stream.options import OPTIONS, Option, options_of
from musum_stream.redaction import HIDDEN, FilledUrl, without_secrets
from musum_stream.run.jobs import Window
from musum_stream.run.plan import Plan
from musum_stream.run.sinks.files import check_names
from musum_stream.runtime.processes import quote_path
from musum_stream.sources import URL_SCHEME, RawFormat, Source, station_name
from musum_stream.sources.files.dates import zone_of
from musum_stream.sources.net.address import Headers
from musum_stream.sources.opening import MICROPHONE

LARGEST_FILE = 2**20
MAX_STATIONS = 1000
LONGEST_VALUE = 16_000
DEFAULT_ARCHIVE = "archive"
VARIABLE = re.compile(r"\$\$\{|\$\{([A-Za-z_][A-Za-z0-9_]*)\}|\$\{")
LOGIN = re.compile(r"[^/]*://([^/]*)@")
EXAMPLE = 'Give each a table: [stations.jazz], and under it source = "https://...".'
MISPLACED = {
    "name": "A station is named by its table, as in [stations.jazz].",
    "serve": "Give it to the command: musum watch --serve [HOST:]PORT.",
    "json": "Give it to the command: musum watch --json.",
}
KEYS = ["source", *options_of("station")]
SYNONYMS = {"url": "source", "stream": "source", "output": "out"}


@dataclass(frozen=True)
class StationConfig:
    """One station of the list. Two are equal if nothing about it has changed."""

    source: str = field(repr=False)  # it may hold a password
    raw: RawFormat | None
    plan: Plan

    def open(self, name: str) -> Source:
        """Return the source. A URL or a microphone connects only when it is read."""
        source = self.plan.open(self.source, self.raw, wait=True)
        if station_name(self.source):
            source.name = source.stem = name
        return source


def read_stations(path: StrPath) -> dict[str, StationConfig]:
    """Return the stations by name, or raise UsageError for the first thing that is wrong."""
    folder = Path(path).absolute().parent
    with _errors_in(os.fspath(path)):
        top = _load(path)
        tables = top.pop("stations", {})
        shared = _options(top, also=["stations"])
        if not (isinstance(tables, dict) and tables):
            raise UsageError(f"it lists no stations by name. {EXAMPLE}")
        if len(tables) > MAX_STATIONS:
            raise UsageError(f"it lists {len(tables):,} stations; the limit is {MAX_STATIONS:,}.")
        entries = {}
        for name, table in tables.items():
            with _errors_in(station := f"station {_quoted(name)}"):
                if not isinstance(table, dict):
                    raise UsageError(f"it is not a table. {EXAMPLE}")
                options = _inherit(shared, _options(table))
            with _errors_in(station, [top, table]):
                entries[name] = _station_config(name, options, folder)
        _check_distinct_outputs(entries)
    return entries


@contextmanager
def _errors_in(what: str, typed: object = ()) -> Iterator[None]:
    """Prefix errors with `what`, and hide the values of the variables that `typed` uses."""
    try:
        yield
    except (MusumError, ValueError) as error:
        message = str(error)
        for name in filter(None, VARIABLE.findall(str(typed))):
            if value := os.environ.get(name, "").strip():
                # A message may quote only the start of a value.
                quoted = rf"""(['"])[^'"]*{re.escape(value[:12])}[^'"]*\1"""
                message = re.sub(quoted, f"'${{{name}}}'", message, flags=re.IGNORECASE)
        raise UsageError(f"{what}: {message}") from None


def _load(path: StrPath) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            data = file.read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            raise UsageError("it is over 1 MiB, which is too large for a station list.")
        return tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise UsageError(f"cannot read it: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UsageError("it is not UTF-8 text, as TOML must be. Save it as UTF-8.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = ' Look for missing or curly quotes, as around "1h", or for an invisible character.'
        is_about_names = "twice" in str(error) or "overwrite" in str(error)
        raise UsageError(f"it is not TOML: {error}.{'' if is_about_names else hint}") from error


def _options(table: dict[str, Any], also: Iterable[str] = ()) -> dict[str, Any]:
    options = {}
    for key, value in table.items():
        if key not in KEYS:
            raise UsageError(f"unknown key {_quoted(key)}. {_advice(key, value, [*KEYS, *also])}")
        with _errors_in(key, value):
            options[key] = _source_text(value) if key == "source" else _parse(OPTIONS[key], value)
    return options


def _source_text(value: object) -> str:
    source = _text(value)
    if not URL_SCHEME.match(source):
        return source
    return FilledUrl(source, masked=VARIABLE.sub(HIDDEN, str(value)))


def _parse(option: Option, value: object) -> Any:
    if option.is_repeated:
        parsed = option.parse(map(_text, value if isinstance(value, list) else [value]))
    else:
        parsed = option.parse(_text(str(value) if option.is_switch else value))
    if check := EARLY_CHECKS.get(option.name):
        check(parsed)
    return parsed


def _advice(key: str, value: object, keys: list[str]) -> str:
    word = key[:100].lower().replace("-", "_").strip("_")
    if word in MISPLACED:
        return MISPLACED[word]
    if isinstance(value, dict) and "source" in value:
        return 'A station is [stations.NAME], or [stations."NAME"] if its name has a dot.'
    nearest = SYNONYMS.get(word) or difflib.get_close_matches(word, keys, 1, 0)[0]
    return f"The nearest valid key is {nearest}."


def _inherit(shared: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """A station with an `out` of its own stays out of the common archive."""
    unwanted = {"archive", "highlights", "keep", "max_disk"} if "out" in own else set()
    return {key: value for key, value in shared.items() if key not in unwanted} | own


def _station_config(name: str, options: dict[str, Any], folder: Path) -> StationConfig:
    check_name(name)
    if "source" not in options:
        raise UsageError('it has no source. Add source = "https://...".')
    source = _source(options.pop("source"), folder)
    raw = RawFormat.pop_from(options)
    if not options.keys() & {"archive", "out"}:
        options["archive"] = DEFAULT_ARCHIVE
    for key in options.keys() & {"archive", "out", "state"}:
        is_repeated = key == "out" and (
            options.keys() & {"every", "max_kl"} or "{index" in options[key]
        )
        is_template = is_repeated or (key != "archive" and "window" in options)
        base = str(folder).replace("%", "%%") if is_template else folder
        options[key] = os.path.join(base, os.path.expanduser(options[key]))
    if "on_alert" in options:
        options["on_alert"] = _command(options["on_alert"], folder)
    if "embedder" in options:
        options["embedder"] = _embedder(options["embedder"], folder)
    plan = Plan(**options, name=name if "archive" in options else None, lean=True)
    if plan.whole_track:
        raise plan.refuse_whole_track("a station")
    check_names(plan, Window.holding(time.time(), plan.window))
    return StationConfig(source, raw, plan)


def _source(source: str, folder: Path) -> str:
    """Resolve a path, and refuse at once a source that no retry could ever open."""
    if URL_SCHEME.match(source) and not station_name(source):
        raise UsageError(
            "source: it is not a valid http, https or rtsp address. In a password, write / as %2F, "
            "? as %3F and # as %23, or give it as a ${NAME}."
        )
    if URL_SCHEME.match(source) or MICROPHONE.match(source):
        return source
    if not os.path.exists(path := folder / os.path.expanduser(source)):
        raise UsageError(
            "source: it is not a URL (https://..., rtsp://...), a mic:NAME or an existing file."
        )
    return str(path)


# Stations share one copy of each network. After a reload, their plans then still compare equal.
_embedder = cache(load_embedder)


def _command(command: str, folder: Path) -> str:
    """Resolve a script's path from the list's folder, like the list's other paths."""
    if os.path.isfile(folder / command):
        return str(folder / command)
    program, space, arguments = command.partition(" ")
    if os.path.dirname(program) and os.path.isfile(folder / program):
        return quote_path(str(folder / program)) + space + arguments
    return command


def _check_distinct_outputs(entries: dict[str, StationConfig]) -> None:
    owners: dict[str, str] = {}
    for name, entry in entries.items():
        for key, path in ("out", entry.plan.out), ("state", entry.plan.state):
            if path and (owner := owners.setdefault(os.path.normpath(path), name)) != name:
                raise UsageError(
                    f"stations {_quoted(owner)} and {_quoted(name)} have the same {key}. "
                    "Give each its own, or use an archive."
                )


def _quoted(word: str) -> str:
    return repr(without_secrets(word[:100]))


def _text(value: object) -> str:
    """Return a value as it would be typed after an option, with its variables filled in."""
    if isinstance(value, bool | list | dict):
        kind = {bool: "true or false", list: "a list", dict: "a table"}[type(value)]
        raise UsageError(f"it takes one number or text, not {kind}.")
    typed = str(value).strip()
    login = LOGIN.match(typed)

    def fill(variable: re.Match[str]) -> str:
        if variable[0] == "$${":
            return "${"
        if not (name := variable[1]):
            raise UsageError("a variable is written ${NAME}, and a plain ${ is written $${.")
        if name not in os.environ:
            raise UsageError(f"the environment variable {name} is not set.")
        # A password's own @, / or # would otherwise make the rest of it look like the host.
        in_login = login and login.start(1) <= variable.start() < login.end(1)
        return quote(os.environ[name], safe="%:") if in_login else os.environ[name]

    if not (text := VARIABLE.sub(fill, typed).strip()):
        raise UsageError("it is empty.")
    if "\0" in text or len(text) > LONGEST_VALUE:
        raise UsageError(f"it must be text of at most {LONGEST_VALUE:,} characters.")
    return text


# Checked when the list is read, since a station is only opened later, on its own thread.
EARLY_CHECKS: dict[str, Callable[[Any], object]] = {
    "header": Headers,
    "notify": check_urls,
    "tz": zone_of,
}
