from pathlib import Path

import librosa
import matplotlib.image
import oracle
import pytest
import soundfile
from programs import allowed, musum
from signals import music

import musum_stream as ms

pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.slow
def test_both_kls_match_an_independent_measure(song):
    soundfile.write("other.wav", music(6, 16000) + 0.01, 16000)
    other, itself = musum("compare", song, "other.wav", song, "--json").events("comparison")
    samples = [librosa.load(path)[0] for path in (song, "other.wav")]
    whole_frames = [y[: len(y) // 1102 * 1102, None].astype(float) for y in samples]
    assert other["kl"] == pytest.approx(oracle.kl_of_files(song, "other.wav"), rel=0.02)
    assert other["kl_raw"] == pytest.approx(oracle.kl(*whole_frames, ridge=0), rel=1e-3)
    assert itself["kl"] == pytest.approx(0, abs=1e-9)


def test_the_words_and_the_plot_come_whatever_the_names(song):
    soundfile.write(name := allowed(r"_$\oops$ 歌.wav"), music(3), 22050)
    Path("mine.py").write_text(
        "import musum_stream as ms; model = ms.Embedder(lambda y: abs(y[:, :9]), 8000, 1)"
    )
    options = "--plot", "loss.png", "--embedder", "mine:model"
    result = musum("compare", song, name, *options)
    assert (result.code, result.stderr) == (0, "")
    for words in b"on log-mel features", b"The tempo was", b"Under mine:model", b"spaced crops":
        assert words in result.stdout
    assert matplotlib.image.imread("loss.png").std() > 0.1


def test_a_silent_summary_is_an_error_that_names_it(song):
    soundfile.write("blank.wav", 0 * music(3), 22050)
    result = musum("compare", song, "blank.wav")
    assert result.code == 1
    assert "blank.wav holds only silence" in result.stderr


def test_each_summary_is_measured_with_its_own_settings(song):
    settings = {"a.wav": {"target_sr": 16000}, "b.wav": {"frame": 0.03}, "c.wav": {}}
    made = [ms.summarize(song, 3, "random", **own).write(name).kl for name, own in settings.items()]
    found = musum("compare", song, *settings, "--json").events("comparison")
    assert [each["kl"] for each in found] == pytest.approx(made, rel=1e-3)
