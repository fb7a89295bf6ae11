"""The default sample rate: a low one is kept, unless it may change or models must add up."""

import io
from pathlib import Path

import numpy as np
import pytest
import soundfile
from programs import ffmpeg, musum
from servers import WebServer
from signals import music

import musum_stream as ms
from musum_stream.run import SummaryEvent
from musum_stream.sources import Block, Source

pytestmark = pytest.mark.usefixtures("folder")


def write(name, sr, seconds=6):
    Path(name).parent.mkdir(exist_ok=True)
    soundfile.write(name, music(seconds, sr), sr)
    return name


def rates_of_run(source, **options):
    events = ms.Run(source, ms.Plan(method="random", **options))
    return {event.summary.sr for event in events if isinstance(event, SummaryEvent)}


@pytest.mark.parametrize(("sr", "expected"), [(8000, 8000), (16000, 16000), (32000, 22050)])
def test_a_rate_is_lowered_but_never_raised(sr, expected):
    assert ms.summarize(write("a.wav", sr), 2, "random").sr == expected
    assert ms.summarize(music(6, sr), 2, "random", sr=sr).sr == expected
    assert rates_of_run("a.wav") == {expected}


def test_audio_at_its_own_rate_is_not_resampled():
    y = soundfile.read(write("a.wav", 16000), dtype="float32")[0]
    np.testing.assert_array_equal(ms.summarize("a.wav", 2, "beginning").y, y[:32000])


@pytest.mark.parametrize(
    ("rates", "expected"), [((8000, 16000, 11025), 16000), ((8000, 44100), 22050)]
)
def test_several_files_or_clips_get_the_highest_of_their_rates(rates, expected):
    for number, sr in enumerate(rates):
        write(f"all/{number}.wav", sr)
    clips = [{"array": music(6, sr), "sampling_rate": sr} for sr in rates]
    for source in "all", clips:
        summary = ms.summarize(source, 2, "random")
        assert (summary.sr, summary.heard) == (expected, pytest.approx(6 * len(rates)))
    assert rates_of_run("all", window=6) == {expected}


@pytest.mark.parametrize("suffix", ["opus", "webm"])
def test_opus_keeps_the_rate_that_it_was_made_from(suffix):
    Path("all").mkdir()
    for number, sr in enumerate([8000, 16000, 48000]):
        ffmpeg("-i", write("a.wav", sr), "-c:a", "libopus", f"all/{number}.{suffix}")
    low, speech, full = sorted(Path("all").iterdir())
    summary = ms.summarize(speech, 2, "random", start=1)
    assert (summary.sr, summary.heard) == (16000, pytest.approx(5, abs=0.05))
    assert rates_of_run(low, window=4) == {8000}
    assert ms.summarize([low, speech], 2, "random").sr == 16000
    assert ms.summarize([low, full], 2, "random").sr == 22050
    assert ms.summarize(speech, 2, "random", target_sr="native").sr == 48000


def test_a_file_whose_rate_rises_is_read_again_at_the_higher_one():
    links = [ffmpeg("-i", write("a.wav", sr), "-f", "ogg", "-") for sr in (8000, 16000)]
    Path("chain.ogg").write_bytes(b"".join(links))
    summary = ms.summarize("chain.ogg", 2, "random")
    assert (summary.sr, summary.heard) == (16000, pytest.approx(12, abs=0.1))
    assert rates_of_run("chain.ogg") == {16000}


def test_a_rise_in_a_source_that_cannot_be_read_again_is_pointed_out():
    class Rising(Source):
        name = stem = "rising"

        def __iter__(self):
            yield from (Block(music(4, sr), sr) for sr in (8000, 16000))

    with pytest.warns(UserWarning, match="rises from 8000 to 16000 Hz"):
        assert ms.summarize(Rising(), 2, "random").sr == 8000


def test_urls_states_archives_and_summarizers_keep_the_usual_rate():
    with WebServer() as web:
        url = web.serve("/a.wav", Path(write("a.wav", 16000)).read_bytes())
        assert ms.summarize(url, 2, "random").sr == 22050
    assert rates_of_run("a.wav", state="a.musum") == {22050}
    assert rates_of_run("a.wav", archive="archive", name="a") == {22050}
    assert ms.Summarizer(16000).settings.target_sr == 22050


@pytest.mark.slow
def test_a_pipe_keeps_its_rate():
    data = (music(6, 16000) * 32767).astype("<i2").tobytes()
    done = musum("summarize", "-", "--rate", 16000, "--channels", 1, "-o", "-", input=data)
    assert soundfile.info(io.BytesIO(done.stdout)).samplerate == 16000


def test_a_batch_chooses_each_tracks_rate_and_keeps_its_models_comparable(asked):
    for sr in 8000, 16000, 44100:
        write(f"all/{sr}.wav", sr)
    ms.batch("all", "own", 2, method="random", progress=False)
    ms.batch("all", "usual", 2, method="random", target_sr=22050, progress=False)
    assert [ms.load(f"own/{sr}.wav").sr for sr in (8000, 16000, 44100)] == [8000, 16000, 22050]
    with np.load("own/models.npz") as own, np.load("usual/models.npz") as usual:
        assert set(own["target_sr"]) == {22050}
        np.testing.assert_allclose(own["mean"], usual["mean"], rtol=1e-5)
