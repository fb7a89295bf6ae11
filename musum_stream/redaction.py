"""The one place that decides how much of a URL may be shown or stored.

A login can be two ordinary words in a URL's path, so only the path's file name is ever shown.
"""

import re
from pathlib import PurePosixPath
from typing import Self
from urllib.parse import unquote

HIDDEN = "…"
# In other schemes, such as those of notifications, the host's place may hold a token.
SCHEMES_WITH_HOSTS = ("", "http", "https", "rtsp", "rtsps")
# A URL may have lost a slash by passing through a Path, or have been typed with no scheme.
URL_START = (
    r"(?P<scheme>[a-z][a-z0-9+.-]{1,30}(?=://)|(?:http|rtsp)s?(?=:/))(?P<slashes>:/++)(?=.)"
    r"|(?=[^\s/:@'\"]+:(?!//)[^\s/]*@|[\w-]+\.[\w.-]+/[^?\s]*\?[^\s=]*="
    r"|(?:www\.[\w.-]+|[a-z][\w.-]*:\d{2,5}|\d+(?:\.\d+){3}(?::\d+)?)/)"
)
URL = re.compile(rf"\s*(?:{URL_START})(?P<host>[^/?#]*)(?P<path>[^?#]*).*", re.I | re.DOTALL)
# In running text a URL ends with its quotes or, if it has none, before a space.
URL_IN_TEXT = re.compile(
    r"(?<=(['\"]))\w{2,30}:/[^\n]+?(?=\1(?![^\s:,.)\]]))"
    r"|(?<![^\s'\"(\[=])[^\s'\"(\[=]\S*[^\s'\":,.)\]]"
)
HOST = re.compile(r"([\w.-]+|\[[\da-f:.]+\])(:\d*)?", re.IGNORECASE)
# An unescaped /, ? or # ends the host early, and leaves the rest of a password after it.
UNESCAPED_LOGIN = re.compile(r"[^/]*:/++[^/?#]*:[^/?#]*(?=[/?#])[^=]*[^/=]@")
FILE_NAME = re.compile(
    r"(.+)\.(aacp?|ac3|aiff?|amr|ape|au|caf|flac|m3u8?|m4[ab]|mk[av]|mp[234a]|og[ag]|opus|pls"
    r"|spx|ts|wav|webm|wma|wv|xspf)",
    re.IGNORECASE,
)
# A token can have a file's suffix, so a name is shown only if it is words and short numbers.
WORD = re.compile(
    r"(?:[A-Z]?[^\W\d_A-Z]{1,14}|[A-Z]{0,8}(?:[A-Z][^\W\d_A-Z]{2,12}){0,4})(?:\d{1,4}[kK]?)?"
    r"|\d{1,3}[A-Za-z]{1,5}|\d{1,8}|[Ss]\d\d?[Ee]\d{1,3}|m4a"
)
MAX_WORDS = 12
SECRET_FOLLOWS = re.compile(r"(token|key|auth|secret|pass(word)?|session|sig)[-_/]", re.IGNORECASE)


class FilledUrl(str):
    """A URL that was filled in from environment variables, whose values are never shown.

    >>> public_name(FilledUrl("https://radio.example/jazz.mp3", "https://radio.example/….mp3"))
    'https://radio.example/…'
    """

    masked: str  # the same URL, with HIDDEN in place of each value

    def __new__(cls, url: str, masked: str) -> Self:
        self = super().__new__(cls, url)
        self.masked = masked
        return self


def public_name(name: str) -> str:
    """Return what may be shown of a URL. Any other name is returned as it is.

    >>> public_name("https://al:sesame@radio.example/al/sesame/jazz.mp3?key=sesame")
    'https://radio.example/…/jazz.mp3'
    >>> public_name("slack://sesame/sesame"), public_name("music/song.mp3")
    ('slack://…', 'music/song.mp3')
    """
    if not (url := _match(name)):
        return HIDDEN if isinstance(name, FilledUrl) else name
    start = f"{url['scheme']}{url['slashes']}".lower() if url["scheme"] else ""
    if not (host := _host(url)):
        return start + HIDDEN
    if not (file := _file_name(url["path"])):
        return start + host + (f"/{HIDDEN}" if url["path"].strip("/;") else "")
    folders = f"/{HIDDEN}" if url["path"].count("/") > 1 else ""
    return f"{start}{host}{folders}/{file.replace(' ', '%20')}"


def public_stem(url: str) -> str:
    """Return a stem for output files: the URL's file name if it may be shown, or else its host."""
    if not (parts := _match(url)) or not (host := _host(parts)):
        return "stream"
    stem = PurePosixPath(_file_name(parts["path"])).stem.strip(". -")
    return stem or re.sub(r"[^\w.-]", "_", re.sub(r":\d*$", "", host).strip("[]").lower())


def without_secrets(text: str) -> str:
    """Return a message with a public name in place of each URL in it.

    >>> without_secrets("cannot read rtsp://al:sesame@camera.example/1: no such file.")
    'cannot read rtsp://camera.example/…: no such file.'
    """
    return URL_IN_TEXT.sub(lambda word: _public_word(word[0]), text)


def has_unescaped_login(url: str) -> bool:
    """Return whether what looks like the host may be the first half of a password."""
    return bool(UNESCAPED_LOGIN.match(url))


def _match(url: str) -> re.Match[str] | None:
    return URL.match(url.masked if isinstance(url, FilledUrl) else url)


def _public_word(word: str) -> str:
    # A URL may be glued to what is before it, as in --notify=URL or /home/al/http:/host.
    scheme = re.search(r"(?:http|rtsp)s?:/|(?<![\w+.-])[\w+.-]+://", word, re.IGNORECASE)
    cut = scheme.start() if scheme and not URL.match(word) else 0
    return word[:cut] + public_name(word[cut:])


def _host(url: re.Match[str]) -> str:
    host = url["host"].rpartition("@")[2]
    is_host = (url["scheme"] or "").lower() in SCHEMES_WITH_HOSTS and HOST.fullmatch(host)
    return host if is_host and not has_unescaped_login(url[0]) else ""


def _file_name(path: str) -> str:
    *_, before, last = ["", *path.split("/")]
    name = unquote(last).partition(";")[0]
    if not (file := FILE_NAME.fullmatch(name)) or SECRET_FOLLOWS.match(f"{before}/"):
        return ""
    words = re.findall(r"[^-_. (),']+", file[1])
    is_plain = len(words) <= MAX_WORDS and all(map(WORD.fullmatch, words))
    return name if is_plain and not SECRET_FOLLOWS.match(name) else ""
