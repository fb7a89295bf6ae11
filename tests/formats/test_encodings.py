"""Summaries as other tools read them."""

import io
import json
import subprocess
import wave
from dataclasses import replace
from pathlib import Path

import numpy as np
import oracle
import pytest
import soundfile
import soxr
from programs import ffmpeg, need
from scipy.signal import butter, sosfilt
from signals import music

import musum_stream as ms
from musum_stream.errors import OutputError, UsageError
from musum_stream.formats.audio import ENCODINGS, find_encoding
from musum_stream.formats.tags import load

pytestmark = pytest.mark.usefixtures("folder")
every_encoding = pytest.mark.parametrize("encoding", ENCODINGS)


def write(summary, encoding):
    path = f"a{ENCODINGS[encoding].suffix}"
    return path, summary.write(path, encoding)


@every_encoding
def test_ffmpeg_and_libsndfile_decode_what_write_returns(summary, encoding):
    path, written = write(summary, encoding)
    y, sr = soundfile.read(path, dtype="float32")
    for decoded in y, np.frombuffer(ffmpeg("-i", path, "-f", "f32le", "-"), "<f4"):
        if encoding == "opus":
            assert np.abs(soxr.resample(decoded, sr, summary.sr) - written.y).max() < 1e-3
        else:
            assert np.array_equal(decoded, written.y)
    assert written.kl == pytest.approx(
        oracle.kl(oracle.log_mel(music(12)), oracle.log_mel(written.y)), rel=1e-3
    )
    error = {"wav": 0, "wav16": 2**-16, "flac": 2**-24, "flac16": 2**-16, "opus": 0.1}[encoding]
    assert np.abs(written.y - summary.y).max() <= error


@every_encoding
def test_ffprobe_shows_the_tags(summary, encoding):
    path, written = write(summary, encoding)
    entries = [
        "-show_entries",
        "format_tags=comment:stream_tags=comment",
        "-of",
        "default=nw=1:nk=1",
    ]
    tags = json.loads(subprocess.check_output([need("ffprobe"), "-v", "error", *entries, path]))
    expected = {"method": "random", "seed": 7, "target_sr": 22050, "frame": 0.05, "heard": 12}
    expected |= {"version": ms.__version__, "kl": written.kl, "encoding": encoding, "gain": 1}
    expected |= {"name": "Dvořák, PEAK data.mp3", "digest": "ab" * 16}
    assert expected.items() <= tags.items()


@every_encoding
def test_the_same_summary_gives_the_same_bytes(summary, encoding):
    path, _ = write(summary, encoding)
    assert Path(path).read_bytes() == replace(summary, y=summary.y.copy()).encode(encoding)[0]


def test_two_opus_files_have_different_serial_numbers(summary):
    one, other = (each.encode("opus")[0] for each in (summary, replace(summary, seed=1)))
    assert one[14:18] != other[14:18]


@pytest.mark.parametrize("encoding", ["flac", "flac16", "opus"])
@pytest.mark.parametrize("level", [40, 32768])
def test_overdriven_audio_is_lowered_and_says_so(encoding, level):
    loud = ms.summarize(level * music(4), 2, "random", sr=22050)
    path, written = write(loud, encoding)
    assert load(path).gain == written.gain == pytest.approx(1 / np.abs(loud.y).max())
    assert np.corrcoef(written.y, loud.y)[0, 1] > 0.99
    assert load(path).kl == written.kl > loud.kl


def test_a_stray_peak_is_clipped_and_the_level_kept(summary):
    y = summary.y.copy()
    y[1100] = 3
    _, written = replace(summary, y=y).encode("flac")
    assert written.gain == 1
    assert np.allclose(written.y, np.clip(y, -1, 1), atol=1e-6)


def test_few_peaks_bring_a_gain_if_clipping_them_would_fill_empty_bands():
    bass = sosfilt(butter(12, 500, fs=22050, output="sos"), music(8))
    summary = ms.summarize(bass / np.quantile(np.abs(bass), 0.998), 8, "random", sr=22050)
    _, written = summary.encode("flac")
    assert written.gain < 1
    assert written.kl < replace(summary, y=np.clip(summary.y, -1, 1)).kl


def test_wav_keeps_any_level(summary):
    loud = replace(summary, y=summary.y * 1e6)
    assert np.array_equal(soundfile.read(write(loud, "wav")[0], dtype="float32")[0], loud.y)


def test_silence_is_not_written_in_place_of_very_quiet_sound():
    faint = ms.summarize(1.4e-5 * np.sign(music(2)), 1, "random", sr=22050)
    with pytest.raises(OutputError, match="only silence"):
        faint.write("a.flac", "flac16")
    assert faint.write("a.flac").y.any()


@pytest.mark.parametrize("sr", [2000, 44101, 48000, 65535, 65536, 70001, 70010, 384000])
@every_encoding
def test_a_rate_is_refused_beforehand_or_written(encoding, sr):
    summary = ms.summarize(music(0.2, sr), 0.1, "random", sr=sr, target_sr="native")
    if sr in {"wav": [], "wav16": [], "opus": range(48001, 10**6)}.get(encoding, [65536, 70001]):
        with pytest.raises(OutputError, match=f"cannot hold audio at {sr} Hz"):
            find_encoding(encoding).check_rate(sr)
    else:
        path, written = write(summary, encoding)
        assert (load(path).sr, len(written.y)) == (sr, len(summary.y))


@pytest.mark.parametrize(
    ("path", "encoding", "cause"),
    [("a.wav", "flac16", "name it .flac"), ("a.mp3", None, ".wav or .flac"), ("a", "aac", "opus")],
)
def test_the_suffix_and_the_encoding_must_agree(summary, path, encoding, cause):
    with pytest.raises(UsageError, match=cause):
        summary.write(path, encoding)
    assert not Path(path).exists()


@pytest.mark.parametrize(
    ("name", "level", "subtype"),
    [
        ("a.wav", 1, "PCM_16"),
        ("a.flac", 1, "PCM_16"),
        ("a.wav", 3e-4, "FLOAT"),  # a few steps of 16 bits
        ("a.flac", 3e-4, "PCM_24"),
        ("a.wav", 30, "FLOAT"),  # it would clip
    ],
)
def test_16_bits_are_written_unless_they_add_to_the_loss(folder, name, level, subtype):
    summary = ms.summarize(level * music(20), 4, sr=22050)
    written = summary.write(name)
    assert soundfile.info(name).subtype == subtype
    np.testing.assert_array_equal(soundfile.read(name, dtype="float32")[0], written.y)
    assert ms.load(name).kl == written.kl <= 1.1 * summary.kl


def test_a_16_bit_wav_holds_the_rounded_samples_for_pythons_own_reader(summary):
    with wave.open(io.BytesIO(summary.encode("wav16")[0])) as file:
        assert (file.getframerate(), file.getsampwidth()) == (22050, 2)
        steps = np.frombuffer(file.readframes(file.getnframes()), "<i2")
    assert np.abs(steps - summary.y * 32768).max() <= 0.5
    assert soundfile.info(io.BytesIO(summary.to_wav())).subtype == "FLOAT"
