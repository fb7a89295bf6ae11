"""Finite URLs, which end like files."""

import email.utils
import gzip
import time
import zlib

import numpy as np
import pytest
from programs import ffmpeg, musum
from received import Received, Receiving
from servers import broadcast, failure, not_found, redirect

from musum_stream.errors import SourceError, UsageError
from musum_stream.sources import open_source
from musum_stream.sources.net import endless, kind, radio

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("quick_retries")]


@pytest.fixture(scope="module")
def samples(mp3, tmp_path_factory):
    path = tmp_path_factory.mktemp("whole") / "song.mp3"
    path.write_bytes(mp3)
    return Received(path).samples


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("suffix", ["mp3", "m4a", "ogg", "flac", "wav"])
def test_a_download_that_keeps_breaking_gives_the_files_samples(web, encoded, suffix, ranges):
    path = encoded(suffix)
    data = path.read_bytes()
    assert suffix != "m4a" or data.index(b"moov") > data.index(b"mdat")

    def breaking(cut):
        return lambda request: request.send_file(data, ranges, cut)

    result = Received(web.serve("/show", breaking(50_000), breaking(70_001), breaking(None)))
    assert not result.source.live
    assert result.source.progress > 0.9
    assert not result.gaps
    expected = Received(path).samples
    assert 0 <= len(result.samples) - len(expected) < 1152
    np.testing.assert_array_equal(result.samples[: len(expected)], expected)


def test_an_index_far_from_the_start_is_fetched_by_range(web, encoded):
    path = encoded("m4a", "-c:a", "alac", "-ar", 96000)
    assert path.stat().st_size > 2**21
    result = Received(web.serve("/show.m4a", path.read_bytes()))
    np.testing.assert_array_equal(result.samples, Received(path).samples)
    assert any("Range" in request.headers for request in web.requests)


def test_a_download_that_cannot_be_resumed_ends_in_a_gap(web, mp3):
    url = web.serve("/show", lambda request: request.send_file(mp3, cut_after=80_000), not_found)
    result = Received(url)
    assert result.seconds == pytest.approx(5, abs=0.1)
    assert "HTTP 404" in result.gaps[-1].reason


def test_a_file_that_has_changed_is_not_spliced_on(web, mp3):
    url = web.serve(
        "/show",
        lambda request: request.send_file(mp3, cut_after=80_000, ETag="1"),
        lambda request: request.send_file(mp3, ETag="2"),
    )
    result = Received(url)
    assert result.seconds == pytest.approx(5, abs=0.1)
    assert "changed" in result.gaps[-1].reason


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "it is empty"),
        (b"<!DOCTYPE html><html>Listen now</html>", "a web page"),
        (bytes(range(200)) * 50, "not audio"),
    ],
    ids=["empty", "page", "junk"],
)
def test_what_is_not_audio_is_refused_by_name(web, body, cause):
    with pytest.raises(SourceError, match=cause):
        Received(web.serve("/show.mp3", body))


WAYS = {
    "chunks": lambda request, data: request.send_chunks(data),
    "until closed": lambda request, data: request.reply(200, data),
    "gzip": lambda request, data: request.send_file(gzip.compress(data), Content_Encoding="gzip"),
    "gzip in members": lambda request, data: request.send_file(
        gzip.compress(data[:99_000]) + gzip.compress(data[99_000:]), Content_Encoding="gzip"
    ),
    "deflate": lambda request, data: request.send_file(
        zlib.compress(data), Content_Encoding="deflate"
    ),
    "deflate with no header": lambda request, data: request.send_file(
        zlib.compress(data, wbits=-15), Content_Encoding="deflate"
    ),
    "on demand": lambda request, data: request.send_file(data, icy_name="Archive"),
    "early hints": lambda request, data: (request.reply(103, Link="</>"), request.send_file(data)),
    "briskly": lambda request, data: request.send_chunks(data, pause=0.04),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_file_is_known_and_read_once_however_it_is_served(web, mp3, samples, way):
    source = open_source(web.serve("/show", lambda request: WAYS[way](request, mp3)))
    assert not source.live
    assert not source.paced
    result = Received(source)
    assert len(result.blocks) < 20
    assert not result.gaps
    np.testing.assert_array_equal(result.samples, samples)


@pytest.mark.parametrize(("fault", "cause"), [("damaged", "damaged"), ("cut off", "ends early")])
def test_a_fault_in_a_later_gzip_member_is_a_gap(web, mp3, fault, cause):
    first, second = gzip.compress(mp3[:160_000]), gzip.compress(mp3[160_000:])
    data = first + (second[:10] + b"\xff" * 99 if fault == "damaged" else second[:9000])
    result = Received(web.serve("/show", lambda it: it.send_file(data, Content_Encoding="gzip")))
    assert result.seconds == pytest.approx(10.3, abs=0.4)
    assert cause in result.gaps[-1].reason


@pytest.mark.parametrize(("encoding", "wbits"), [("gzip", 31), ("deflate", 15), ("deflate", -15)])
def test_a_compressed_body_that_ends_early_is_a_gap(web, mp3, encoding, wbits):
    data = zlib.compress(mp3, wbits=wbits)[:160_000]
    result = Received(web.serve("/show", lambda it: it.send_file(data, Content_Encoding=encoding)))
    assert result.seconds == pytest.approx(10, abs=0.5)
    assert "ends early" in result.gaps[-1].reason


@pytest.mark.parametrize("fault", [None, "break", "too fast"])
def test_a_file_that_is_taken_for_a_station_still_ends(web, mp3, samples, monkeypatch, fault):
    monkeypatch.setattr(kind, "PROBE_SECONDS", 0)
    monkeypatch.setattr(radio, "LONGEST_LEAD", 5 if fault == "too fast" else 600)

    def first(request):
        request.send_chunks(mp3[:100_000] if fault == "break" else mp3, fault != "break")

    result = Received(
        web.serve("/show", first, failure(503), lambda request: request.send_chunks(mp3))
    )
    assert result.source.live
    assert not result.gaps
    # A station's last packet is never heard, as it may be cut.
    np.testing.assert_array_equal(result.samples, samples if fault else samples[:-1152])


@pytest.mark.parametrize("way", ["chunks", "until closed"])
def test_a_file_with_no_length_is_resumed(web, mp3, samples, way):
    def broken(request):
        if way == "chunks":
            return request.send_chunks(mp3[:100_000], is_whole=False)
        return request.reply(200, mp3[:100_000])

    result = Received(web.serve("/show", broken, lambda request: WAYS[way](request, mp3)))
    assert not result.gaps
    np.testing.assert_array_equal(result.samples, samples)


def test_an_mp4_with_no_length_has_its_index_found(web, encoded):
    data = encoded("m4a").read_bytes()
    result = Received(web.serve("/show", lambda request: request.send_chunks(data)))
    np.testing.assert_array_equal(result.samples, Received(encoded("m4a")).samples)


def test_a_link_that_works_once_is_a_file(web, mp3):
    url = web.serve("/show", lambda request: request.send_chunks(mp3), failure(403))
    assert Received(url).seconds == pytest.approx(20, abs=0.1)


@pytest.mark.parametrize("length", [None, 2**31 - 1])
def test_a_station_behind_a_proxy_is_no_file(web, mp3, length):
    def part(start):
        headers = {"Content_Length": length} if length else {}
        return lambda request: request.reply(200, mp3[start : start + 80_000], **headers)

    with Receiving(web.serve("/live", part(0), part(40_000), part(80_000), not_found)) as radio:
        radio.wait_for_trouble("HTTP 404")
    assert radio.source.live
    assert radio.seconds == pytest.approx(10, abs=0.2)


@pytest.mark.parametrize("what", ["file", "station", "listed station"])
def test_a_stream_with_no_headers_that_is_too_fast_is_told_from_a_file(web, mp3, monkeypatch, what):
    monkeypatch.setattr(kind, "PROBE_SECONDS", 0)
    monkeypatch.setattr(endless, "PROMPT_SECONDS", 0)

    def part(start):
        return lambda request: (request.reply(200, mp3[start:]), request.stall())

    url = web.serve("/live", part(0), part(40_000 if what == "station" else 0))
    with Receiving(url, wait=what == "listed station") as radio:
        radio.wait(lambda: radio.seconds > 10)
        assert radio.source.may_be_file == (what == "file")  # only a station is held to real time


def test_a_silent_station_behind_a_proxy_is_no_file(web, monkeypatch):
    monkeypatch.setattr(kind, "PROBE_SECONDS", 0)
    bare = ["-write_xing", 0, "-id3v2_version", 0, "-f", "mp3", "-"]
    silence = ffmpeg("-f", "lavfi", "-i", "anullsrc", "-t", 5, *bare)
    routes = [lambda request: request.send_chunks(silence)] * 2
    with Receiving(web.serve("/live", *routes, not_found)) as radio:
        radio.wait_for_trouble("HTTP 404")


@pytest.mark.parametrize("by", ["redirect", "list"])
def test_a_download_resumes_from_the_address_given(web, mp3, samples, by):
    lead_to = redirect if by == "redirect" else str.encode
    first = web.serve("/1", lambda request: request.send_file(mp3, cut_after=99_000), failure(403))
    result = Received(
        web.serve("/show", lead_to(first), lead_to(web.serve("/2", mp3, failure(403))))
    )
    assert not result.gaps
    np.testing.assert_array_equal(result.samples, samples)


@pytest.mark.parametrize("form", ["seconds", "date"])
def test_a_download_waits_for_as_long_as_it_is_asked_to(web, mp3, samples, form):
    until = []

    def busy(request):
        until.append(int(time.time()) + 2)
        when = 2 if form == "seconds" else email.utils.formatdate(until[0], usegmt=True)
        request.reply(429, Retry_After=when)

    def rest(request):
        request.send_file(mp3) if time.time() >= until[0] else not_found(request)

    url = web.serve("/show", lambda request: request.send_file(mp3, cut_after=99_000), busy, rest)
    np.testing.assert_array_equal(Received(url).samples, samples)


def test_a_short_wait_is_granted_at_the_start_and_a_long_one_is_not(web, mp3):
    assert Received(web.serve("/a", failure(503, Retry_After=0), mp3)).seconds > 19
    with pytest.raises(SourceError, match="HTTP 503"):
        open_source(web.serve("/b", failure(503, Retry_After=86400), mp3))


@pytest.mark.usefixtures("short_waits")
def test_a_download_that_only_trickles_is_given_up(web, mp3):
    def trickling(request):
        request.send_file(mp3, ranges=False, cut_after=80_000)
        request.trickle(mp3[80_000:])

    result = Received(web.serve("/show", trickling))
    assert 3.9 < result.seconds < 5.1
    assert "too slowly" in result.gaps[-1].reason


@pytest.mark.parametrize("ranges", ["bytes", "none"])
def test_a_download_can_be_started_part_way(web, encoded, ranges):
    path = encoded("flac")
    data = path.read_bytes()
    url = web.serve("/show", lambda it: it.send_file(data, ranges != "none", Accept_Ranges=ranges))
    np.testing.assert_array_equal(
        Received(url, start=15).samples, Received(path).samples[15 * 44100 :]
    )


def test_a_download_can_have_its_track_chosen(web, encoded):
    path = encoded("mka", "-map", 0, "-map", 0, "-c:a", "pcm_u8", "-ar:a:1", 8000, "-t", 2)
    assert Received(web.serve("/show", path.read_bytes()), track=2).blocks[0].sr == 8000


@pytest.mark.parametrize("option", ["start", "track"])
def test_a_station_has_no_start_or_track(web, mp3, option):
    with pytest.raises(UsageError, match=f"is live, so --{option}"):
        open_source(web.serve("/live", broadcast(mp3)), **{option: 2})


def test_a_podcast_is_summarized_as_its_file_is(web, encoded, folder):
    path = encoded("m4a")
    url = web.serve("/Episode%2012.m4a", path.read_bytes())
    quickly = ["-d", 2, "--method", "gaussian", "--json"]
    remote = musum("summarize", url.replace("%20", " "), *quickly).summary
    local = musum("summarize", path, *quickly).summary
    assert (remote["heard"], remote["kl"]) == (local["heard"], local["kl"])
    assert (folder / "Episode 12.summary.wav").exists()
