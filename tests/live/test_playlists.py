"""Lists of stations: .m3u and .pls, remote and local."""

import contextlib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from listening import Heard, Listening
from servers import broadcast

from musum_stream.errors import SourceError
from musum_stream.sources import open_source
from musum_stream.sources.decoding.bytestream import ByteStream
from musum_stream.sources.radio import address
from musum_stream.sources.radio.playlist import SegmentList, read_playlist

LISTS = {
    "bare.m3u": "{dead}\n{live}\n",
    "extended.m3u": "\ufeff#EXTM3U\r\n#EXTINF:-1,Rádio\r\n{dead}\r\n\r\n{live}\r\n",
    "winamp.pls": "[playlist]\nNumberOfEntries=2\nFile1={dead}\nTitle1=A\nfile2 = {live}\n",
}


@pytest.mark.parametrize("where", ["remote", "local"])
@pytest.mark.parametrize("name", LISTS)
def test_the_first_entry_that_plays_is_heard(web, mp3, tmp_path, name, where):
    live = web.serve("/live", broadcast(mp3, then_stall=True))
    data = LISTS[name].format(dead=f"{web.url}/dead", live=live).encode()
    (tmp_path / name).write_bytes(data)
    source = web.serve("/listen", data) if where == "remote" else str(tmp_path / name)
    with Listening(source) as radio:
        radio.wait(lambda: radio.seconds > 19)
    assert radio.source.live


def test_a_reconnection_reads_the_list_again(web, mp3):
    web.serve("/old", broadcast(mp3[:80_000]))
    web.serve("/new", broadcast(mp3[160_000:], then_stall=True))
    with Listening(web.serve("/a.m3u", b"old\n", b"new\n")) as radio:
        radio.wait(lambda: radio.seconds > 14)


def test_files_left_unread_in_a_list_are_a_gap(web, mp3):
    web.serve("/one.mp3", mp3)
    assert not Heard(web.serve("/a.m3u", b"one.mp3\n")).gaps
    assert len(Heard(web.serve("/b.m3u", b"one.mp3\ntwo.mp3\n")).gaps) == 1


@pytest.mark.parametrize("form", ["{}", "file://{}", "file:{}", "concat:{}"])
@pytest.mark.parametrize(
    "template", ["#EXTM3U\n{}", "#EXTM3U\n#EXT-X-TARGETDURATION:9\n#EXTINF:9,\n{}\n#EXT-X-ENDLIST"]
)
def test_a_list_never_opens_a_local_file(web, song, tmp_path, template, form):
    data = template.format(form.format(song)).encode()
    (tmp_path / "a.m3u").write_bytes(data)
    for source in (web.serve("/a.m3u", data), str(tmp_path / "a.m3u")):
        with pytest.raises(SourceError):
            Heard(source)


def test_a_local_list_under_another_name_opens_nothing(web, mp3, folder):
    for name in ("list.mp3", "list.m3u"):
        Path(name).write_text(f"#EXTM3U\n{web.serve('/a.mp3', mp3)}\n")
    for source in ("list.mp3", Path("list.m3u")):
        with pytest.raises(SourceError, match="playlist"):
            Heard(source)
    assert not web.requests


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
        (b"#EXT-X-TARGETDURATION:6\n" + b"#EXTINF:6,\na\n" * 60_000, "over 100,000 lines"),
        (b"#EXTM3U\n", "nothing in it"),
    ],
    ids=["loop", "deep", "long", "endless", "segments", "empty"],
)
def test_a_list_that_leads_nowhere_is_refused_after_a_few_requests(web, route, cause):
    with pytest.raises(SourceError, match=cause):
        open_source(web.serve("/a.m3u", route))
    assert len(web.requests) <= 12


TAGS = "TARGETDURATION MEDIA-SEQUENCE BYTERANGE MAP KEY STREAM-INF MEDIA PROGRAM-DATE-TIME ENDLIST"
OPENINGS = [f"#EXT-X-{tag}:" for tag in TAGS.split()] + ["#EXTINF:", "File1=", "http://", ""]
VALUES = ["6", "-1", "nan", "1e999", "5@x", "9@2", 'URI="a"', "BANDWIDTH=", "TYPE=AUDIO", "[", ""]
LINES = st.tuples(st.sampled_from(OPENINGS), st.sampled_from(VALUES) | st.text(max_size=8))


@settings(derandomize=True, database=None, deadline=None, max_examples=500)
@given(
    st.sampled_from(["", "[playlist]\n", "#EXT-X-TARGETDURATION:6\n#EXTINF:6,\n"]),
    st.lists(LINES.map("".join), max_size=12),
    st.binary(max_size=8),
)
def test_any_list_gives_web_addresses_or_a_plain_error(start, lines, junk):
    data = (start + "\n".join(lines)).encode() + junk
    try:
        playlist = read_playlist(ByteStream.from_bytes(data))
    except SourceError:
        return
    if isinstance(playlist, SegmentList):
        assert playlist.target >= 1
        assert 0 <= playlist.seconds < float("inf")
        playlist = [segment.media.reference for segment in playlist.segments]
    for reference in playlist:
        with contextlib.suppress(SourceError):
            url = address.follow("http://user:sesame@station.example/a.m3u", reference)
            assert url.startswith(("http://", "https://"))
            assert "sesame" not in url or address.split(url).hostname == "station.example"
            assert "sesame" not in address.public_name(url) + address.public_stem(url)
