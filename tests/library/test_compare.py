"""`ms.compare`: the tempo, and the settings, and the user's network beside the baselines."""

import io

import numpy as np
import pytest
import soundfile
import soxr
from signals import music

import musum_stream as ms
from musum_stream.errors import UsageError

SR = 22050


def beating(seconds, bpm):
    time = np.arange(seconds * SR) / SR
    noise = np.random.default_rng(0).normal(0, 0.2, len(time))
    return (noise * (np.exp(-(time * bpm / 60 % 1) * 12) + 0.02)).astype(np.float32)


def test_the_tempo_is_kept_by_excerpts_and_lost_by_another_beat():
    y = beating(20, 96)
    kept = ms.compare(y, ms.summarize(y, 6, "excerpts", sr=SR), sr=SR)
    assert kept.tempo_kept is True
    assert kept.tempo_original == pytest.approx(96, rel=0.02)
    lost = ms.compare(y, beating(6, 130), sr=SR)
    assert (lost.tempo_kept, lost.tempo) == (False, pytest.approx(130, rel=0.02))


def test_a_moment_has_no_tempo():
    found = ms.compare(music(4), music(1), sr=SR)
    assert (found.tempo, found.tempo_kept, found.embedding_loss) == (None, None, None)


def test_a_summary_is_measured_by_its_own_analysis():
    summary = ms.summarize(y := music(8), 3, "random", sr=SR, target_sr=8000, frame=0.03)
    assert ms.compare(y, summary, sr=SR).kl == pytest.approx(summary.kl, rel=1e-4)


def test_a_stored_summary_is_measured_with_the_settings_in_its_tags(tmp_path):
    made = ms.summarize(y := music(8), 3, "random", sr=SR, target_sr=8000, frame="30ms")
    kl = made.write(path := tmp_path / "a.flac").kl
    for stored in path, path.read_bytes(), ms.load(path):
        assert ms.compare(y, stored, sr=SR).kl == pytest.approx(kl, rel=1e-4)
    assert ms.compare(y, path, sr=SR, frame="50ms").frame == 0.05


def test_a_lower_rate_is_pointed_out_and_the_advice_works():
    y = music(4)
    lower = {"array": soxr.resample(y, SR, 8000), "sampling_rate": 8000}
    with pytest.warns(UserWarning, match="only 8000 Hz.*target_sr=8000"):
        assert ms.compare(y, lower, sr=SR).kl > 100
    assert ms.compare(y, lower, sr=SR, target_sr=8000).kl < 0.01


def test_a_collection_has_no_tempo(tmp_path):
    for name in "ab":
        soundfile.write(tmp_path / f"{name}.wav", beating(6, 96), SR)
    assert ms.compare(tmp_path / "a.wav", tmp_path / "b.wav").tempo_kept
    found = ms.compare(tmp_path, tmp_path)
    assert (found.tempo, found.tempo_original, found.tempo_kept) == (None, None, None)


def test_embeddings_move_as_far_as_a_closed_form_says_and_silence_is_left_out():
    # Each second has its own level, which is all that the network measures.
    levels = np.array([1, 1, 1, 4, 4, 2, 2, 1, 0, 0]) / 10
    y = np.repeat(levels, 16000) * np.sqrt(2) * np.sin(np.arange(160_000) * np.pi / 8)
    pipe = io.BytesIO()
    soundfile.write(pipe, y, 16000, "FLOAT", format="WAV")
    pipe.seek(0)
    level = ms.Embedder(lambda y: y.std(axis=1, keepdims=True), sr=16000, window=1, name="level")
    found = ms.compare(pipe, y[:32000], sr=16000, embedder=level)
    assert found.embedder == "level"
    assert found.embedding_loss == pytest.approx((0.1 - 0.2) ** 2, rel=0.01)
    assert found.embedding_loss_middle == pytest.approx((0.3 - 0.2) ** 2, rel=0.01)
    found = ms.compare(y[:128_000], y[:32000], sr=16000, embedder=level)
    assert found.embedding_loss_crops == pytest.approx((0.4 - 0.2) ** 2, rel=0.02)
    found = ms.compare(y, y[48000:80000], sr=16000, embedder=level)
    assert found.embedding_loss == pytest.approx((0.4 - 0.2) ** 2, rel=0.01)


def test_an_array_needs_its_rate():
    with pytest.raises(UsageError, match="Give sr="):
        ms.compare(music(1), music(1))
