"""HLS as FFmpeg's muxer makes it, recorded and live."""

import re

import numpy as np
import pytest
from listening import Heard, Listening
from programs import ffmpeg, wait_until
from servers import Programs, kill, not_found

from musum_stream.errors import SourceError
from musum_stream.sources.radio import hls

LAYOUTS = {
    "transport": [],
    "fragments": ["-hls_segment_type", "fmp4"],
    "ranges": ["-hls_flags", "single_file"],
}


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(hls, "RETRY_PAUSES", (0, 0))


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


def window(first, last, ending=""):
    """A live playlist of the published segments."""
    entries = "".join(f"#EXTINF:2,\na{number}.ts\n" for number in range(first, last + 1))
    header = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-MEDIA-SEQUENCE:{first}\n"
    return (header + entries + ending).encode()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_recording_is_heard_whole_and_without_seams(publish, encoded, layout):
    heard = Heard(publish(*LAYOUTS[layout]))
    expected = Heard(encoded("m4a")).samples[:800_000]
    assert not heard.source.live
    assert not heard.gaps
    assert heard.seconds == pytest.approx(20, abs=0.1)
    # Some layouts keep the encoder's delay of one frame.
    assert any(np.allclose(heard.samples[n : n + 800_000], expected, atol=1e-4) for n in (0, 1024))


def test_bare_aac_segments_with_tags_are_heard_without_gaps(web, encoded):
    data = encoded("aac").read_bytes()
    frames = [frame.start() for frame in re.finditer(re.escape(data[:3]), data)]
    middle = frames[len(frames) // 2]
    tag = b"ID3\4\0\0\0\0\0\x3f" + b"PRIV".ljust(63, b"\xff")
    web.serve("/a0.ts", tag + data[:middle])
    web.serve("/a1.ts", tag + data[middle:])
    heard = Heard(web.serve("/a.m3u8", window(0, 1, "#EXT-X-ENDLIST")))
    np.testing.assert_array_equal(heard.samples, Heard(encoded("aac")).samples)
    assert not heard.gaps


@pytest.mark.parametrize("layout", ["transport", "fragments"])
def test_a_missing_segment_is_a_gap_of_its_length(web, publish, layout):
    url = publish(*LAYOUTS[layout])
    for name in ("/a3.ts", "/a3.m4s"):
        web.serve(name, not_found)
    heard = Heard(url)
    assert heard.missed == pytest.approx(2, abs=0.1)
    assert heard.seconds == pytest.approx(18, abs=0.1)


@pytest.mark.parametrize("layout", ["transport", "fragments"])
@pytest.mark.parametrize("number", [0, 3, 9])
def test_a_segment_of_junk_is_accounted_for(web, publish, layout, number):
    url = publish(*LAYOUTS[layout])
    for suffix in ("ts", "m4s"):
        web.serve(f"/a{number}.{suffix}", b"<html>Try again later</html>" * 100)
    heard = Heard(url)
    assert heard.seconds > 17.5
    assert heard.seconds + heard.missed == pytest.approx(20, abs=0.2)


def test_a_fragment_cut_short_does_not_silence_the_rest(web, publish, tmp_path):
    url = publish(*LAYOUTS["fragments"])
    web.serve("/a2.m4s", (tmp_path / "a2.m4s").read_bytes()[:9000])
    heard = Heard(url)
    assert heard.gaps
    assert heard.seconds > 17.5
    assert heard.seconds + heard.missed == pytest.approx(20, abs=0.2)


def test_a_server_that_fails_midway_leaves_a_gap_for_the_rest(web, publish):
    url = publish()
    for number in range(4, 11):
        web.serve(f"/a{number}.ts", not_found)
    heard = Heard(url)
    assert (heard.seconds, heard.missed) == pytest.approx((8, 12), abs=0.1)


def test_the_audio_rendition_is_chosen_over_the_picture(web, publish):
    publish()
    master = """#EXTM3U
#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="sound",NAME="Commentary",URI="other.m3u8"
#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="sound",NAME="Main",DEFAULT=YES,URI="a.m3u8"
#EXT-X-STREAM-INF:BANDWIDTH=900000,RESOLUTION=640x360,AUDIO="sound"
picture.m3u8"""
    assert Heard(web.serve("/master.m3u8", master.encode())).seconds > 19
    assert web.requests[1].path == "/a.m3u8"


def test_encrypted_segments_are_refused_by_name(web):
    playlist = window(0, 1).replace(b"#EXTINF", b'#EXT-X-KEY:METHOD=AES-128,URI="k"\n#EXTINF', 1)
    with pytest.raises(SourceError, match="encrypted"):
        Heard(web.serve("/a.m3u8", playlist))


def test_a_live_playlist_whose_segments_never_play_fails_with_the_cause(web):
    with pytest.raises(SourceError, match="HTTP 404"):
        Heard(web.serve("/a.m3u8", window(0, 5)))


def test_a_live_stream_keeps_its_place_across_outages(web, publish):
    publish()
    turns = [window(0, 3), not_found, window(2, 4), not_found, window(7, 8, "#EXT-X-ENDLIST")]
    with Listening(web.serve("/live.m3u8", *turns)) as radio:
        radio.wait_for_trouble("the stream has ended")
    fetched = [request.path for request in web.requests if request.path.endswith(".ts")]
    assert fetched == [f"/a{number}.ts" for number in (1, 2, 3, 4, 7, 8)]
    assert radio.seconds == pytest.approx(12, abs=0.1)
    assert [gap.seconds for gap in radio.gaps[:2]] == [0, 4]


def test_a_live_encoder_may_be_killed_and_started_again(web, song, monkeypatch):
    def start_encoder(first_number):
        muxer = ["-hls_time", 1, "-start_number", first_number, programs.folder / "a.m3u8"]
        return programs.spawn("ffmpeg", "-re", "-stream_loop", -1, "-i", song, *muxer)

    def from_folder(request):
        request.send_file((programs.folder / request.path[1:]).read_bytes())

    monkeypatch.setattr(hls, "STALL", 3)
    with Programs() as programs:
        for name in ["a.m3u8", *(f"a{number}.ts" for number in range(200))]:
            web.serve(f"/{name}", from_folder)
        encoder = start_encoder(100)
        wait_until((programs.folder / "a.m3u8").exists)
        with Listening(f"{web.url}/a.m3u8") as radio:
            radio.hear(2)
            radio.start_clock()
            kill(encoder)
            radio.wait_for_trouble("stopped growing")
            start_encoder(0)
            radio.wait(lambda: radio.gaps)
            radio.hear(1)
    assert radio.missed > 2
    assert abs(radio.unaccounted) < 3
