"""`ms.Transform`, alone and inside the libraries that it is for."""

import os
import pickle
import subprocess
import sys
from random import Random

import numpy as np
import pandas as pd
import pytest
import soxr
from signals import music

import musum_stream as ms
from musum_stream.errors import UsageError

SR = 16000
CLIPS = [music(5, SR), np.zeros(3 * SR, np.float32), music(0.5, SR)]


def library(name):
    return __import__(name) if os.environ.get("CI") else pytest.importorskip(name)


@pytest.mark.parametrize("method", ["refined", "excerpts", "middle"])
@pytest.mark.parametrize(("duration", "sr"), [(1, 22050), ("1.01s", SR)])
def test_a_long_clip_fills_exactly_the_length(method, duration, sr):
    y = ms.Transform(duration, method, sr=sr)(music(3, sr))
    assert (y.shape, y.dtype) == ((22050 if duration == 1 else 16160,), np.float32)
    assert y[-20:].all()


def test_the_result_is_the_summary():
    expected = ms.summarize(CLIPS[0], 2, "excerpts", 3, sr=SR, target_sr=SR).y
    assert np.array_equal(ms.Transform(2, "excerpts", 3, sr=SR)(CLIPS[0]), expected)


@pytest.mark.parametrize("samples", [0, 1, 500, SR, 2 * SR])
def test_a_clip_that_fits_is_kept_whole_and_padded(samples):
    y = CLIPS[0][:samples]
    assert np.array_equal(ms.Transform(2, sr=SR)(y), np.pad(y, (0, 2 * SR - samples)))


def test_a_clip_that_states_its_rate_is_resampled():
    y = ms.Transform(1, sr=SR)({"array": (clip := music(1, 44100)), "sampling_rate": 44100})
    np.testing.assert_allclose(y, soxr.resample(clip, 44100, SR), atol=1e-6)


def test_silence_is_left_out_and_made_up_with_zeros():
    shorten = ms.Transform(2, sr=SR)
    assert np.array_equal(shorten(CLIPS[1]), np.zeros(2 * SR))
    y = shorten(np.concatenate(CLIPS[1:]))
    assert (y[: SR // 2].std() > 0.01, y[SR // 2 :].any()) == (True, False)


def test_sound_above_the_band_is_not_dropped_in_silence():
    calls = {"array": np.sin(np.arange(3 * 96000) * 2.5), "sampling_rate": 96000}
    with pytest.warns(UserWarning, match="Raise sr"):
        assert ms.Transform(1, sr=SR)(calls).shape == (SR,)


@pytest.mark.parametrize("options", [{"duration": None}, {"sr": "native"}, {"method": "best"}])
def test_wrong_options_are_refused_at_once(options):
    with pytest.raises(UsageError):
        ms.Transform(**{"duration": 1, "sr": SR} | options)


def test_a_changed_field_takes_effect():
    shorten = ms.Transform(1, "random", sr=SR)
    shorten.duration = 2
    assert shorten(CLIPS[0]).shape == (2 * SR,)


def test_a_dataframe_holds_a_clip_in_each_row(song):
    shorten, rows = ms.Transform(1, "random", sr=SR), CLIPS[0][: 4 * SR].reshape(2, -1)
    assert np.array_equal(shorten.transform(pd.DataFrame(rows)), [*map(shorten, rows)])
    column = pd.DataFrame({"path": [str(song)]})  # as a ColumnTransformer passes it
    assert np.array_equal(shorten.transform(column), [shorten(song)])
    with pytest.raises(UsageError, match="list of clips"):
        shorten.transform(str(song))


def test_it_is_picklable_and_imports_none_of_the_libraries():
    code = "import pickle, sys; pickle.load(sys.stdin.buffer)([0.1] * 99); print(*sys.modules)"
    pickled = pickle.dumps(ms.Transform(1, sr=SR))
    modules = subprocess.check_output([sys.executable, "-c", code], input=pickled).decode().split()
    assert not {"torch", "datasets", "sklearn"} & set(modules)


@pytest.mark.slow
def test_a_dataloader_with_workers_makes_batches():
    torch, shorten = library("torch"), ms.Transform(2, "excerpts", sr=SR)

    class Clips(torch.utils.data.Dataset):
        def __len__(self):
            return len(CLIPS)

        def __getitem__(self, index):
            return shorten(torch.from_numpy(CLIPS[index]))

    expected = shorten.transform(CLIPS)
    loader = torch.utils.data.DataLoader(
        Clips(), batch_size=2, num_workers=2, multiprocessing_context="fork"
    )
    assert np.array_equal(torch.cat(list(loader)).numpy(), expected)


@pytest.mark.slow
def test_dataset_map_takes_undecoded_audio(song):
    datasets, shorten = library("datasets"), ms.Transform(1, "gaussian", sr=SR)
    rows = {
        "audio": [{"bytes": song.read_bytes(), "path": None}, {"bytes": None, "path": str(song)}]
    }
    dataset = datasets.Dataset.from_dict(rows).cast_column("audio", datasets.Audio(decode=False))
    mapped = dataset.map(lambda row: {"y": shorten(row["audio"])}, num_proc=2)
    assert np.array_equal(list(mapped["y"]), [shorten(song)] * 2)


@pytest.mark.slow
def test_a_pipeline_is_cloned_and_searched():
    from sklearn.model_selection import GridSearchCV
    from sklearn.neighbors import KNeighborsClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer

    rng, labels = np.random.default_rng(0), [0, 1] * 2
    clips = [rng.normal(0, 0.01 + label, rng.integers(SR, 2 * SR)) for label in labels]
    level = FunctionTransformer(lambda y: y.std(axis=1, keepdims=True))
    pipeline = make_pipeline(ms.Transform(1, "random", sr=SR), level, KNeighborsClassifier(1))
    search = GridSearchCV(pipeline, {"transform__duration": ["0.5s"]}, cv=2).fit(clips, labels)
    assert search.best_score_ == 1
    assert search.best_estimator_[:1].transform(clips).shape == (4, SR // 2)


@pytest.mark.parametrize(("length", "duration"), [(30, 5), (10, 2)])
def test_the_default_is_excerpts_and_with_no_seed_each_call_chooses_afresh(
    monkeypatch, length, duration
):
    monkeypatch.setattr("secrets.randbits", Random(0).getrandbits)
    y = music(length, 8000)
    excerpts = ms.summarize(y, duration, "excerpts", sr=8000).y
    np.testing.assert_array_equal(ms.Transform(duration, sr=8000)(y), excerpts)
    afresh = ms.Transform(duration, seed=None, sr=8000)
    assert len({afresh(y).tobytes() for _ in range(8)}) > 2
