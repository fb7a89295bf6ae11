"""URLs: where one leads, who may have its password, and how to name it without its secrets."""

import re
from pathlib import PurePosixPath
from urllib.parse import SplitResult, unquote, urljoin, urlsplit

from musum_stream.errors import SourceError

DEFAULT_PORTS = {"http": 80, "https": 443}
HIDDEN = "…"
# A token can look like anything, so a part of a path is shown only if it looks like words.
WORD = re.compile(
    r"(?:[A-Z]?[a-z]{1,14}|[A-Z]{0,5}(?:[A-Z][a-z]{2,12}){0,4})(?:\d{1,4}[kK]?)?"
    r"|\d{1,3}[A-Za-z]{1,5}|\d{1,8}|m3u8?|m4[abs]"
)
MOST_WORDS = 8
# An unescaped /, ? or # ends the host early, and leaves the rest of a password after it.
TORN_LOGIN = re.compile(r"[^/]*//[^/?#]*:[^/?#]*(?=[/?#])[^=]*[^/=]@")
SECRET_FOLLOWS = re.compile(r"token|key|auth|secret|pass|session|^sig", re.IGNORECASE)


def split(url: str) -> SplitResult:
    """Parse an http or https URL, and refuse any other."""
    try:
        parts = urlsplit(url.strip())
        is_valid = parts.hostname and parts.port != 0 and not re.search(r"\s", parts.hostname)
    except ValueError:  # its text quotes the URL
        is_valid = False
    if not is_valid or parts.scheme not in DEFAULT_PORTS:
        raise SourceError("it is not a valid http or https address")
    return parts


def check_login(url: str) -> None:
    """Refuse a typed URL whose host may be part of a password."""
    if TORN_LOGIN.match(url):
        raise SourceError("it is not clear where its password ends")


def host_and_port(parts: SplitResult) -> str:
    return parts.netloc.rpartition("@")[2]


def follow(base: str, reference: str) -> str:
    """Return where a redirect or a list at `base` leads. A password stays with its own server."""
    try:
        target = split(urljoin(base, reference.strip()))
    except (SourceError, ValueError):
        raise SourceError("it leads to something that is not an http or https address") from None
    if base and target.username is None and _is_same_server(origin := split(base), target):
        login = origin.netloc.removesuffix(host_and_port(origin))
        target = target._replace(netloc=login + target.netloc)
    return target.geturl()


def _is_same_server(origin: SplitResult, target: SplitResult) -> bool:
    before, after = ((p.scheme, p.port or DEFAULT_PORTS[p.scheme]) for p in (origin, target))
    is_upgrade = (before, after) == (("http", 80), ("https", 443))
    return origin.hostname == target.hostname and (before == after or is_upgrade)


def public_name(url: str) -> str:
    """Return the URL without its login, its query, and any part of its path that may be a token."""
    parts = split(url)
    return f"{parts.scheme}://{host_and_port(parts)}{'/'.join(_public_path(parts))}"


def public_stem(url: str) -> str:
    """Return a name for files: the end of the path or, if that is hidden or empty, the host."""
    parts = split(url)
    last = _public_path(parts)[-1]
    stem = "" if last == HIDDEN else PurePosixPath(last).stem.strip(". -")
    return stem or re.sub(r"[^\w.-]", "_", parts.hostname or "")


def _public_path(parts: SplitResult) -> list[str]:
    segments = [unquote(segment).partition(";")[0] for segment in parts.path.split("/")]
    return [
        HIDDEN if SECRET_FOLLOWS.search(before) or not _is_words(segment) else segment
        for before, segment in zip(["", *segments], segments, strict=False)
    ]


def _is_words(segment: str) -> bool:
    words = re.split(r"[-_. ]", segment)
    is_labelled = any(SECRET_FOLLOWS.fullmatch(word) for word in words[:-1])
    return len(words) <= MOST_WORDS and not is_labelled and all(map(WORD.fullmatch, words))
