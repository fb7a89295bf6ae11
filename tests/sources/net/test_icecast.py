"""A real station, with what goes wrong at one."""

import signal
import time

import pytest
from programs import Running, ffmpeg, musum
from received import Receiving
from servers import kill

pytestmark = pytest.mark.slow

TOLERANCE = 1.5  # seconds; an encoder sends up to a second at a time


def test_a_station_is_read_through_restarts_in_every_codec(station, song):
    station.play(song, "mp3")
    with Receiving(station.url) as radio:
        radio.wait_for_audio(2)
        radio.start_clock()
        kill(station.encoder)
        radio.wait_for_trouble("HTTP 404")
        station.play(song, "aac", "-ar", 32000)
        radio.wait_for_audio(2)
        assert radio.source.trouble is None
        kill(station.server)
        radio.wait_for_trouble("connection refused")
        station.start()
        station.play(song, "opus", "-page_duration", 200_000)
        radio.wait_for_audio(2)
        kill(station.encoder)
        radio.wait_for_trouble()
        station.play(song, "vorbis", "-ar", 22050, "-page_duration", 200_000)
        radio.wait_for_audio(2)
    assert radio.source.live
    assert list(dict.fromkeys(block.sr for block in radio.blocks)) == [44100, 32000, 48000, 22050]
    assert len(radio.gaps) >= 3
    assert abs(radio.unaccounted) < TOLERANCE


def test_a_stalled_station_is_reconnected_and_its_replay_not_counted_twice(station, song):
    station.play(song)
    with Receiving(station.url) as radio:
        radio.wait_for_audio(5)
        radio.start_clock()
        station.encoder.send_signal(signal.SIGSTOP)
        radio.wait_for_trouble("sent nothing for 10 s")
        before = radio.seconds
        time.sleep(4)  # the new connection has had Icecast's four seconds from the past
        kill(station.encoder)
        radio.wait_for_trouble("HTTP 404")
        assert radio.seconds - before < 0.5
        station.play(song, "mp3", "-ss", 0.5)
        radio.wait_for_audio(2)
    assert radio.missed > 9
    assert abs(radio.unaccounted) < TOLERANCE


@pytest.mark.parametrize(
    ("options", "content_type"),
    [
        (["-f", "mp3", "-write_xing", 0, "-id3v2_version", 0], "audio/mpeg"),
        (["-f", "ogg", "-c:a", "libvorbis", "-page_duration", 200_000], "application/ogg"),
    ],
    ids=["mp3", "vorbis"],
)
def test_the_format_may_change_between_songs(station, song, tmp_path, options, content_type):
    first = ffmpeg("-i", song, "-t", 4, "-ar", 44100, "-b:a", "64k", *options, "-")
    second = ffmpeg("-i", song, "-ar", 32000, "-ac", 1, "-b:a", "64k", *options, "-")
    (tmp_path / "songs").write_bytes(first + second)
    station.relay(tmp_path / "songs", 10_000, content_type)
    with Receiving(station.url) as radio:
        radio.wait(lambda: radio.blocks and radio.blocks[-1].sr == 32000)
        radio.wait_for_audio(1)
    assert (radio.blocks[0].sr, radio.blocks[0].samples.shape[1]) == (44100, 2)
    assert radio.blocks[-1].samples.shape[1] == 1
    first_song = sum(block.seconds for block in radio.blocks if block.sr == 44100)
    assert first_song == pytest.approx(4, abs=0.2)
    assert not radio.gaps


def test_the_list_that_icecast_publishes_is_followed(station, song, folder):
    station.play(song)
    done = musum("summarize", f"{station.url}.m3u", "--stop-after", 2, "-d", 1, "--json")
    assert done.summary["heard"] == pytest.approx(2, abs=0.01)
    assert not done.events("gap")


def test_titles_are_read_and_a_steady_station_comes_in_few_blocks(station, song):
    station.play(song)
    with Receiving(station.url) as radio:
        for title in ("Édith Piaf - L'Hymne à l'amour", "News"):
            station.announce(title)
            radio.wait(lambda title=title: radio.source.title == title)
        radio.wait(lambda: radio.blocks and radio.blocks[-1].seconds > 0.9)
        radio.wait_for_audio(2)
        assert not radio.gaps


def test_a_run_reports_an_outage_and_ends_well_during_it(station, song, folder):
    station.play(song)
    with Running("summarize", station.url, "-d", 1) as run:
        run.next("status", lambda event: event["heard"] > 2)
        kill(station.encoder)
        for _ in range(2):
            run.next("status", lambda event: "HTTP 404" in (event.get("trouble") or ""))
        done = run.finish(signal.SIGINT)
    assert done.summary["heard"] > 2
    assert done.events("gap")[-1]["seconds"] > 0.5
    assert (folder / "live.summary.wav").exists()


def test_a_suspended_run_reads_its_backlog_with_no_gap_or_alert(station, song, folder):
    station.play(song)
    with Running("summarize", station.url, "-d", 1, "--method", "gaussian", "--dead-air", 2) as run:
        before = run.next("status", lambda event: event["heard"] > 2)["heard"]
        run.process.send_signal(signal.SIGSTOP)
        time.sleep(12)  # longer than a stall may last
        run.process.send_signal(signal.SIGCONT)
        run.next("status", lambda event: event["heard"] > before + 13)
        done = run.finish(signal.SIGINT)
    assert not done.events("gap")
    assert not done.events("alert")


def test_a_mount_that_never_played_fails_with_the_cause(station, folder):
    done = musum("summarize", station.url)
    assert done.code == 1
    assert done.stderr.endswith(f"Error: cannot read {station.url}: HTTP 404 Not Found.\n")
