"""`keep_channels` and `Summary.apply`: the same cuts and fades, on other samples."""

import io
import subprocess
import tracemalloc
from types import SimpleNamespace

import av
import numpy as np
import pytest
import soundfile
from programs import ffmpeg, musum
from signals import music

import musum_stream as ms
from musum_stream.errors import OutputError, SourceError, UsageError
from musum_stream.library.channels import with_channels
from musum_stream.sources import ArraySource, Block, Gap, Source

SR = 22050
METHODS = ["refined", "excerpts", "gaussian", "middle"]


def stereo(seconds=10, sr=SR):
    return np.c_[music(seconds, sr), music(seconds, sr, seed=1) / 2]


def both(source, method="excerpts", duration=4, **options):
    return [
        ms.summarize(source, duration, method, keep_channels=keep, **options) for keep in (0, 1)
    ]


@pytest.mark.parametrize("method", METHODS)
def test_applying_a_summary_to_its_source_gives_it_again(method):
    y = stereo()
    mono, kept = both(y, method, sr=SR)
    np.testing.assert_allclose(mono.apply(y.mean(axis=1), SR), mono.y, atol=1e-6)
    assert np.array_equal(mono.apply(y, SR), kept.y)
    assert np.array_equal(mono.apply(y.T, SR), kept.y.T)
    assert np.array_equal(mono.apply(y[:, 1], SR), kept.y[:, 1])
    assert kept.kl == pytest.approx(mono.kl, rel=1e-3)


@pytest.mark.parametrize("method", ["refined", "excerpts"])
def test_a_stem_at_another_rate_is_cut_at_the_same_times(method):
    summary = ms.summarize(music(10), 4, method, sr=SR, frame=0.04)
    coarse, fine = (summary.apply(np.arange(10 * sr) / sr / 10, sr) for sr in (SR, 48000))
    assert len(fine) == round(summary.duration * 48000)
    at_coarse_times = np.interp(np.arange(len(coarse)) / SR, np.arange(len(fine)) / 48000, fine)
    np.testing.assert_allclose(at_coarse_times, coarse, atol=0.01)


def test_a_stem_is_aligned_with_the_file_and_not_with_the_start(song):
    y, sr = soundfile.read(song, dtype="int16")
    mono, kept = both(song, start=5, target_sr="native")
    assert np.array_equal(mono.apply(y.reshape(len(y), -1), sr), kept.y)
    with pytest.raises(UsageError, match="aligned with the whole source"):
        mono.apply(y[: 5 * sr], sr)


@pytest.mark.parametrize("method", ["gaussian", "excerpts"])
@pytest.mark.parametrize(("suffix", "options"), [("flac", {}), ("mp3", {"start": 1.5})])
def test_the_channels_of_a_resampled_file_mix_to_the_mono_summary(
    tmp_path, method, suffix, options
):
    soundfile.write(path := tmp_path / f"a.{suffix}", stereo(12, 48000), 48000)
    mono, kept = both(path, method, **options)
    assert kept.y.shape == (len(mono.y), 2)
    np.testing.assert_allclose(kept.y.mean(axis=1), mono.y, atol=1e-4)


class Broken(Source):
    name = stem = "broken"

    def __init__(self):
        self.reopen = Broken

    def __iter__(self):
        yield Gap(0.7, "lost")
        for number, block in enumerate(stereo(12, 32000).reshape(24, -1, 2)):
            yield Block(block, 32000 if number < 18 else 16000)
            if number % 5 == 2:
                yield Gap(number * 1.2345, "lost")


@pytest.mark.filterwarnings("ignore:broken")
@pytest.mark.parametrize(("method", "duration"), [("refined", 5), ("crops", 14)])
def test_gaps_and_a_change_of_rate_do_not_shift_the_cuts(method, duration):
    mono, kept = both(Broken(), method, duration)
    # The two resamplers end differently where the rate changes. A shift would differ far more.
    np.testing.assert_allclose(kept.y.mean(axis=1), mono.y, atol=1e-3)


def test_bytes_and_open_files_keep_their_channels(song):
    expected = ms.summarize(song, 1, "random", keep_channels=True).y
    with open(song, "rb") as file:
        for source in song.read_bytes(), [song.read_bytes()], file:
            assert np.array_equal(ms.summarize(source, 1, "random", keep_channels=True).y, expected)


@pytest.mark.filterwarnings("ignore:.*channels cancel")
def test_channels_that_cancel_are_kept_as_they_are():
    y = music(10)
    mono, kept = both(np.c_[y, -y], sr=SR)
    assert np.array_equal(kept.y, np.c_[mono.y, -mono.y])
    assert kept.kl == pytest.approx(mono.kl)


@pytest.mark.parametrize("encoding", ["wav", "flac", "opus"])
def test_every_encoding_stores_the_channels(tmp_path, encoding):
    summary = ms.summarize(
        stereo(sr=48000), 2, "crops", sr=48000, target_sr="native", keep_channels=True
    )
    written = summary.write(path := tmp_path / f"a.{encoding}")
    decoded = subprocess.check_output(["ffmpeg", "-v", "error", "-i", path, "-f", "f32le", "-"])
    np.testing.assert_allclose(np.frombuffer(decoded, "<f4").reshape(-1, 2), written.y, atol=1e-4)
    assert np.array_equal(ms.load(path).y, written.y)
    assert np.corrcoef(written.y[:, 1], summary.y[:, 1])[0, 1] > 0.95


def test_what_cannot_keep_its_channels_is_refused(tmp_path):
    many = ms.summarize(np.tile(stereo(3), 5), 1, "random", sr=SR, keep_channels=True)
    assert ms.load(many.to_wav()).y.shape[1] == 10
    with pytest.raises(OutputError, match="at most 8 channels"):
        many.encode("flac")
    with pytest.raises(SourceError, match="changes from 2 to 1"):
        ms.summarize([stereo(2), music(2)], 3, "random", sr=SR, keep_channels=True)
    unseekable = SimpleNamespace(read=io.BytesIO(many.to_wav()).read)
    with pytest.raises(UsageError, match="only once"):
        ms.summarize(unseekable, keep_channels=True)
    for other in {"state": "a"}, {"window": 9}, {"every": 9}, {"channel": 1}, {"archive": "a"}:
        with pytest.raises(UsageError, match="--keep-channels cannot"):
            ms.Plan(keep_channels=True, **other)


def test_the_second_pass_holds_little():
    y = np.broadcast_to(np.resize(music(5), 300 * SR)[:, None], (300 * SR, 8))
    summary = ms.summarize(y[:, 0], 1, "crops", sr=SR)
    tracemalloc.start()
    with_channels(summary, ArraySource(y, SR))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < y.size * 4 / 5


@pytest.mark.slow
def test_the_command_writes_the_format_of_the_source(folder):
    soundfile.write("a.flac", stereo(6, 44100), 44100)
    options = "-d", 2, "--method", "crops", "--target-sr", "native"
    assert musum("summarize", "a.flac", "-o", "a.wav", *options, "--keep-channels").code == 0
    assert (soundfile.info("a.wav").channels, soundfile.info("a.wav").samplerate) == (2, 44100)
    assert musum("summarize", "-", "--keep-channels", input=b"RIFF").code == 2


def surround(name, layout):
    ffmpeg("-f", "lavfi", "-i", f"aevalsrc=random(0)-0.5:c={layout}:s={SR}:d=3", name)


def kept(source, out, **options):
    """Return the notices of a run that keeps the channels."""
    plan = ms.Plan(out=out, duration=1, method="random", keep_channels=True, **options)
    return [event.message for event in ms.Run(source, plan) if event.event == "notice"]


@pytest.mark.parametrize(
    ("source", "layout"),
    [("a.wav", "2.1"), ("a.flac", "4.0"), ("a.wav", "6.0"), ("a.ac3", "5.1(side)")],
)
def test_the_speaker_layout_is_kept(folder, source, layout):
    surround(source, layout)
    for encoding in "wav", "wav16", "flac":
        out = f"{encoding}.{encoding.removesuffix('16')}"
        assert kept(source, out, encoding=encoding) == []
        with av.open(out) as file:
            assert file.streams.audio[0].codec_context.layout.name == layout
        assert ms.load(out).y.shape[1] == av.AudioLayout(layout).nb_channels


def test_a_layout_that_cannot_be_kept_gets_a_notice(folder):
    surround("a.wav", "2.1")
    surround("b.wav", "3.0")
    surround("c.wav", "FC+LFE")
    assert "different ones" in kept(["a.wav", "b.wav"], "s.flac")[0]
    assert "cannot state FC+LFE" in kept("c.wav", "s.opus")[0]


def test_too_many_channels_are_refused_before_any_is_read(folder):
    surround("a.wav", "5.1")
    for source in "a.wav", ".", ArraySource(np.ones((99, 6)), SR):
        with pytest.raises(OutputError, match="at most 2 channels, not 6"):
            ms.Run(source, ms.Plan(out="s.opus", keep_channels=True))
