"""Parsing and following URLs, so that credentials go only to the server they were given for."""

import base64
import os
import re
from collections.abc import Iterable
from urllib.parse import SplitResult, unquote_to_bytes, urljoin, urlsplit

from musum_stream.errors import SourceError, UsageError

DEFAULT_PORTS = {"http": 80, "https": 443, "rtsp": 554, "rtsps": 322}
HEADER = re.compile(r"\s*([\w!#$%&'*+.^`|~-]+)\s*:\s*([!-~][\t -~\xa0-\xff]*)", re.A)
CREDENTIAL = re.compile(
    r"^host$|access|auth|client|cookie|cred|jwt|key|licen|login|pass|secret|session|sig|token",
    re.IGNORECASE,
)


def split(url: str) -> SplitResult:
    """Parse an HTTP or RTSP address, and refuse any other."""
    try:
        parts = urlsplit(url.strip())
        is_valid = parts.hostname and parts.port != 0 and not re.search(r"\s", parts.hostname)
    except ValueError:  # not passed on, since its text quotes the URL
        is_valid = False
    if not is_valid or parts.scheme not in DEFAULT_PORTS:
        raise SourceError("it is not a valid http, https or rtsp address")
    return parts


def is_rtsp(url: str) -> bool:
    return split(url).scheme.startswith("rtsp")


def host_and_port(parts: SplitResult) -> str:
    return parts.netloc.rpartition("@")[2]


def without_login(parts: SplitResult) -> str:
    return parts._replace(netloc=host_and_port(parts), fragment="").geturl()


def basic_auth(parts: SplitResult) -> str:
    """Return the value of an Authorization header for a URL's login."""
    login = unquote_to_bytes(os.fsencode(f"{parts.username}:{parts.password or ''}"))
    return f"Basic {base64.b64encode(login).decode()}"


def follow(base: str, reference: str) -> str:
    """Resolve a redirect or a playlist's entry. `base`'s login is kept only on the same server."""
    try:
        target = split(urljoin(base, reference.strip()))
    except (SourceError, ValueError):
        raise SourceError("it leads to something that is not an http or rtsp address") from None
    if base and target.username is None and is_same_server(origin := split(base), target):
        login = origin.netloc.removesuffix(host_and_port(origin))
        target = target._replace(netloc=login + target.netloc)
    return target.geturl()


def is_same_server(origin: SplitResult, target: SplitResult) -> bool:
    before, after = ((p.scheme, p.port or DEFAULT_PORTS[p.scheme]) for p in (origin, target))
    is_upgrade = (before, after) == (("http", 80), ("https", 443))
    return origin.hostname == target.hostname and (before == after or is_upgrade)


class Headers:
    """The user's own request headers. Those with a credential are sent only to `home`."""

    def __init__(self, lines: str | Iterable[str]) -> None:
        self.home = ""  # the address that the user gave
        self._values: dict[str, str] = {}
        for line in [lines] if isinstance(lines, str) else lines:
            if not (header := HEADER.fullmatch(line.strip())):  # not quoted: it may be a secret
                raise UsageError(
                    "a header is one line of plain text, in quotes: --header 'Name: value'."
                )
            name, value = header[1].title(), header[2]
            if name in self._values:
                value = f"{self._values[name]}{';' if name == 'Cookie' else ','} {value}"
            self._values[name] = value

    def for_server(self, server: SplitResult) -> dict[str, str]:
        is_home = self.home and is_same_server(split(self.home), server)
        return {
            name: value
            for name, value in self._values.items()
            if is_home or not CREDENTIAL.search(name)
        }
