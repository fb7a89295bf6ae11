"""HLS as FFmpeg's muxer makes it, recorded and live."""

import base64
import gzip
import re

import av
import numpy as np
import pytest
from programs import ffmpeg, wait_until
from received import Received, Receiving
from servers import Programs, failure, kill, not_found, redirect

from musum_stream.errors import SourceError
from musum_stream.sources import open_source
from musum_stream.sources.net.hls import reader as hls

LAYOUTS = {
    "transport": [],
    "fragments": ["-hls_segment_type", "fmp4"],
    "ranges": ["-hls_flags", "single_file"],
}

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_retries")]


@pytest.fixture
def publish(web, encoded, tmp_path):
    """Serve the song in segments of two seconds, and return the playlist's URL."""

    def publish(*options):
        muxer = ["-c", "copy", "-hls_time", 2, "-hls_list_size", 0, *options]
        ffmpeg("-i", encoded("m4a"), *muxer, tmp_path / "a.m3u8")
        for path in tmp_path.iterdir():
            web.serve(f"/{path.name}", path.read_bytes())
        return f"{web.url}/a.m3u8"

    return publish


def window(first, last, ending="", number=None):
    """A live playlist of the published segments, which is soon loaded again."""
    entries = "".join(f"#EXTINF:2,\na{each}.ts\n" for each in range(first, last + 1))
    number = first if number is None else number
    header = f"#EXTM3U\n#EXT-X-TARGETDURATION:1.0\n#EXT-X-MEDIA-SEQUENCE:{number}\n"
    return (header + entries + ending).encode()


def master(*variants):
    entries = "".join(f"#EXT-X-STREAM-INF:BANDWIDTH=64000\n{each}\n" for each in variants)
    return f"#EXTM3U\n{entries}".encode()


def fetched(web):
    return [request.path for request in web.requests if request.path.endswith(".ts")]


def copy_to_backup(web):
    for path, routes in list(web.routes.items()):
        web.serve(f"/backup{path}", *routes)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_recording_is_read_in_full_and_without_seams(publish, encoded, layout):
    result = Received(publish(*LAYOUTS[layout]))
    expected = Received(encoded("m4a")).samples[:800_000]
    assert not result.source.live
    assert not result.gaps
    assert result.seconds == pytest.approx(20, abs=0.1)
    # Some layouts keep the encoder's delay of one frame.
    assert any(np.allclose(result.samples[n : n + 800_000], expected, atol=1e-4) for n in (0, 1024))


@pytest.mark.parametrize("last_frames", [400, 2, 1])
@pytest.mark.parametrize("suffix", ["aac", "mp3", "ac3"])
def test_packed_segments_of_any_length_are_read_without_gaps(web, encoded, suffix, last_frames):
    path = encoded(suffix, *["-write_xing", 0, "-id3v2_version", 0] * (suffix == "mp3"))
    data = path.read_bytes()
    with av.open(path) as container:
        middle = [packet.pos for packet in container.demux() if packet.size][-last_frames]
    tag = b"ID3\4\0\0\0\0\0\x3f" + b"PRIV".ljust(63, b"\xff")
    web.serve("/a0.ts", tag + data[:middle])
    web.serve("/a1.ts", tag + data[middle:])
    result = Received(web.serve("/a.m3u8", window(0, 1, "#EXT-X-ENDLIST")))
    np.testing.assert_array_equal(result.samples, Received(path).samples)
    assert not result.gaps


@pytest.mark.parametrize("layout", ["transport", "fragments"])
def test_a_missing_segment_is_a_gap_of_its_length(web, publish, layout):
    url = publish(*LAYOUTS[layout])
    for name in ("/a3.ts", "/a3.m4s"):
        web.serve(name, not_found)
    result = Received(url)
    assert result.missed == pytest.approx(2, abs=0.1)
    assert result.seconds == pytest.approx(18, abs=0.1)


@pytest.mark.parametrize("layout", ["transport", "fragments"])
@pytest.mark.parametrize("number", [0, 3, 9])
def test_a_segment_of_junk_is_accounted_for(web, publish, layout, number):
    url = publish(*LAYOUTS[layout])
    for suffix in ("ts", "m4s"):
        web.serve(f"/a{number}.{suffix}", b"<html>Try again later</html>" * 100)
    result = Received(url)
    assert result.seconds > 17.5
    assert result.seconds + result.missed == pytest.approx(20, abs=0.2)


def test_a_fragment_cut_short_does_not_silence_the_rest(web, publish, tmp_path):
    url = publish(*LAYOUTS["fragments"])
    web.serve("/a2.m4s", (tmp_path / "a2.m4s").read_bytes()[:9000])
    result = Received(url)
    assert result.gaps
    assert result.seconds > 17.5
    assert result.seconds + result.missed == pytest.approx(20, abs=0.2)


@pytest.mark.parametrize("status", [404, 503])
def test_a_server_that_fails_midway_leaves_a_gap_for_the_rest(web, publish, status):
    url = publish()
    for number in range(4, 11):
        web.serve(f"/a{number}.ts", failure(status))
    result = Received(url)
    assert (result.seconds, result.missed) == pytest.approx((8, 12), abs=0.1)


@pytest.mark.parametrize(
    ("other", "main"),
    [
        ("AUTOSELECT=YES", "DEFAULT=YES"),
        ("AUTOSELECT=NO", "AUTOSELECT=YES"),
        ('AUTOSELECT=YES,CHARACTERISTICS="public.accessibility.describes-video"', "AUTOSELECT=YES"),
    ],
)
def test_the_main_audio_rendition_is_chosen(web, publish, other, main):
    publish()
    variants = f"""#EXTM3U
#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="sound",NAME="Commentary",{other},URI="other.m3u8"
#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="sound",NAME="Main",{main},URI="a.m3u8"
#EXT-X-STREAM-INF:BANDWIDTH=900000,RESOLUTION=640x360,AUDIO="sound"
picture.m3u8"""
    assert Received(web.serve("/master.m3u8", variants.encode())).seconds > 19
    assert web.requests[1].path == "/a.m3u8"


@pytest.mark.parametrize("cause", ["marked", "missing"])
def test_what_follows_many_lost_segments_is_read(web, publish, cause):
    url = publish()
    mark = b"#EXT-X-GAP\n" if cause == "marked" else b""
    web.serve("/a.m3u8", re.sub(rb"a[0-13-7]\.ts", mark + b"gone.ts", web.routes["/a.m3u8"][0]))
    result = Received(url)
    assert (result.seconds, result.missed) == pytest.approx((6, 14), abs=0.1)
    assert ("/gone.ts" in fetched(web)) == (cause == "missing")


@pytest.mark.parametrize("outage", [[failure(429, Retry_After=1)], [failure(502), lambda _: None]])
def test_a_recording_waits_out_an_outage(web, publish, monkeypatch, outage):
    monkeypatch.setattr(hls, "RECORDED_TIMEOUTS", (30, 0))
    url = publish()
    web.routes["/a4.ts"][:0] = outage
    result = Received(url)
    assert not result.gaps
    assert result.seconds == pytest.approx(20, abs=0.1)


@pytest.mark.parametrize("first_dead", [0, 3])
def test_a_backup_takes_over_a_recording_even_if_it_is_cut_elsewhere(web, publish, first_dead):
    publish("-hls_time", 4.5)
    copy_to_backup(web)
    publish()
    for number in range(first_dead, 11):
        web.serve(f"/a{number}.ts", not_found)
    result = Received(web.serve("/all.m3u8", master("a.m3u8", "backup/a.m3u8")))
    assert not result.gaps
    assert result.seconds == pytest.approx(20, abs=0.1)


def test_a_recording_can_be_started_part_way(web, publish):
    url = publish()
    assert Received(url, start=13).seconds == pytest.approx(7, abs=0.1)
    assert fetched(web)[0] == "/a6.ts"
    with pytest.raises(SourceError, match=r"ends at 20\.0 s"):
        Received(url, start=60)


@pytest.mark.parametrize("form", ["stated IV", "numbered", "inline key"])
def test_aes_128_is_decrypted(web, publish, tmp_path, form):
    expected = Received(publish()).samples
    key = bytes(range(16))
    (tmp_path / "key").write_bytes(key)
    inline = f"data:text/plain;base64,{base64.b64encode(key).decode()}"
    lines = [inline if form == "inline key" else "key", str(tmp_path / "key")]
    (tmp_path / "info").write_text("\n".join(lines + ["a5" * 16] * (form == "stated IV")))
    # FFmpeg then takes each segment's number for its IV, which a playlist need not state.
    renewed = ["-hls_flags", "periodic_rekey", "-start_number", 7] * (form == "numbered")
    url = publish("-hls_key_info_file", tmp_path / "info", *renewed)
    if form == "numbered":
        web.serve("/a.m3u8", re.sub(rb",IV=\w+", b"", web.routes["/a.m3u8"][0]))
    np.testing.assert_array_equal(Received(url).samples, expected)
    assert sum(request.path == "/key" for request in web.requests) == (form != "inline key")
    if form != "inline key":
        web.serve("/key", bytes(16))
        with pytest.raises(SourceError, match="key does not decrypt"):
            Received(url)


@pytest.mark.parametrize(
    ("key", "name"), [("SAMPLE-AES", "SAMPLE-AES"), ('AES-128,KEYFORMAT="com.example"', "DRM")]
)
def test_other_encryption_is_refused_by_name(web, key, name):
    playlist = window(0, 1).replace(
        b"#EXTINF", f'#EXT-X-KEY:METHOD={key},URI="k"\n#EXTINF'.encode()
    )
    with pytest.raises(SourceError, match=f"encrypted with {name}"):
        Received(web.serve("/a.m3u8", playlist))


def test_variables_gzip_and_cookies_are_followed_from_the_master(web, publish):
    publish()
    defined = b'#EXT-X-DEFINE:NAME="n",VALUE="a"\n#EXT-X-DEFINE:QUERYPARAM="k"\n#EXT-X-STREAM'
    variants = master("{$n}.m3u8").replace(b"#EXT-X-STREAM", defined)
    imports = b'#EXT-X-DEFINE:IMPORT="n"\n#EXT-X-DEFINE:IMPORT="k"\n'
    media = gzip.compress(
        imports + window(0, 0, "#EXT-X-ENDLIST").replace(b"a0.ts", b"{$n}0.ts?{$k}")
    )
    web.serve("/a.m3u8", lambda request: request.send_file(media, Content_Encoding="gzip"))
    url = web.serve("/all.m3u8", lambda request: request.send_file(variants, Set_Cookie="t=1"))
    assert Received(f"{url}?k=a+b%2Fc").seconds > 1.9
    assert (web.requests[-1].path, web.requests[-1].headers["Cookie"]) == ("/a0.ts?a+b/c", "t=1")


def test_one_connection_serves_many_segments_and_is_replaced_when_it_closes(
    web, publish, monkeypatch
):
    def then_hang_up(request):
        request.send_file(fifth)
        request.close_connection = True

    monkeypatch.setattr(web.RequestHandlerClass, "protocol_version", "HTTP/1.1")
    url = publish()
    [fifth] = web.routes["/a4.ts"]
    web.serve("/a4.ts", then_hang_up)
    assert not Received(url).gaps
    assert len({request.client_address for request in web.requests}) == 2


def test_a_live_playlist_whose_segments_never_play_fails_with_the_cause(web):
    with pytest.raises(SourceError, match="HTTP 404"):
        Received(web.serve("/a.m3u8", window(0, 5)))


def test_a_live_stream_keeps_its_place_across_outages(web, publish):
    publish()
    replies = [window(0, 3), not_found, window(2, 4), not_found, window(7, 8, "#EXT-X-ENDLIST")]
    with Receiving(web.serve("/live.m3u8", *replies)) as radio:
        radio.wait_for_trouble("the stream has ended")
    assert fetched(web) == [f"/a{number}.ts" for number in (1, 2, 3, 4, 7, 8)]
    assert radio.seconds == pytest.approx(12, abs=0.1)
    assert [gap.seconds for gap in radio.gaps[:2]] == [0, 4]


@pytest.mark.parametrize("fault", ["segment", "playlist", "frozen"])
def test_a_backup_takes_over_a_live_stream(web, publish, fault):
    publish()
    copy_to_backup(web)
    later = {"segment": window(1, 3), "playlist": not_found, "frozen": window(0, 2)}[fault]
    dated = b"#EXT-X-PROGRAM-DATE-TIME:2026-01-01T00:00:0%dZ\n#EXTINF"
    web.serve("/live.m3u8", window(0, 2).replace(b"#EXTINF", dated % 0, 1), later)
    web.serve("/a3.ts", not_found)
    replies = [
        window(n, n + 2, number=900 + n).replace(b"#EXTINF", dated % (2 * n), 1) for n in (1, 2)
    ]
    web.serve("/backup/live.m3u8", *replies)
    with Receiving(web.serve("/all.m3u8", master("live.m3u8", "backup/live.m3u8"))) as radio:
        radio.wait(lambda: "/backup/a4.ts" in fetched(web) and radio.seconds > 8.5)
        assert not radio.gaps
    result = [path for path in fetched(web) if path != "/a3.ts"]
    assert result == ["/a0.ts", "/a1.ts", "/a2.ts", "/backup/a3.ts", "/backup/a4.ts"]


def test_a_wild_target_duration_does_not_stop_the_requests(web, publish):
    publish()
    wild = window(0, 2).replace(b"DURATION:1.0", b"DURATION:2000")
    with Receiving(web.serve("/live.m3u8", wild, window(1, 3))) as radio:
        radio.wait(lambda: "/a3.ts" in fetched(web))
        assert radio.source.burst < 10


def test_a_live_playlist_behind_a_redirect_that_works_once_goes_on(web, publish):
    publish()
    replies = [redirect(web.serve(f"/{n}.m3u8", window(n, n + 2), failure(403))) for n in (0, 1)]
    with Receiving(web.serve("/live.m3u8", *replies)) as radio:
        radio.wait(lambda: "/a3.ts" in fetched(web))
        assert not radio.gaps


def test_long_segments_are_allowed_for(web):
    source = open_source(web.serve("/live.m3u8", window(0, 2).replace(b"INF:2", b"INF:30")))
    assert source.paced
    assert 45 < source.burst < 70
    source.close()


@pytest.mark.usefixtures("short_waits")
def test_a_segment_that_trickles_is_given_up(web, publish):
    publish()
    web.serve("/a1.ts", lambda request: (request.reply(200), request.trickle(bytes(9999))))
    playlist = window(0, 2, "#EXT-X-ENDLIST").replace(b"2,\na1", b"0.3,\na1")
    result = Received(web.serve("/a.m3u8", playlist))
    assert result.seconds == pytest.approx(4, abs=0.1)
    assert "too slowly" in result.gaps[0].reason


def test_a_live_encoder_may_be_killed_and_started_again(web, song, monkeypatch):
    def start_encoder(first_number):
        muxer = ["-hls_time", 1, "-start_number", first_number, programs.folder / "a.m3u8"]
        return programs.spawn("ffmpeg", "-re", "-stream_loop", -1, "-i", song, *muxer)

    def from_folder(request):
        request.send_file((programs.folder / request.path[1:]).read_bytes())

    monkeypatch.setattr(hls, "READ_TIMEOUT", 3)
    with Programs() as programs:
        for name in ["a.m3u8", *(f"a{number}.ts" for number in range(200))]:
            web.serve(f"/{name}", from_folder)
        encoder = start_encoder(100)
        wait_until((programs.folder / "a.m3u8").exists)
        with Receiving(f"{web.url}/a.m3u8") as radio:
            radio.wait_for_audio(2)
            radio.start_clock()
            kill(encoder)
            radio.wait_for_trouble("stopped growing")
            start_encoder(0)
            radio.wait(lambda: radio.gaps)
            radio.wait_for_audio(1)
    assert radio.missed > 2
    assert abs(radio.unaccounted) < 3
