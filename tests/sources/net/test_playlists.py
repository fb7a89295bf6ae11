"""Lists of stations: .m3u and .pls, remote and local."""

import contextlib
import gzip
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from received import Received, Receiving
from servers import broadcast

from musum_stream.errors import SourceError
from musum_stream.redaction import public_name, public_stem
from musum_stream.sources import open_source
from musum_stream.sources.net import address, lists
from musum_stream.sources.net.hls.cursor import LiveCursor
from musum_stream.sources.net.hls.playlist import Playlist, is_hls, read_hls

pytestmark = pytest.mark.usefixtures("quick_retries")

LISTS = {
    "bare.m3u": "{dead}\n{live}\n",
    "extended.m3u": "\ufeff#EXTM3U\r\n#EXTINF:-1,Rádio\r\n{dead}\r\n\r\n{live}\r\n",
    "winamp.pls": "[playlist]\nNumberOfEntries=2\nFile1={dead}\nTitle1=A\nfile2 = {live}\n",
    "typed.pls": '[Playlist]\nFile1={dead}\nFile2 = "{live}"  ; the one that works\n',
    "icecast.xspf": """<?xml version="1.0"?><playlist version="1"><location>/a.xspf</location>
        <trackList><track><location>{dead}</location><title>R&B</title></track>
        <track><location> {live}?a=1&amp;b=2&copy=3 </location></track></trackList></playlist>""",
}


@pytest.mark.parametrize("where", ["remote", "local"])
@pytest.mark.parametrize("name", LISTS)
def test_the_first_entry_that_plays_is_read(web, mp3, tmp_path, name, where):
    live = web.serve("/live", broadcast(mp3, then_stall=True))
    data = LISTS[name].format(dead=f"{web.url}/dead", live=live).encode()
    (tmp_path / name).write_bytes(data)
    source = web.serve("/listen", data) if where == "remote" else str(tmp_path / name)
    with Receiving(source) as radio:
        radio.wait(lambda: radio.seconds > 19)
    assert radio.source.live


@pytest.mark.parametrize("mark", "\u2028\u2029\x85\x0b\x0c\x1c")
def test_only_cr_and_lf_end_a_line(mark):
    text = f"#EXTINF:6,One{mark}Two\r\na.ts\n"
    assert lists.entries(text) == ["a.ts"]
    [segment] = read_hls(f"{text}#EXT-X-ENDLIST", "http://station.example/", {}).segments
    assert segment.media.reference == "a.ts"


def test_an_entry_that_answers_with_junk_is_passed_over(web, mp3):
    web.serve("/junk", broadcast(bytes(range(200)) * 2000))
    web.serve("/live", broadcast(mp3, then_stall=True))
    with Receiving(web.serve("/a.m3u", b"junk\nlive\n")) as radio:
        radio.wait(lambda: radio.seconds > 19)


def test_a_reconnection_reads_the_list_again(web, mp3):
    web.serve("/old", broadcast(mp3[:88_000]))
    web.serve("/new", broadcast(mp3[160_000:], then_stall=True))
    with Receiving(web.serve("/a.m3u", b"old\n", b"new\n")) as radio:
        radio.wait(lambda: radio.seconds > 14)


def test_files_left_unread_in_a_list_are_a_gap(web, mp3):
    web.serve("/one.mp3", mp3)
    assert not Received(web.serve("/a.m3u", b"one.mp3\n")).gaps
    assert len(Received(web.serve("/b.m3u", b"one.mp3\ntwo.mp3\n")).gaps) == 1


@pytest.mark.parametrize("form", ["{}", "file://{}", "file:{}", "concat:{}"])
@pytest.mark.parametrize(
    "template", ["#EXTM3U\n{}", "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{}\n#EXT-X-ENDLIST"]
)
def test_a_list_never_opens_a_local_file(web, song, tmp_path, template, form):
    data = template.format(form.format(song)).encode()
    (tmp_path / "a.m3u").write_bytes(data)
    for source in (web.serve("/a.m3u", data), str(tmp_path / "a.m3u")):
        with pytest.raises(SourceError):
            Received(source)


def test_a_local_list_under_another_name_opens_nothing(web, mp3, folder):
    for name in ("list.mp3", "list.m3u"):
        Path(name).write_text(f"#EXTM3U\n{web.serve('/a.mp3', mp3)}\n")
    for source in ("list.mp3", Path("list.m3u")):
        with pytest.raises(SourceError, match="playlist"):
            Received(source)
    assert not web.requests


BOMB = gzip.compress(b"#EXTM3U\n" + b"#" * 10**7)


def endless_list(request):
    request.reply(200, b"#EXTM3U\n")
    while True:
        request.wfile.write(b"# more\n" * 10_000)


@pytest.mark.parametrize(
    ("route", "cause"),
    [
        (b"a.m3u\n", "circle"),
        (lambda request: request.send_file(f"{request.path}?x\n".encode()), "nested too deeply"),
        (b"".join(b"%d.mp3\n" % number for number in range(100_000)), "HTTP 404"),
        (endless_list, "over 4 MB"),
        (b"#EXT-X-TARGETDURATION:6\n" + b"#EXTINF:6,\na\n" * 101_000, "over 200,000 lines"),
        (lambda request: request.send_file(BOMB, Content_Encoding="gzip"), "over 4 MB"),
        (
            b'#EXT-X-DEFINE:NAME="a",VALUE="%s"\n#EXT-X-ENDLIST\n' % (b"x" * 10**5)
            + b"{$a}" * 10**5,
            "damaged",
        ),
        (b"#EXTM3U\n", "nothing in it"),
    ],
    ids=["loop", "deep", "long", "endless", "segments", "zipped", "variables", "empty"],
)
def test_a_list_that_leads_nowhere_is_refused_after_a_few_requests(web, route, cause):
    with pytest.raises(SourceError, match=cause):
        open_source(web.serve("/a.m3u", route))
    assert len(web.requests) <= 12


TAGS = "TARGETDURATION MEDIA-SEQUENCE BYTERANGE MAP KEY STREAM-INF MEDIA PROGRAM-DATE-TIME ENDLIST"
TAGS += " DEFINE GAP"
OPENINGS = [f"#EXT-X-{tag}:" for tag in TAGS.split()] + [
    "#EXTINF:",
    "File1=",
    "http://",
    "<location>",
    "",
]
VALUES = ["6", "-1", "nan", "1e999", "5@x", "9@2", 'URI="a"', "BANDWIDTH=", "TYPE=AUDIO", "[", ""]
VALUES += [
    "9" * 400,
    "METHOD=AES-128,URI=k,IV=0x1",
    "NAME=a,VALUE={$a}",
    "{$a}",
    "0001-01-01",
    "&#0;",
]
LINES = st.tuples(st.sampled_from(OPENINGS), st.sampled_from(VALUES) | st.text(max_size=8))


@settings(max_examples=150)
@given(
    st.sampled_from(
        ["", "[playlist]\n", "<playlist><trackList>", "#EXT-X-TARGETDURATION:6\n#EXTINF:6,\n"]
    ),
    st.lists(LINES.map("".join), max_size=12),
    st.binary(max_size=8),
)
def test_any_list_gives_web_addresses_or_a_plain_error(start, lines, junk):
    text = lists.list_text((start + "\n".join(lines)).encode() + junk)
    base = "http://user:sesame@station.example/a.m3u"
    try:
        playlist = read_hls(text, base, {}) if is_hls(text) else None
    except SourceError:
        return
    if isinstance(playlist, Playlist):
        assert 1 <= min(playlist.target, playlist.pace) <= 120
        assert 0 <= playlist.seconds < float("inf")
        place = LiveCursor()
        for segment in playlist.segments:
            place.advance(playlist, segment)
        assert place.ahead(playlist) == (0, [])
        references = [segment.media.reference for segment in playlist.segments]
    else:
        references = playlist.variants if playlist else lists.entries(text)
    for reference in references:
        with contextlib.suppress(SourceError):
            url = address.follow(base, reference)
            assert url.startswith(("http://", "https://"))
            assert "sesame" not in url or address.split(url).hostname == "station.example"
            assert "sesame" not in public_name(url) + public_stem(url)
