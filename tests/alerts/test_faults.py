"""Stuck audio, channel faults and clipping: found, ended, and not found in healthy audio."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import soxr
from programs import ffmpeg
from signals import music, tone

import musum_stream as ms
from musum_stream.alerts.detectors.downsampling import Downsampler
from musum_stream.alerts.tracker import FaultTracker, Place
from musum_stream.alerts.wording import describe_alert
from musum_stream.core.statistics import Statistics
from musum_stream.events import Fault
from musum_stream.run import AlertEvent
from musum_stream.run.rate_limit import RateLimit
from musum_stream.sources import ArraySource

SR = 8000
MUSIC, OTHER = music(200, SR), music(200, SR, seed=1)
STEREO = np.c_[MUSIC + 0.4 * OTHER, MUSIC - 0.4 * OTHER]
T = np.arange(100 * SR) / SR


def run(source):
    plan = ms.Plan(method="random", duration=1, window=3600, target_sr=SR)
    alerts = [event for event in ms.Run(source, plan) if isinstance(event, AlertEvent)]
    return [alert for alert in alerts if alert.kind != "change"]


def alerts(*parts):
    return run(ArraySource(np.concatenate(parts), SR))


def seconds(y, start, end):
    return y[round(start * SR) : round(end * SR)]


def looped(y, period, length):
    return np.resize(seconds(y, 0, period), (length * SR, *y.shape[1:]))


def assert_named(found, kind, cause, within, start=30, end=120):
    raised, cleared = found
    assert (raised.kind, cleared.kind, cleared.fault) == (kind, "cleared", kind)
    assert cause in raised.cause == cleared.cause
    assert start < raised.at <= start + within
    assert cleared.seconds == pytest.approx(end - start, abs=11)


@pytest.mark.parametrize("period", [0.1, 0.7771, 30])
def test_a_loop_is_named_with_its_period_and_cleared(period):
    found = alerts(seconds(OTHER, 0, 30), looped(MUSIC, period, 90), seconds(OTHER, 30, 80))
    assert_named(found, "stuck", f"the same {period:.1f} s", within=90)


@pytest.mark.slow
@pytest.mark.parametrize("codec", ["mp3", "opus", "m4a"])
def test_a_loop_is_found_through_a_lossy_codec_and_a_change_of_rate(folder, codec):
    y = soxr.resample(looped(MUSIC, 1.2345, 85), SR, 22050)
    y.tofile("loop.f32")
    ffmpeg("-f", "f32le", "-ar", 22050, "-i", "loop.f32", "-b:a", "48k", f"loop.{codec}")
    assert [alert.kind for alert in run(f"loop.{codec}")] == ["stuck"]


def test_a_loop_that_falls_silent_becomes_dead_air():
    found = alerts(looped(MUSIC, 2, 85), 1e-4 * looped(MUSIC, 2, 120))
    assert [alert.kind for alert in found] == ["stuck", "dead_air", "cleared"]
    assert describe_alert(found[-1]).startswith("the loop has ended after")


HEALTHY = {
    "a tone": tone(100, SR, hz=997),
    "a full-scale tone": 4 * tone(100, SR, hz=440),
    "hum in hiss": 0.1 * np.sign(np.sin(2 * np.pi * 50 * T)) + 0.05 * OTHER[: len(T)],
    "a chord": sum(tone(100, SR, hz) for hz in (261.63, 329.63, 392)),
    "a drum machine under a tune": looped(MUSIC, 2, 100) + 0.4 * OTHER[: len(T)],
    "a section that is played twice": looped(MUSIC, 28, 56),
    "a loud master that a codec has pushed over full scale": 0.6 * MUSIC[: len(T)] / MUSIC.std(),
    "a limiter": np.tanh(5 * MUSIC[: len(T)]),
}


@pytest.mark.parametrize("name", HEALTHY)
def test_healthy_sound_raises_nothing(name):
    assert alerts(seconds(OTHER, 100, 120), HEALTHY[name], seconds(OTHER, 120, 130)) == []


@pytest.mark.parametrize(
    ("gains", "cause"),
    [
        ([0.001, 1], "the left channel is silent"),
        ([1, 0], "the right channel is silent"),
        ([1, -1], "one channel is reversed"),
        ([1, 1, 0, 1], "channel 3 is silent"),
        ([1, 1, 1, -1], "channel 4 is reversed"),
    ],
)
def test_a_channel_fault_is_named_and_cleared(gains, cause):
    y = np.tile(STEREO, len(gains) // 2)
    found = alerts(seconds(y, 0, 30), seconds(y, 30, 120) * gains, seconds(y, 120, 145))
    assert_named(found, "channel", cause, within=60)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (STEREO * [1, 0], STEREO * [1, 0]),  # one microphone on a stereo input
        (STEREO, np.c_[MUSIC, OTHER]),  # unrelated channels
        (STEREO, np.c_[MUSIC + 1.2 * OTHER, MUSIC - 1.2 * OTHER]),  # more side than mid
        (STEREO, STEREO * [1, 0.1]),  # panned far to one side
        (np.tile(STEREO, 3), np.tile(STEREO, 3) * [1, 1, 1, 0, 1, 1]),  # 5.1 with no deep bass
    ],
)
def test_wide_and_one_sided_sound_is_no_channel_fault(before, after):
    assert alerts(seconds(before, 0, 20), seconds(after, 20, 90)) == []


@pytest.mark.parametrize("gains", [15, 100, [1, 15]])
def test_clipping_is_named_and_cleared_even_in_one_channel(gains):
    y = STEREO if np.ndim(gains) else MUSIC
    clipped = np.clip(seconds(y, 30, 120) * gains, -1, 1)
    loud = seconds(y, 120, 145) * 0.6 / y.std()  # over full scale at times, but not clipped
    found = alerts(seconds(y, 0, 30), clipped, loud)
    assert_named(found, "clipping", "full scale", within=60)


def test_a_source_that_has_always_clipped_raises_nothing():
    y = np.clip(20 * MUSIC, -1, 1)
    assert alerts(seconds(y, 0, 70), seconds(MUSIC, 70, 100), seconds(y, 100, 170)) == []


@pytest.mark.parametrize("is_announced", [False, True])
@pytest.mark.parametrize(
    ("kind", "y"),
    [
        ("dead_air", 0 * STEREO),
        ("stuck", looped(STEREO, 3, 100)),
        ("channel", STEREO * [1, 0]),
        ("channel", STEREO * [1, -1]),
        ("clipping", np.clip(20 * STEREO, -1, 1)),
    ],
)
def test_a_resumed_fault_keeps_its_start_and_leaves_out_unwatched_time(kind, y, is_announced):
    now = datetime(2026, 5, 3, tzinfo=UTC)
    fault = Fault(kind, now - timedelta(seconds=1000), unwatched=900, is_announced=is_announced)
    monitor, found = FaultTracker(20, -50), []
    monitor.resume([fault], now.timestamp())
    audio = np.concatenate([seconds(y, 0, 100), seconds(STEREO, 100, 130)]).astype(np.float32)
    for second, block in enumerate(np.split(audio, 130), 1):
        monitor.add_probe(block[::3].T)
        place = Place(second, now.timestamp() + second, False, None)
        found += monitor.add(block[:, 0].copy(), SR, Statistics.empty(ms.Settings()), place)
    assert [alert.kind == kind for alert in found] == [True] * (not is_announced) + [False]
    assert {(alert.since, alert.unwatched) for alert in found} == {(fault.since, 900)}
    assert found[-1].seconds == pytest.approx(200, abs=6)


def test_a_station_whose_blocks_are_cut_by_the_rate_limit_keeps_its_channels():
    source = ArraySource(seconds(STEREO, 0, 4), SR)
    [block], limit = source.mono_blocks(), RateLimit(source)
    limit.add(block, now=0)
    pieces = [piece for now in np.arange(0, 4, 0.2) for piece in limit.release(now)]
    assert len(pieces) > 5
    np.testing.assert_array_equal(np.hstack([piece.probe for piece in pieces]), block.probe)


@pytest.mark.parametrize("length", [0.3, 4.7])
def test_a_fault_is_named_in_time_whatever_the_length_of_the_blocks(monkeypatch, length):
    monkeypatch.setattr("musum_stream.sources.array.BLOCK_SAMPLES", round(length * SR))
    found = alerts(seconds(STEREO, 0, 30), seconds(STEREO, 30, 85) * [1, 0])
    assert [alert.kind for alert in found] == ["channel"]


@pytest.mark.parametrize("is_paced", [False, True])
def test_every_block_has_its_channels_though_the_mixer_holds_some_back(monkeypatch, is_paced):
    monkeypatch.setattr("musum_stream.sources.array.BLOCK_SAMPLES", SR // 3)
    source = ArraySource(seconds(STEREO, 0, 20) * [1, -1], SR)
    source.paced = is_paced
    probe = np.hstack([item.probe for item in source.mono_blocks() if hasattr(item, "probe")])
    expected = (seconds(STEREO, 0, 20) * [1, -1])[::3].T
    np.testing.assert_allclose(probe, expected[:, : probe.shape[1]], rtol=1e-6)
    assert expected.shape[1] - probe.shape[1] < 64


@pytest.mark.parametrize("held", [0, 1.2], ids=["nothing", "the decoder's last second"])
@pytest.mark.parametrize("burst", [0.5, 3, 15])
def test_dead_air_dates_from_the_last_audio_whatever_comes_as_the_connection_fails(burst, held):
    tracker, window, found = FaultTracker(20, -50), Statistics.empty(ms.Settings()), []
    failure = 12 + burst // 1
    for now in np.arange(1, 61.0):
        place = Place(0, now, False, None)
        found += tracker.wait(1, 1, burst, place)
        if length := 1 if now <= 5 or now > 55 else held * (now == failure):
            found += tracker.add(seconds(MUSIC, 0, length), SR, window, place)
    dead, recovered = found
    assert dead.since.timestamp() == 5
    due = max(25, failure if held else 0) + burst
    assert due <= dead.time.timestamp() <= due + 1
    assert recovered.seconds == pytest.approx(51, abs=1.5)


@pytest.mark.parametrize("sr", [8000, 11025, 22050, 44100, 48000])
def test_downsampling_in_any_blocks_keeps_low_tones_and_removes_high_ones(sr):
    y, downsampler = tone(2, sr, hz=1100) + tone(2, sr, hz=2900), Downsampler(sr, 4000)
    result = np.concatenate([downsampler.push(each) for each in np.split(y, [1, 3, 777, 9001])])
    assert len(result) == pytest.approx(2 * downsampler.rate, abs=4)
    phases = 2 * np.pi * 1100 * np.arange(100, len(result)) / downsampler.rate
    weights, [residue], *_ = np.linalg.lstsq(
        np.c_[np.sin(phases), np.cos(phases)], result[100:], rcond=None
    )
    assert np.hypot(*weights) == pytest.approx(0.25, rel=0.1)
    assert residue / len(phases) < 1e-3 * 0.25**2 / 2


@pytest.mark.parametrize("start", [31, 37, 43])
def test_a_loop_of_static_is_found_as_soon_as_it_fills_the_history(start):
    rng, sr = np.random.default_rng(0), 44100
    loop = np.resize(rng.normal(0, 0.1, 54321) * np.linspace(0.1, 1, 54321), 85 * sr)
    y = np.concatenate([rng.normal(0, 0.1, start * sr), loop]).astype(np.float32)
    tracker, window = FaultTracker(20, -50), Statistics.empty(ms.Settings())
    [alert] = [
        alert
        for now, second in enumerate(y.reshape(-1, sr), 1)
        for alert in tracker.add(second, sr, window, Place(now, now, False, None))
    ]
    assert (alert.kind, alert.at) == ("stuck", pytest.approx(start + 77, abs=3))
