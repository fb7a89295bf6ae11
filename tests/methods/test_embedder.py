"""The user's own network: how it is found, what it is given, and what it chooses."""

import pickle
import subprocess
import sys
from contextlib import nullcontext
from functools import cache
from itertools import combinations

import numpy as np
import pytest
from programs import musum
from signals import music, tone

import musum_stream as ms
from musum_stream.compose import make_summary
from musum_stream.errors import UsageError
from musum_stream.methods.embedder import REPEATS, EmbedderError, load_embedder
from musum_stream.methods.excerpts.embedding_loss import source_embedding
from musum_stream.methods.table import METHODS

SR = 22050
MODULE = """
import numpy as np, musum_stream as ms
def embed(y): return print('predicting') or np.log(np.abs(np.fft.rfft(y[:, :64])) + 1e-3)
model = ms.Embedder(embed, sr=32000, window=2)
"""


def peaks(windows):
    """Like a network that pools by the maximum, this sees a join as more than its two sides."""
    frames = windows[:, : windows.shape[1] // 256 * 256].reshape(len(windows), -1, 256)
    return np.log(np.abs(np.fft.rfft(frames))[..., 1:25].max(axis=1) + 1e-3)


@cache
def analysed():
    y = music(40) + tone(40, hz=6000) / 8  # with no pauses, the network alone decides
    y *= np.repeat(np.random.default_rng(1).uniform(0.1, 1, 20), 2 * SR).astype(np.float32)
    summarizer = ms.Summarizer(SR, method="excerpts")
    summarizer.update(y)
    return y, summarizer.snapshot()


def embeddings(y, window, hop=None):
    size = round(window * SR)
    return peaks(np.lib.stride_tricks.sliding_window_view(y, size)[:: round((hop or window) * SR)])


@cache
def target(window):
    return embeddings(analysed()[0][: 800 * 1102], window).mean(0)  # only whole frames are held


def loss(summary, window, hop=None):
    shift = embeddings(summary, window, hop).mean(0) - target(window)
    return shift @ shift


def chosen_by(function, window, duration, sr=SR, **options):
    embedder = ms.Embedder(function, sr=sr, window=window)
    return make_summary(analysed()[1], duration, embedder=embedder, **options)


def test_the_choice_is_among_the_best_of_all_choices_of_windows():
    def both(y):
        return loss(y, 3) + loss(y, 3, hop=1)

    windows = analysed()[0][: 39 * SR].reshape(13, -1)
    every = [both(windows[list(picks)].ravel()) for picks in combinations(range(13), 2)]
    assert both(chosen_by(peaks, 3, 6).y) < np.percentile(every, 5)


def test_listening_to_the_joins_helps_sliding_windows(monkeypatch):
    def losses():
        return [loss(chosen_by(peaks, 3, seconds).y, 3, hop=1) for seconds in (6, 9)]

    listened = losses()
    monkeypatch.setattr("musum_stream.methods.excerpts.network.JOIN_WINDOWS", 0)
    assert sum(listened) < sum(losses())


@pytest.mark.parametrize(("window", "duration"), [(0.48, 8), (3, 5), (8, 9), (5, 12)])
def test_any_window_gives_the_length_asked_for_and_helps(window, duration):
    summary = chosen_by(peaks, window, duration)
    assert summary.duration == pytest.approx(duration, abs=0.025)
    assert (np.diff(np.ravel(summary.spans)) > 0).all()
    unaided = [make_summary(analysed()[1], duration, seed=seed).y for seed in range(3)]
    # The choice is made for windows end to end and for sliding ones together.
    aided, *others = (loss(y, window) + loss(y, window, window / 3) for y in [summary.y, *unaided])
    assert aided < np.mean(others)


@pytest.mark.parametrize(("window", "duration"), [(3, 1), (50, 5), (3, 39.5)])
def test_a_summary_that_windows_do_not_fit_is_still_made(window, duration):
    assert chosen_by(peaks, window, duration).duration == pytest.approx(duration, abs=0.05)


def test_the_network_gets_batches_at_its_own_rate_and_progress_is_reported(monkeypatch):
    shapes, reported = [], []
    bar = nullcontext(lambda *both: reported.append(both))
    monkeypatch.setattr("musum_stream.compose.progress_bar", lambda stage, shown: bar)

    def network(windows):
        shapes.append((*windows.shape, windows.dtype))
        return peaks(windows)

    summary = chosen_by(network, 2.5, 5, sr=8000)
    assert {shape[1:] for shape in shapes} == {(20000, np.dtype(np.float32))}
    assert 1 < max(shape[0] for shape in shapes) < 20
    assert reported == sorted(reported)
    assert (
        reported[-1][0] == reported[-1][1] >= sum(shape[0] for shape in shapes[REPEATS:-2])
    )  # two are for losses
    assert (summary.method, summary.embedder) == ("excerpts", "network")


def test_the_losses_of_a_short_source_are_those_that_compare_measures():
    y, embedder = analysed()[0], ms.Embedder(peaks, SR, "2s")
    summary = ms.summarize(y, 6, sr=SR, embedder=embedder)
    crops = ms.summarize(y, 6, "crops", sr=SR)
    found = ms.compare(y, summary, sr=SR, embedder=embedder)
    assert summary.embedding_loss_estimated is False
    assert summary.embedding_loss < summary.embedding_loss_crops
    # The reservoir holds whole frames, which leaves it one window short.
    target = embeddings(y[:-SR], 2).mean(axis=0)
    np.testing.assert_allclose(summary.source_embedding, target, atol=1e-4)
    np.testing.assert_allclose(source_embedding(embedder, analysed()[1]), target, atol=1e-4)
    assert summary.embedding_loss == pytest.approx(
        ((embedder.mean(summary.y, SR) - target) ** 2).sum(), rel=1e-3
    )
    shift = embedder.mean(crops.y, SR) - embeddings(y, 2).mean(axis=0)  # compare embeds all of y
    assert found.embedding_loss_crops == pytest.approx(shift @ shift, rel=1e-3)
    assert crops.embedding_loss is crops.source_embedding is None


@pytest.mark.slow
def test_the_estimate_for_a_long_source_allows_for_what_the_reservoir_missed():
    # The network measures 16 tones, whose levels change every few seconds.
    sr, estimates, truths, seen = 1000, [], [], []
    tones = np.sin(np.outer(np.arange(1, 17), np.arange(sr)) * 2 * np.pi * 25 / sr)

    def levels(windows):
        seen.append(len(windows))
        return np.abs(np.fft.rfft(windows))[:, 75:1275:75] / 1500

    embedder = ms.Embedder(levels, sr, 3)
    for seed in range(4):
        gains = np.repeat(np.random.default_rng(seed).random((250, 16)), 12, axis=0)
        summarizer = ms.Summarizer(
            sr, target_sr=sr, frame=0.1, embedder=embedder, lean=True, max_duration=60
        )
        summarizer.update((gains @ tones).ravel())
        seen.clear()
        summary = summarizer.summary("60s")
        assert summary.embedding_loss_estimated
        assert 3 * sum(seen) < len(gains) / 2
        estimates.append(summary.embedding_loss)
        truths.append(((embedder.mean(summary.y, sr) - gains.mean(axis=0)) ** 2).sum())
    assert np.mean(estimates) == pytest.approx(np.mean(truths), rel=0.25)


def test_the_loss_of_a_skimmed_file_is_an_estimate_with_room_for_what_was_skipped():
    whole, skimmed = (chosen_by(peaks, 3, 6, length=length) for length in (None, 4000))
    assert (whole.embedding_loss_estimated, skimmed.embedding_loss_estimated) == (False, True)
    assert skimmed.embedding_loss > whole.embedding_loss


def test_the_loss_in_the_tags_is_that_of_the_audio_as_stored():
    summary = chosen_by(lambda y: peaks(y), 3, 6)
    lossless, lossy = (ms.load(summary.encode(name)[0]) for name in ("flac", "opus"))
    assert lossless.embedding_loss == summary.embedding_loss
    assert lossless.embedding_loss_crops == summary.embedding_loss_crops
    assert lossy.embedding_loss == pytest.approx(loss(lossy.y, 3), rel=1e-3)
    assert pickle.loads(pickle.dumps(summary)).embedding_loss == summary.embedding_loss


def test_an_embedder_implies_excerpts_at_no_less_than_its_rate():
    summary = ms.summarize(music(4), 2, sr=SR, embedder=ms.Embedder(peaks, sr=32000, window=1))
    assert (summary.method, summary.sr) == ("excerpts", 32000)
    with pytest.raises(UsageError, match="cannot work with refined"):
        make_summary(analysed()[1], 3, METHODS["refined"], embedder=ms.Embedder(peaks, SR, 1))


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda y: 1 / 0, "ZeroDivisionError"),
        (lambda y: y[:, :4] * np.nan, "NaN"),
        (lambda y: y[:, 0], "shape"),
        (lambda y: y[:1], "shape"),
        (lambda y: y.reshape(len(y), 2, -1), "shape"),
        (lambda y: None, "shape"),
        (lambda y: y[:, : len(y)], "and then of"),
        (lambda y: np.random.default_rng().normal(peaks(y), 0.1), "not repeatable"),
    ],
)
def test_a_faulty_network_is_named(answer, cause):
    embedder = ms.Embedder(answer, sr=SR, window=3, name="mine")
    with pytest.raises(EmbedderError, match=f"the embedder mine .*{cause}"):
        make_summary(analysed()[1], 6, embedder=embedder)


def test_rounding_noise_and_changing_the_input_in_place_are_allowed():
    rng, windows = np.random.default_rng(0), music(2).reshape(2, -1)
    expected = peaks(2 * windows)

    def network(y):
        y *= 2
        return peaks(y) * rng.normal(1, 1e-6)

    np.testing.assert_allclose(ms.Embedder(network, SR, 1)(windows), expected, rtol=1e-4)


def test_resampling_for_the_network_adds_no_clicks_to_a_dc_offset():
    y = (0.5 + np.sin(np.arange(2 * SR) * 2 * np.pi * 100 / SR) / 1000).astype(np.float32)
    expected = 0.5 + np.sin(np.arange(16000) * 2 * np.pi * 100 / 16000) / 1000
    np.testing.assert_allclose(ms.Embedder(np.copy, 16000, 1).mean(y, SR), expected, atol=1e-4)


def test_the_identity_follows_what_the_network_does():
    def clipping_at(limit):
        return ms.Embedder(lambda y: peaks(y.clip(-limit, limit)), sr=8000, window=1).identity

    assert clipping_at(1) == clipping_at(1) != clipping_at(9)


def test_the_command_imports_from_the_current_folder(folder, song):
    (folder / "mine.py").write_text(MODULE)
    result = musum("summarize", song, "-o", "a.wav", "--embedder", "mine:model", "--json")
    (event,) = result.events("summary")
    assert (event["method"], event["sr"]) == ("excerpts", 32000)
    assert sum(end - start for start, end in event["spans"]) == pytest.approx(5, abs=0.01)
    assert event["embedding_loss"] == ms.load("a.wav").embedding_loss > 0
    assert "for evenly spaced crops" in result.stderr


@pytest.fixture
def module(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "my_network.py").write_text(MODULE)
    yield tmp_path
    sys.modules.pop("my_network", None)


def test_every_function_takes_an_embedder_by_name(module, monkeypatch):
    monkeypatch.chdir(module)
    y, name = music(6), "my_network:model"
    summarizer = ms.Summarizer(SR, embedder=name, max_duration="1m", frame="50ms")
    summarizer.update(y)
    assert summarizer.summary("2s", embedder=name).embedder == name
    assert ms.compare(y, y, sr=SR, embedder=name, stop_after="4s").embedder == name
    assert ms.Transform("2s", sr=SR, embedder=name)(y).shape == (2 * SR,)


def test_an_imported_embedder_works_in_a_process_that_cannot_see_its_module(module):
    pickled = pickle.dumps(embedder := load_embedder("my_network:model", module))
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer).identity)"
    result = subprocess.run([sys.executable, "-c", program], input=pickled, capture_output=True)
    assert result.stdout.decode().strip() == embedder.identity


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("my_network", "MODULE:NAME"),
        ("absent:model", "No module named 'absent'"),
        ("my_network:absent", "no attribute 'absent'"),
        ("my_network:embed", r"wrap it: .*Embedder\(embed"),
    ],
)
def test_a_wrong_address_says_what_is_wrong(module, spec, cause):
    with pytest.raises(ms.MusumError, match=cause):
        load_embedder(spec, module)
