"""The models that a batch keeps, the index over them or over an archive, and its search."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import soundfile
import soxr
from programs import ffmpeg, musum, symlink
from signals import music

import musum_stream as ms
from musum_stream.core import similarity
from musum_stream.errors import GapWarning, StateError, UsageError

SR = 22050


def summarized(source="music", **options):
    return ms.batch(source, "small", 1, **{"method": "gaussian"} | options)


def outputs(rows):
    return [row["output"] for row in rows]


def bands(power=1):
    def embed(windows):
        spectra = np.abs(np.fft.rfft(windows[:, :8000])[:, :4000]) ** power
        return np.log(spectra.reshape(len(windows), 20, -1).mean(axis=2))

    return ms.Embedder(embed, sr=16000, window=1)


@pytest.fixture
def tracks(folder, asked):
    """Six tracks with differently coloured noise. The odd ones have more of it."""
    for number in range(6):
        rng = np.random.default_rng(number)
        noise = np.convolve(rng.normal(size=6 * SR), rng.normal(size=9), "same")
        genre, gain = ("noisy", 0.02) if number % 2 else ("clean", 0.002)
        Path("music", genre).mkdir(parents=True, exist_ok=True)
        soundfile.write(f"music/{genre}/{number}.wav", music(6, seed=number) + gain * noise, SR)
    return sorted(Path("music").rglob("*.wav"))


def test_a_vector_holds_the_ldl_factors_of_the_differences_between_bands():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(500, 26)) * np.linspace(2, 1, 26) + rng.normal(size=26)
    slopes = np.diff(features)
    lower, diagonal, order = scipy.linalg.ldl(np.cov(slopes.T, bias=True) + 0.05 * np.eye(25))
    assert list(order) == sorted(order)
    expected = [
        [0.6 * slopes[:, i].mean(), *np.sqrt(2) * lower[i, :i], np.log(diagonal[i, i])]
        for i in range(25)
    ]
    louder = ms.Gaussian.fit(features + 3)
    assert similarity.model_vectors([louder])[0] == pytest.approx(np.hstack(expected), abs=1e-5)


def test_the_search_removes_hubs():
    points = np.random.default_rng(0).normal(size=(150, 100)).astype(np.float32)
    plain = [np.argsort(np.linalg.norm(points - point, axis=1))[1:6] for point in points]
    found = [similarity.nearest(points, point, [i])[0][:5] for i, point in enumerate(points)]
    assert np.bincount(np.ravel(found)).max() < np.bincount(np.ravel(plain)).max() / 2


@pytest.mark.parametrize("spread", [0, 1e-3])
def test_a_track_with_many_duplicates_is_still_found(spread):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(1500, 50)).astype(np.float32)
    points[-40:] = points[-1] + spread * rng.normal(size=(40, 50))
    rows, distances = similarity.nearest(points, points[-1] + 0.2 * rng.normal(size=50))
    assert rows[:40].min() == 1460
    assert np.isfinite(distances).all()


def test_a_copy_that_damage_moved_away_from_everything_finds_its_original():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(200, 50)) * rng.uniform(0.5, 1.5, (200, 1))
    points[:, 0] = 0
    damage = 30 * np.eye(50)[0]
    assert [similarity.nearest(points, points[i] + damage)[0][0] for i in range(20)] == [*range(20)]


def test_the_file_holds_each_sources_exact_model_after_a_resumed_run(tracks):
    tracks[0].rename("later.wav")
    summarized()
    Path("later.wav").rename(tracks[0])
    Path("music/broken.wav").touch()
    summarized()
    with np.load("small/models.npz", allow_pickle=False) as models:
        assert models["version"] == 1
        assert list(models["output"]) == [path.relative_to("music").as_posix() for path in tracks]
        for row, path in enumerate(tracks):
            expected = ms.summarize(path, 1, "gaussian").original
            assert models["count"][row] == expected.count
            assert np.array_equal(models["mean"][row], expected.mean)
            assert np.array_equal(models["scatter"][row], expected.scatter[np.triu_indices(26)])


@pytest.mark.parametrize("skim", [False, True])
def test_rows_are_the_manifests_and_one_of_them_finds_its_kind(tracks, skim):
    Path("music/broken.wav").touch()
    done = [row for row in summarized(skim=skim) if row["status"] == "ok"]
    index = ms.Index("small")
    assert index.rows == done
    assert (index.vectors.shape, index.vectors.dtype) == ((6, 350), np.float32)
    found = index.similar(pd.DataFrame(index.rows).iloc[0], n=10)
    assert len(found) == 5
    assert index.rows[0]["output"] not in outputs(found)
    assert [row["label"] for row in found[:2]] == ["clean", "clean"]
    assert [row["distance"] for row in found] == sorted(row["distance"] for row in found)


def test_a_track_is_left_out_however_often_it_is_listed_and_keeps_its_labels(tracks):
    paths = [tracks[0], tracks[1], tracks[0]]
    summarized(pd.DataFrame({"path": paths, "distance": ["=1", 2, 3], "length": "3:35"}))
    index = ms.Index("small")
    [found] = index.similar(index.rows[0])
    assert (index.rows[0]["input_distance"], found["input_distance"]) == ("=1", "2")
    assert found["length"] == "3:35"


def test_a_track_is_named_as_the_manifest_or_the_command_lists_it(tracks):
    summarized()
    index = ms.Index("small")
    assert index.find("noisy/1.wav") == index.find("small/noisy/1.wav") == index.rows[3]
    with pytest.raises(UsageError, match=r"such as 'clean/0\.wav'"):
        index.find("1.wav")


def test_an_altered_copy_finds_its_original(tracks):
    summarized()
    index = ms.Index("small")
    for path, name in zip(tracks, outputs(index.rows), strict=True):
        y, _ = soundfile.read(path)
        [quiet] = index.similar(y / 100, 1, sr=SR)
        assert (quiet["output"], quiet["distance"]) == (name, pytest.approx(0, abs=1e-3))
        for sr in 8000, 16000:
            low = soxr.resample(y, SR, sr)
            for query, rate in (low, sr), (soxr.resample(low, sr, 44100), 44100):
                [found] = index.similar(query, 1, sr=rate)
                assert (found["output"], found["distance"]) == (name, pytest.approx(0, abs=0.02))


@pytest.mark.parametrize("has_rates", [True, False])
def test_copies_at_low_rates_find_their_original_and_not_each_other(tracks, has_rates):
    for path in tracks[:3]:
        for sr in 8000, 16000:
            low = soxr.resample(soundfile.read(path)[0], SR, sr)
            soundfile.write(f"music/{path.stem}_{sr}.wav", low, sr)
    summarized()
    if not has_rates:  # as 0.3.0 wrote it
        arrays = dict(np.load("small/models.npz"))
        assert sorted(set(arrays.pop("source_sr"))) == [8000, 16000, SR]
        np.savez("small/models.npz", **arrays)
    index = ms.Index("small")
    for path in tracks[:3]:
        original, copies = f"clean/{path.name}", [f"{path.stem}_{sr}.wav" for sr in (8000, 16000)]
        assert sorted(outputs(index.similar(path, 3))) == sorted([original, *copies])
        for copy in copies:
            assert outputs(index.similar(index.find(copy), 1)) == [original]
            found = index.similar(f"music/{copy}", 2)
            assert outputs(found) == [copy, original]
            assert found[0]["distance"] == pytest.approx(0, abs=1e-6)


def test_short_rows_are_no_likelier_to_be_found_than_others():
    points = np.random.default_rng(0).normal(size=(120, 100)).astype(np.float32)
    lengths = np.where(np.arange(120) < 30, 50, 100)
    found = [similarity.nearest(points, points[i], [i], lengths)[0][:5] for i in range(30, 120)]
    assert np.mean(np.ravel(found) < 30) == pytest.approx(1 / 4, abs=0.15)


def test_a_query_that_is_cut_off_gives_a_warning(tracks):
    summarized()
    Path("query.wav").write_bytes(tracks[0].read_bytes()[:100_000])
    with pytest.warns(GapWarning, match="query.wav: the audio stops short") as caught:
        ms.Index("small").similar("query.wav")
    assert caught[0].filename == __file__


def test_an_index_of_embeddings_takes_only_the_embedder_that_made_it(tracks):
    rows = summarized(method=None, embedder=bands())
    index = ms.Index("small")
    assert index.rows == rows
    assert all(0 < row["embedding_loss"] != row["embedding_loss_crops"] for row in rows)
    expected = ms.summarize(tracks[2], 1, embedder=bands()).source_embedding
    assert index.vectors[2] == pytest.approx(expected, abs=1e-5)
    [found] = index.similar(tracks[2], 1, embedder=bands())
    assert (found["output"], found["distance"]) == (rows[2]["output"], pytest.approx(0, abs=1e-4))
    assert len(index.similar(index.rows[2])) == 5
    for other in None, bands(2):
        with pytest.raises(UsageError, match="embedder"):
            index.similar(tracks[2], embedder=other)


@pytest.mark.parametrize("damage", ["cut", "empty", "gone", "sorted", "other arrays"])
def test_a_damaged_folder_is_refused_with_advice_that_works(tracks, asked, damage):
    summarized()
    before, models = ms.Index("small").vectors, Path("small/models.npz")
    if damage == "sorted":
        pd.read_csv("small/manifest.csv")[::-1].to_csv("small/manifest.csv", index=False)
    elif damage == "other arrays":
        np.savez(models, **dict(np.load(models)) | {"vector": np.zeros((6, 3))})
    elif damage == "gone":
        models.unlink()
    else:
        models.write_bytes(models.read_bytes()[: 5000 * (damage == "cut")])
    with pytest.raises(StateError, match="batch command again"):
        ms.Index("small")
    asked.clear()
    summarized()
    assert not asked
    assert np.array_equal(ms.Index("small").vectors, before)


def test_a_models_file_that_no_batch_wrote_is_left_alone(tracks):
    Path("small").mkdir()
    Path("small/models.npz").write_text("precious")
    assert "no batch wrote models.npz" in summarized().notes[0]
    assert Path("small/models.npz").read_text() == "precious"


def test_models_at_different_rates_are_not_compared(tracks):
    soundfile.write(tracks[0], music(3, 16000), 16000)
    summarized(target_sr="native")
    with pytest.raises(StateError, match="--target-sr"):
        ms.Index("small")


@pytest.fixture
def archive(tracks):
    """A window for each track, and then a silent one."""
    y = np.concatenate([*(soundfile.read(path)[0] for path in tracks), np.zeros(6 * SR)])
    soundfile.write("night.wav", y, SR)
    options = {"archive": "archive", "window": 6, "duration": 1, "method": "random"}
    options |= {"start_time": "2026-05-03T04:00", "tz": "+02:00"}
    list(ms.Run("night.wav", ms.Plan(name="pond", **options)))
    return options


def test_an_archives_rows_are_its_windows_with_sound(archive, tracks):
    index = ms.Index("archive")
    assert index.rows == ms.Archive("archive").windows()[: len(index)]
    assert index.similar(tracks[4], 1)[0]["start"] == index.rows[4]["start"]
    own = index.find("pond", "2026-05-03T04:00:25")
    assert own == index.rows[4]
    assert {row["start"].second for row in index.similar(own, 2)} == {18, 30}
    with pytest.raises(UsageError, match="no sound of pond"):
        index.find("pond", "2026-05-04T04:00")

    list(ms.Run(tracks[0], ms.Plan(name="bats", target_sr=16000, **archive)))
    with pytest.raises(UsageError, match="--among"):
        ms.Index("archive")
    assert ms.Index("archive", "pond").rows == index.rows


@pytest.mark.slow
def test_the_command_lists_tracks_and_windows(archive, tracks):
    Path("disk/deeper").mkdir(parents=True)
    symlink("disk/deeper", "small")
    summarized()
    ffmpeg("-i", tracks[3], "query.mp3")
    lines = musum("similar", "small", "query.mp3", "-n", 2).stdout.decode().splitlines()
    assert len(lines) == 2
    assert lines[0].split()[1:] == ["music/noisy/1.wav", "small/noisy/1.wav"]
    done = musum("similar", "archive", "--name", "pond", "--at", "2026-05-03T04:00", "--json")
    nearest = json.loads(done.stdout.splitlines()[0])
    assert nearest["start"] in ("2026-05-03T04:00:06+02:00", "2026-05-03T04:00:12+02:00")
    assert "run musum batch on it" in musum("similar", "music", "query.mp3").stderr
