"""The playlists of stream URLs that stations publish: .m3u, .pls and .xspf."""

import html
import re

LARGEST_LIST = 2**22  # bytes; an HLS playlist that covers several hours comes close
PLS_ENTRY = re.compile(r"""file\d+\s*=\s*["']?(.*)""", re.IGNORECASE)
PLS_TAIL = re.compile(r"""["']?(\s[#;].*)?$""")  # a closing quote, or a comment
# No XML parser: stations leave & unescaped, and a parser would expand entities without bound.
XSPF = re.compile(r"<playlist\b")
XSPF_ENTRY = re.compile(r"<location>\s*(?:<!\[CDATA\[([^<\]]*)\]\]>|([^<]*))")
ENTITY = re.compile(r"&#?\w{1,8};")


def list_text(data: bytes) -> str:
    return data.decode("utf-8-sig", "replace")


def split_lines(text: str) -> list[str]:
    """Split at CR and LF only. `str.splitlines` would also split a title that holds U+2028."""
    return re.split(r"\r\n?|\n", text)


def is_page(text: str) -> bool:
    return text.lstrip().startswith("<") and not XSPF.search(text)


def entries(text: str) -> list[str]:
    """Return the URLs in a playlist, in order."""
    if text.lstrip().startswith("<"):
        tracks = text.partition("<trackList")[2]  # an earlier <location> is the playlist's own URL
        return [
            literal or ENTITY.sub(lambda entity: html.unescape(entity[0]), escaped)
            for literal, escaped in XSPF_ENTRY.findall(tracks)
        ]
    lines = [line.strip() for line in split_lines(text)]
    if "[playlist]" in map(str.lower, lines):
        values = [" ".join(entry[1].split()) for entry in map(PLS_ENTRY.match, lines) if entry]
        return [PLS_TAIL.sub("", value) for value in values]
    return [line for line in lines if line and not line.startswith("#")]
