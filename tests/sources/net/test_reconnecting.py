"""Live streams from a scripted server, which can cut a connection at any byte."""

import gc
import os
import re
import threading

import numpy as np
import pytest
from programs import ffmpeg, wait_until
from received import Received, Receiving
from servers import broadcast, not_found

from musum_stream.errors import SourceError
from musum_stream.sources import RadioSource, live
from musum_stream.sources.net import replay


def ogg_pages(data):
    return [page.start() for page in re.finditer(b"OggS", data)]


@pytest.mark.slow
@pytest.mark.parametrize("codec", ["mp3", "aac", "ogg", "opus"])
def test_audio_is_seamless_across_a_reconnection_that_replays(web, encoded, mp3, tmp_path, codec):
    data = mp3 if codec == "mp3" else encoded(codec).read_bytes()
    (tmp_path / "whole").write_bytes(data)
    whole = Received(tmp_path / "whole").samples
    cut = len(data) // 2 + 77
    if codec in ("ogg", "opus"):
        pages = ogg_pages(data)
        again = data[: pages[2]] + data[pages[7] :]
    else:
        again = data[len(data) // 3 :]
    url = web.serve("/live", broadcast(data[:cut]), broadcast(again), not_found)
    with Receiving(url) as radio:
        radio.wait_for_trouble("HTTP 404")
    assert len(radio.gaps) == 2
    assert len(whole) - 2400 < len(radio.samples) <= len(whole)
    # AAC's decoder makes up noise, which differs from one decoder to the next.
    tolerance = 0.05 if codec == "aac" else 1e-3
    np.testing.assert_allclose(radio.samples, whole[: len(radio.samples)], atol=tolerance)


def test_a_replay_whose_end_is_held_up_is_still_a_replay(web, mp3, monkeypatch):
    monkeypatch.setattr(replay, "BURST", 1.5)

    def replay_then_pause(request):
        request.reply(200, mp3[16_000:120_000], icy_name="Test")
        web.stopping.wait(replay.BURST + 0.3)
        request.wfile.write(mp3[120_000:160_000])

    url = web.serve("/live", broadcast(mp3[:120_000]), replay_then_pause, not_found)
    with Receiving(url) as radio:
        radio.wait_for_trouble("HTTP 404")
    assert radio.seconds == pytest.approx(10, abs=0.1)


def test_silence_at_a_reconnection_does_not_hide_the_music_after_it(web, encoded):
    options = ["-b:a", "128k", "-write_xing", 0, "-id3v2_version", 0]
    data = encoded("mp3", "-af", "volume=0:enable='between(t,4,12)'", *options).read_bytes()
    first, second = data[: 8 * 16000], data[11 * 16000 :]
    with Receiving(web.serve("/live", broadcast(first), broadcast(second), not_found)) as radio:
        radio.wait_for_trouble("HTTP 404")
    sound = np.count_nonzero(radio.samples[:, 0]) / 44100
    assert sound == pytest.approx(12, abs=0.3)


@pytest.mark.parametrize("suffix", ["mp3", "aac"])
def test_a_slow_station_joined_in_mid_frame_plays_from_its_first_bytes(web, encoded, suffix):
    data = encoded(suffix, "-b:a", "32k").read_bytes()
    with Receiving(web.serve("/live", broadcast(data[5000:30_000], then_stall=True))) as radio:
        radio.wait(lambda: radio.blocks)
    assert not any("sent nothing" in gap.reason for gap in radio.gaps)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["mp3", "aac"])
def test_a_station_can_be_joined_at_any_byte(web, encoded, suffix):
    data = encoded(suffix, "-b:a", "128k").read_bytes()
    for start in range(1000, 200_000, 4999):
        station = iter(RadioSource(web.serve("/live", broadcast(data[start : start + 80_000]))))
        assert next(station).sr == 44100
        station.close()


def test_shoutcast_is_understood(web, mp3):
    def shoutcast(request):
        request.wfile.write(b"ICY 200 OK\r\nicy-name:Test\r\n\r\n" + mp3)
        request.stall()

    with Receiving(web.serve("/;", shoutcast)) as radio:
        radio.wait(lambda: radio.seconds > 19)
    assert radio.source.live
    assert radio.source.stem == "127.0.0.1"


def test_icy_headers_make_a_stream_live_whatever_length_it_states(web, mp3):
    url = web.serve("/live", lambda request: request.send_file(mp3, icy_br=128), not_found)
    with Receiving(url) as radio:
        radio.wait_for_trouble("HTTP 404")


def test_a_recording_in_place_of_the_stream_is_not_read_over_and_over(web, mp3):
    with Receiving(web.serve("/live", broadcast(mp3[:32000]), mp3)) as radio:
        radio.wait_for_trouble("a recording")
    assert radio.seconds < 2.1


def test_retries_begin_at_once_and_back_off_to_30_seconds(web, mp3, monkeypatch):
    source = RadioSource(web.serve("/live", broadcast(mp3), not_found))
    pauses = []

    def wait(seconds):
        if seconds or (source.trouble and not pauses):
            pauses.append(seconds)
        return len(pauses) == 10

    monkeypatch.setattr(source._closed, "wait", wait)
    list(source)
    assert pauses == [0, 0.5, 1, 2, 4, 8, 16, 30, 30, 30]


def test_closing_ends_a_wait_for_a_server_that_does_not_answer(web, mp3, monkeypatch):
    for name in ("connection.READ_TIMEOUT", "connection.DEADLINE"):
        monkeypatch.setattr(f"musum_stream.sources.net.{name}", 3600)
    with Receiving(web.serve("/a", broadcast(mp3), lambda request: request.stall())) as radio:
        radio.wait(lambda: len(web.requests) == 2)
    with Receiving(web.serve("/b", broadcast(mp3, then_stall=True))) as radio:
        radio.wait(lambda: radio.seconds > 19)


@pytest.mark.usefixtures("short_waits")
@pytest.mark.parametrize(
    ("size", "pause", "cause"),
    [(1, 0.05, "too slowly"), (2000, 0.01, "not audio"), (10**6, 0, "not audio")],
)
def test_bytes_that_stop_being_audio_cause_a_reconnection(web, mp3, size, pause, cause):
    def turns_to_zeros(request):
        request.reply(200, mp3, icy_name="Test")
        while not web.stopping.wait(pause):
            request.wfile.write(bytes(size))

    with Receiving(web.serve("/live", turns_to_zeros, not_found)) as radio:
        radio.wait_for_trouble("HTTP 404")
    assert cause in radio.gaps[-1].reason


def test_a_station_that_is_waited_for_plays_once_it_is_up(web, mp3):
    url = web.serve("/live", not_found, mp3, not_found, broadcast(mp3, then_stall=True))
    with Receiving(RadioSource(url, wait=True)) as radio:
        radio.wait(lambda: radio.seconds > 19)
    assert (radio.gaps[0].reason, len(web.requests)) == ("HTTP 404 Not Found", 4)


def test_an_outage_that_lasts_until_closing_is_one_gap_and_no_longer_trouble(web):
    with Receiving(RadioSource(web.serve("/live", not_found), wait=True)) as radio:
        radio.wait_for_trouble("HTTP 404")
    assert (len(radio.gaps), radio.source.trouble) == (1, None)


def ogg_link(song, *options):
    return ffmpeg("-i", song, "-t", 3, "-c:a", "libvorbis", *options, "-f", "ogg", "-")


def with_page_changed(data, number, offset, value):
    """Overwrite bytes of an Ogg page, and mend its checksum."""
    start, end = ogg_pages(data)[number : number + 2]
    page = bytearray(data[start:end])
    page[offset : offset + len(value)], page[22:26], checksum = value, bytes(4), 0
    for byte in page:
        checksum ^= byte << 24
        for _ in range(8):
            checksum = checksum << 1 ^ (0x104C11DB7 if checksum >> 31 else 0)
    page[22:26] = checksum.to_bytes(4, "little")
    return data[:start] + page + data[end:]


def test_a_link_that_claims_800_hz_is_a_gap_and_the_station_goes_on(web, song):
    link = ogg_link(song)
    odd = with_page_changed(link, 0, 40, (800).to_bytes(4, "little"))
    with Receiving(web.serve("/live", broadcast(link + odd + link, then_stall=True))) as radio:
        radio.wait(lambda: radio.seconds > 5.5)
    assert {block.sr for block in radio.blocks} == {44100}
    assert "800" in radio.gaps[0].reason
    assert radio.missed < 10


@pytest.mark.parametrize("stamp", [2**55, 40 * 44100])
def test_a_wild_timestamp_is_no_gap(web, song, stamp):
    wild = with_page_changed(ogg_link(song, "-t", 8), 4, 6, stamp.to_bytes(8, "little"))
    with Receiving(web.serve("/live", broadcast(wild, then_stall=True))) as radio:
        radio.wait(lambda: radio.seconds > 7.5)
        assert not radio.gaps


def test_a_stream_that_never_was_audio_fails(web):
    url = web.serve("/live", broadcast(bytes(range(200)) * 2000))
    with pytest.raises(SourceError, match="cannot read http"):
        Received(url)
    assert len(web.requests) == 1


@pytest.mark.slow
def test_reconnections_leave_no_threads_or_sockets_behind(web, mp3, monkeypatch):
    def in_use():
        gc.collect()
        return threading.active_count() + len(os.listdir("/dev/fd"))

    monkeypatch.setattr(live, "FIRST_PAUSE", 0)
    before = in_use()
    with Receiving(web.serve("/live", *[broadcast(mp3[:8000]), not_found] * 100)) as radio:
        radio.wait(lambda: len(web.requests) > 200)
        wait_until(lambda: in_use() <= before + 6)
    assert radio.seconds < 1
