"""Raw PCM is never taken for another format, and real files are never taken for raw PCM."""

import io
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from decoded import Decoded
from paths import DATA
from programs import ffmpeg
from signals import music, tone

from musum_stream.errors import SourceError

RNG = np.random.default_rng(0)
HISS = RNG.standard_normal(8000)
SOUNDS = {"music": music(1, 8000), "tone": tone(1, 8000), "hiss": HISS / 8, "offset": HISS / 8 - 1}
SUBTYPES = ["PCM_16", "PCM_U8", "PCM_S8", "PCM_24", "PCM_32", "FLOAT", "ULAW"]


def as_file_and_pipe(data):
    return io.BytesIO(data), SimpleNamespace(read=io.BytesIO(data).read)


def assert_refused(y):
    layouts = y, np.c_[y, y], np.c_[y, np.roll(y, 777)]
    for samples, subtype in product(layouts, SUBTYPES):
        soundfile.write(raw := io.BytesIO(), samples, 8000, subtype, format="RAW")
        for source in as_file_and_pipe(raw.getvalue()):
            with pytest.raises(SourceError, match="--rate"):
                Decoded(source)


@pytest.mark.parametrize("gain", [0.5, 3e-3, 5e-5])
@pytest.mark.parametrize("name", SOUNDS)
def test_raw_pcm_of_any_kind_is_refused(name, gain):
    assert_refused(gain * SOUNDS[name])


@pytest.mark.skipif(not DATA.exists(), reason="needs real recordings")
@pytest.mark.parametrize("pattern", ["librispeech/*.flac", "songmeter/*.flac", "audiomoth/*.WAV"])
def test_real_recordings_as_raw_pcm_are_refused(pattern):
    assert_refused(soundfile.read(min(DATA.glob(pattern)), 8000, 40000, always_2d=True)[0][:, 0])


@pytest.mark.slow
@pytest.mark.parametrize("muxer", ["mp3 -id3v2_version 0", "mp2", "adts", "ac3", "mpegts"])
def test_compressed_silence_opens_though_it_looks_like_pcm(muxer):
    data = ffmpeg("-f", "lavfi", "-i", "anullsrc", "-t", 3, "-f", *muxer.split(), "-")
    damaged = data[:1000] + data[1100:]
    for each in data, data[333:], bytes(10_000) + data, damaged:
        for source in as_file_and_pipe(each):
            assert Decoded(source).seconds == pytest.approx(3, abs=0.7)


@pytest.mark.parametrize("muxer", ["sox", "voc", "ircam", "gsm -ar 8000 -ac 1"])
def test_a_rare_format_opens_with_no_name_to_go_by(song, muxer):
    data = ffmpeg("-i", song, "-t", 1, "-f", *muxer.split(), "-")
    for source in as_file_and_pipe(data):
        assert Decoded(source).seconds == pytest.approx(1, abs=0.05)


def test_an_ambiguous_format_is_believed_if_its_suffix_names_it(tmp_path):
    frames = np.zeros((1500, 32), np.uint8)  # of 28 samples at 48 kHz, after a repeated header
    frames[::2, :4] = 12
    (tmp_path / "quiet.adp").write_bytes(frames.tobytes())
    assert Decoded(tmp_path / "quiet.adp").seconds == 1500 * 28 / 48000
