"""Audio that has no path, on its way in and out."""

import io
import subprocess
import sys
import tarfile
import threading
import weakref
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from programs import WINDOWS, musum
from signals import music

import musum_stream as ms
from musum_stream.errors import SilenceError, SourceError, UsageError

SR = 22050


def summarized(audio, **options):
    return ms.summarize(audio, 2, "random", **options).y


def streamed_member(path):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        tar.add(path, path.name)
    buffer.seek(0)
    tar = tarfile.open(fileobj=buffer, mode="r|*")  # noqa: SIM115
    return tar.extractfile(tar.next())


def test_every_form_of_a_file_gives_its_summary(song):
    y, sr = soundfile.read(song, dtype="float32", always_2d=True)
    samples = SimpleNamespace(data=y.T, sample_rate=sr)
    forms = [
        song.read_bytes(),
        bytearray(song.read_bytes()),
        {"bytes": song.read_bytes(), "path": "elsewhere.wav"},
        {"bytes": None, "path": str(song)},
        {"array": y, "sampling_rate": sr, "path": "elsewhere.wav"},
        SimpleNamespace(get_all_samples=lambda: samples),  # as torchcodec's AudioDecoder has it
        streamed_member(song),
    ]
    expected = summarized(song)
    assert [np.array_equal(summarized(form), expected) for form in forms] == [True] * len(forms)


def test_a_streamed_tar_member_may_have_its_index_at_its_end(song, tmp_path):
    path = tmp_path / "a.m4a"
    subprocess.run(["ffmpeg", "-v", "error", "-i", song, "-aac_coder", "fast", path], check=True)
    assert np.array_equal(summarized(streamed_member(path)), summarized(path))


def test_a_list_of_clips_is_one_stream():
    y = music(9)
    expected = summarized(y, sr=SR)
    assert np.array_equal(summarized(list(y.reshape(3, -1)), sr=SR), expected)
    mixed = [y[:SR].tolist(), {"array": y[SR:-SR], "sampling_rate": SR}, y[-SR:]]
    assert np.array_equal(summarized(mixed, sr=SR), expected)


def test_a_list_of_numbers_or_of_instants_is_one_array():
    y = np.c_[music(3), music(3, seed=1)]
    assert np.array_equal(summarized(y.tolist(), sr=SR), summarized(y, sr=SR))
    assert np.array_equal(summarized(list(y[:, 0]), sr=SR), summarized(y[:, 0], sr=SR))


def test_two_lists_of_one_length_are_stereo_and_other_rows_are_clips():
    y = np.stack([music(3), music(3, seed=1)])
    columns = np.empty(2, object)  # as pandas holds them
    columns[:] = list(y)
    for stereo in y.tolist(), [y.tolist()], columns:
        kept = summarized(stereo, sr=SR, keep_channels=True)
        assert np.array_equal(kept, summarized(y, sr=SR, keep_channels=True))
    for clips in list(y), [y[0, :-1].tolist(), y[1].tolist()]:
        assert ms.summarize(clips, 2, "random", sr=SR).heard == pytest.approx(6, abs=1e-3)


def test_a_waveform_may_come_with_its_rate():
    y, shorten = np.stack([music(3), music(3, seed=1)]), ms.Transform(2, "random", sr=16000)
    for pair in (y, SR), (SR, y.T), [y.tolist(), np.array(SR)]:
        assert np.array_equal(summarized(pair), summarized(y, sr=SR))
        assert np.array_equal(shorten(pair), shorten({"array": y, "sampling_rate": SR}))
        (summarizer := ms.Summarizer(8000)).update(pair)
        assert summarizer.heard == pytest.approx(3)
    assert ms.summarize([(SR, y), (y, 2 * SR)], 2, "random").heard == pytest.approx(4.5)
    assert ms.compare((y, SR), (y, SR)).kl == pytest.approx(0, abs=1e-9)
    with pytest.raises(UsageError, match="For one clip"):
        shorten.transform((y, SR))


@pytest.mark.slow
def test_a_tensor_may_be_bfloat16_and_need_gradients():
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(music(3), requires_grad=True).bfloat16()
    y, shorten = tensor.detach().float().numpy(), ms.Transform(2, "random", sr=SR)
    summary = ms.summarize(y, 2, "random", sr=SR)
    for form in tensor, [tensor[:SR], tensor[SR:]], iter(tensor.split(5000)):
        assert np.array_equal(summarized(form, sr=torch.tensor(SR)), summary.y)
    assert np.array_equal(shorten.transform(tensor[None]), shorten.transform(y[None]))
    assert np.array_equal(summary.apply(tensor, SR), summary.apply(y, SR))
    (summarizer := ms.Summarizer(SR)).update(tensor, torch.tensor(SR))
    assert np.array_equal(summarizer.summary(2, "random").y, summary.y)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [None, "torch", "numpy", "pandas", "arrow"])
def test_a_data_set_may_have_any_format(kind):
    pytest.importorskip("torch")
    y = np.stack([music(3), music(3, seed=1)]).astype(np.float32)
    audio = {"array": y.tolist(), "sampling_rate": SR}
    rows = pytest.importorskip("datasets").Dataset.from_dict({"audio": [audio]}).with_format(kind)
    [clip] = rows["audio"]
    assert np.array_equal(summarized(clip), summarized(y, sr=SR))
    if kind != "arrow":  # whose rate is not a number
        assert np.array_equal(summarized(clip["array"], sr=clip["sampling_rate"]), summarized(clip))


def test_a_path_may_lead_into_a_zip_or_a_tar(song, folder):
    pytest.importorskip("fsspec")
    with zipfile.ZipFile("data.zip", "w") as packed, tarfile.open("data.tar", "w") as tar:
        packed.write(song, "in/a [1].wav")
        tar.add(song, "a.wav")
    path, expected = "zip://in/a [1].wav::data.zip", summarized(song)
    for form in path, [path], {"bytes": None, "path": path}, "tar://a.wav::data.tar":
        assert np.array_equal(summarized(form), expected)
    for missing in "zip://b.wav::data.zip", "tar://b.wav::data.tar", "zip://b.wav::none.zip":
        with pytest.raises(SourceError, match=r"b\.wav in .* no such file"):
            summarized(missing)
    with pytest.raises(SourceError, match="cannot be unpacked"):
        summarized("zip://a.wav::data.tar")


def test_a_path_into_a_zip_asks_for_fsspec(monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec.core", None)
    with pytest.raises(SourceError, match="install fsspec"):
        summarized("zip://a.wav::data.zip")


def test_a_file_object_that_was_not_rewound_is_not_called_empty(song):
    buffer, member = io.BytesIO(song.read_bytes()), streamed_member(song)
    for file in buffer, member:
        summarized(file)
        for read in summarized, ms.load:
            file.read()
            with pytest.raises(SourceError, match=r"its end\. Rewind it with seek"):
                read(file)
    buffer.seek(44)
    with pytest.raises(SourceError, match=r"byte 44.* Rewind it with seek"):
        summarized(buffer)


@pytest.mark.parametrize("axis", [0, 1])
def test_an_iterator_of_blocks_gives_the_summary_of_their_array(axis):
    y = np.stack([music(4), music(4, seed=1)], axis=1 - axis)
    blocks = np.split(y, [0, 500, 500, 501, 9000, 4 * SR - 1], axis)  # some empty, some one sample
    assert np.array_equal(summarized(iter(blocks), sr=SR), summarized(y, sr=SR))


def test_a_generator_runs_on_the_callers_thread_and_may_reuse_its_buffer():
    def blocks():
        buffer = np.empty(SR // 10, np.float32)
        for block in y.reshape(-1, len(buffer)):
            buffer[:] = block
            assert threading.current_thread() is threading.main_thread()
            yield buffer

    y, shorten = music(4), ms.Transform(2, "random", sr=SR)
    assert np.array_equal(summarized(blocks(), sr=SR), summarized(y, sr=SR))
    assert np.array_equal(shorten(blocks()), shorten(y))
    assert ms.compare(blocks(), blocks(), sr=SR).kl == pytest.approx(0, abs=1e-9)


def test_an_endless_generators_blocks_are_not_kept():
    def blocks():
        rng, given = np.random.default_rng(0), []
        while True:
            given.append(weakref.ref(block := rng.random(SR, np.float32)))
            assert sum(each() is not None for each in given) <= 3
            yield block

    assert ms.summarize(blocks(), 2, "random", sr=SR, stop_after=30).heard == 30


def test_an_empty_iterator_is_no_audio():
    with pytest.raises(SilenceError, match="no audio arrived"):
        summarized(iter([[], np.zeros((0, 2))]), sr=SR)


@pytest.mark.parametrize(
    ("audio", "options", "cause"),
    [
        ({"audio": b"", "label": 1}, {}, "audio column"),
        ({"array": np.ones(9)}, {}, "sampling_rate"),
        ({"array": np.ones(9), "sampling_rate": SR}, {"sr": 8000}, "state their own"),
        ([np.ones(99), np.ones(99)], {}, "Give sr="),
        (tarfile.TarInfo("a.wav"), {}, "TarInfo is not audio"),
        (None, {}, "NoneType is not audio"),
        ([], {}, "empty"),
        (iter([np.ones(99)]), {}, "Give sr="),
        (iter([np.ones(99), None]), {"sr": SR}, "item 2 of the iterator: NoneType is not a block"),
        (iter([np.ones(99), np.ones((9, 9, 9))]), {"sr": SR}, "item 2 .* must have the shape"),
        (iter([(np.ones(99), SR)]), {"sr": SR}, "tuple is not a block"),
        (iter(["a.wav"]), {"sr": SR}, "as a list"),
        (iter([bytes(99)]), {"sr": SR}, "np.frombuffer"),
        (iter([music(3)]), {"sr": SR, "keep_channels": True}, "twice"),
        ([iter([music(3)])], {"sr": SR, "keep_channels": True}, "twice"),
        (b"", {}, "empty"),
        (np.ones((6, 99)).tolist(), {"sr": SR}, "could be channels or clips"),
        ({"array": [[0.1] * 99, [0.1] * 98], "sampling_rate": SR}, {}, "differ in length"),
        ((np.ones(99), 7), {}, "sample rate must be"),
        ((np.ones(99), SR), {"sr": 8000}, "state their own"),
        ([b"words", b"more"], {}, "not audio"),
    ],
)
def test_what_is_not_audio_is_refused_with_the_cause(audio, options, cause):
    with pytest.raises((UsageError, SourceError), match=cause):
        summarized(audio, **options)


@pytest.fixture(scope="module")
def summary():
    return ms.summarize(music(8), 3, "random", sr=SR)


def test_a_file_object_gets_the_bytes_that_a_path_does(summary, tmp_path):
    summary.write(tmp_path / "a.flac")
    with open(tmp_path / "b.flac", "wb") as named:
        summary.write(named)
    written = summary.write(buffer := io.BytesIO(), "flac16")
    data = buffer.getvalue()
    assert data == (tmp_path / "a.flac").read_bytes() == (tmp_path / "b.flac").read_bytes()
    for stored in io.BytesIO(data), data, streamed_member(tmp_path / "a.flac"):
        assert np.array_equal(ms.load(stored).y, written.y)


def test_reprs_are_one_useful_line(summary):
    assert repr(summary).startswith(f"Summary(duration=2.999, kl={summary.kl:.3g}, sr=22050")
    assert repr(summary.model) == "Gaussian(count=60, dimensions=26)"


@pytest.mark.parametrize(
    "write",
    [
        lambda summary, url: summary.write(f"{url}.wav"),
        lambda summary, url: ms.Summarizer(SR).save(url),
        lambda summary, url: ms.batch("in", url, progress=False),
        lambda summary, url: list(ms.Run("in", ms.Plan(out=f"{url}.wav"))),
        lambda summary, url: list(ms.Run("in", ms.Plan(out=url + "{index}.wav", window=2))),
        lambda summary, url: list(ms.Run("in", ms.Plan(state=url))),
        lambda summary, url: list(ms.Run("in", ms.Plan(archive=url))),
    ],
)
def test_a_url_is_refused_as_an_output(folder, summary, write):
    (folder / "in").mkdir()
    soundfile.write("in/a.wav", music(3), SR)
    with pytest.raises(UsageError, match="cannot write to a s3:// URL") as refusal:
        write(summary, "s3://me:secret@bucket/x")
    assert "secret" not in str(refusal.value)
    assert [path.name for path in folder.iterdir()] == ["in"]


@pytest.mark.skipif(WINDOWS, reason="no name has a colon on Windows")
def test_a_name_with_a_colon_is_still_a_file(folder, song):
    assert musum("summarize", song, "--method", "random", "-o", "take:1.wav").code == 0
    assert ms.load("take:1.wav").method == "random"
