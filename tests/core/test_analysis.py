import librosa
import numpy as np
import oracle
import pytest
import soxr
from signals import music

from musum_stream import Summarizer
from musum_stream.core.features import mel_power
from musum_stream.core.pcm import clean_channels
from musum_stream.core.resampling import Resampler


@pytest.mark.parametrize(
    ("sr", "size", "bands"),
    [(22050, 1102, 26), (8000, 401, 26), (1800, 180, 26), (48000, 4096, 96)],
)
def test_mel_bands_are_librosas(sr, size, bands):
    expected = librosa.filters.mel(sr=sr, n_fft=size, n_mels=bands).T
    unit_powers = np.eye(len(expected), dtype=np.float32)
    np.testing.assert_allclose(mel_power(unit_powers, sr, size, bands), expected, atol=1e-7)


@pytest.mark.parametrize("sr", [8000, 22050, 35467, 44100, 48000, 192000])
def test_resampling_in_batches_equals_soxr_in_one_go(sr):
    y = music(12, sr)
    resampler = Resampler(sr, 22050)
    ours = np.concatenate(
        [batch.resampled.copy() for batch in resampler.push(y)] + [resampler.finish().resampled]
    )
    assert len(ours) == 12 * 22050
    np.testing.assert_allclose(ours[200:], soxr.resample(y, sr, 22050)[200:], atol=2e-5)


@pytest.mark.parametrize(("target_sr", "frame"), [(22050, 0.05), (16000, 0.1), ("native", 0.025)])
def test_the_model_is_that_of_librosas_features(target_sr, frame):
    y = music(13, 44100)
    summarizer = Summarizer(44100, target_sr=target_sr, frame=frame)
    summarizer.update(y)
    sr, length = summarizer.settings.target_sr, summarizer.settings.frame_length
    resampled = soxr.resample(y, 44100, sr)
    features = oracle.log_mel(resampled, sr, length)
    snapshot = summarizer.snapshot()
    np.testing.assert_allclose(snapshot.frames.features, features, atol=2e-3)
    np.testing.assert_allclose(snapshot.model.covariance, np.cov(features.T, bias=True), atol=1e-4)
    samples = resampled[: len(features) * length].astype(np.float64)
    assert snapshot.raw.covariance[0, 0] == pytest.approx(samples.var(), rel=1e-5)
    assert snapshot.raw.mean[0] == pytest.approx(samples.mean(), abs=1e-7)


@pytest.mark.parametrize("method", ["random", "refined", "excerpts"])
def test_a_dc_offset_stays_in_the_summary_and_out_of_the_model(method):
    y = music(6) / 100
    plain, offset = (Summarizer(22050, method=method) for _ in range(2))
    plain.update(y)
    offset.update(y + 0.03)
    features = [each.snapshot().frames.features for each in (plain, offset)]
    np.testing.assert_allclose(*features, atol=0.01)
    summary = offset.summary(3)
    assert np.median(summary.y) == pytest.approx(0.03, abs=0.005)
    kl = oracle.kl(oracle.log_mel(y), oracle.log_mel(summary.y))
    assert summary.kl == pytest.approx(kl, rel=0.01)


@pytest.mark.parametrize(
    ("dtype", "samples"),
    [
        ("u1", [192, 128]),
        ("i1", [64, 0]),
        ("<i2", [2**14, 0]),
        (">i2", [2**14, 0]),
        ("i4", [2**30, 0]),
        ("f8", [0.5, 0]),
    ],
)
def test_every_sample_type_has_a_full_scale_of_one(dtype, samples):
    assert clean_channels(np.array([samples], dtype))[0].tolist() == [[0.5], [0]]


def test_a_change_of_rate_keeps_the_frames_and_their_times():
    y = music(12)
    summarizer = Summarizer(22050)
    summarizer.update(y[: 6 * 22050])
    summarizer.update(soxr.resample(y[6 * 22050 :], 22050, 48000), sr=48000)
    assert summarizer.heard == pytest.approx(12)
    frames = summarizer.snapshot().frames
    np.testing.assert_allclose(frames.times, np.arange(240) * 1102 / 22050)
    np.testing.assert_allclose(frames.features[130:, :20], oracle.log_mel(y)[130:, :20], atol=0.01)


def test_drift_compares_the_last_thirty_seconds_with_the_whole():
    y = np.concatenate([music(40), 0.1 * music(20, seed=1)])
    summarizer = Summarizer(22050)
    assert summarizer.drift is None
    summarizer.update(y)
    rows = oracle.log_mel(y)
    expected = oracle.kl(rows, rows[-600:]) + oracle.kl(rows[-600:], rows)
    assert summarizer.drift == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("method", ["random", "excerpts"])
@pytest.mark.parametrize(("sr", "share"), [(22050, 0.5), (8000, 1)])
def test_lean_audio_is_halved_unless_that_would_fill_empty_bands(method, sr, share, folder):
    y = music(10, sr) * np.geomspace(100, 10, 10 * sr)
    usual, lean = (Summarizer(sr, method=method, lean=lean) for lean in (False, True))
    usual.update(y)
    lean.update(y)
    lean.save("lean.musum")
    resumed = Summarizer(sr, method=method, lean=True).merge(Summarizer.load("lean.musum"))
    for summarizer in lean, resumed:
        assert summarizer.freeze().nbytes == pytest.approx(share * usual.freeze().nbytes, rel=0.01)
    expected, got = usual.summary(10).y, resumed.summary(10).y
    np.testing.assert_allclose(got, expected, atol=np.abs(y).max() / 2**15)
    assert oracle.kl(oracle.log_mel(expected), oracle.log_mel(got)) < 1e-3


def test_channels_that_cancel_keep_their_sound_and_are_named():
    y = music(3)
    summarizer = Summarizer(22050)
    with pytest.warns(UserWarning, match="channel 2 inverted"):
        summarizer.update(np.c_[y, -y])
    assert (summarizer.heard, summarizer.inverted) == (3, (2,))
    assert np.array_equal(summarizer.summary(3).y, y[: 60 * 1102])
