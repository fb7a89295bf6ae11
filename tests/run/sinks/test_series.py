"""Each summary in a file of its own, or appended to standard output."""

import io
import os
import signal
import subprocess
import wave
from pathlib import Path

import numpy as np
import pytest
import soundfile
from fed import FedRun
from programs import MUSUM, TIMEOUT, need
from signals import music, pcm

import musum_stream as ms
from musum_stream.errors import UsageError
from musum_stream.run import NoticeEvent, SummaryEvent

pytestmark = pytest.mark.usefixtures("folder")

SR = 8000
RAW = ["summarize", "-", "--rate", str(SR), "--channels", "1", "--method", "random", "-d", "5"]


def run(y=None, name="a.wav", default_out=False, **options):
    soundfile.write(name, music(30, SR) if y is None else y, SR, "FLOAT")
    plan = ms.Plan(method="random", duration=3, **options)
    events = ms.Run(name, plan, default_out=default_out)
    return [event for event in events if isinstance(event, SummaryEvent)]


def decoded_by(program, data):
    arguments = {
        "ffmpeg": "-v error -i - -f f32le -",
        "sox": "-V1 -t wav - -t f32 -",
    }[program].split()
    return np.frombuffer(subprocess.check_output([need(program), *arguments], input=data), "<f4")


def test_every_numbers_its_files_and_a_later_run_goes_on_from_them():
    for first in 0, 3:
        paths = [event.path for event in run(every=10, out="snaps/{index:02}.wav")]
        assert paths == [f"snaps/{first + index:02}.wav" for index in range(3)]
    assert [ms.load(path).heard for path in sorted(Path("snaps").iterdir())] == [10, 20, 30] * 2


def test_every_dates_each_file_by_its_last_audio():
    events = run(every=12, out="%F/%H%M%S.flac", start_time="2026-05-03T23:59:40")
    names = ["2026-05-03/235952.flac", "2026-05-04/000004.flac", "2026-05-04/000010.flac"]
    assert [event.path for event in events] == names
    with pytest.raises(UsageError, match="two files the name"):
        run(every=12, out="%H.wav")


def test_a_percent_sign_that_is_no_template_is_kept():
    assert {each.path for each in run(name="9%d.wav", default_out=True, every=10)} == {
        "9%d.summary.wav"
    }
    assert [each.path for each in run(out="caf%C3.wav")] == ["caf%C3.wav"]


@pytest.mark.parametrize(
    "options", [{"every": 10}, {"window": 10}, {"every": 8, "encoding": "wav"}]
)
def test_summaries_on_standard_output_are_one_stream(capfdbinary, options):
    y = music(30, SR) * np.repeat([1, 0.003, 1], 10 * SR)  # alone, the quiet part would get floats
    written = np.concatenate([event.summary.y for event in run(y, out="-", **options)])
    data = capfdbinary.readouterr().out
    assert len(written) == (4 if "encoding" in options else 3) * 3 * SR
    assert np.array_equal(decoded_by("ffmpeg", data), written)
    assert np.allclose(decoded_by("sox", data), written, atol=1e-6)
    if "encoding" not in options and os.name == "posix":  # a file's header gets its length
        with wave.open(io.BytesIO(data)) as file:
            assert file.getnframes() == len(written)


@pytest.mark.parametrize("encoding", [None, "flac", "opus"])
def test_a_single_summary_on_standard_output_is_a_tagged_file(capfdbinary, encoding):
    [event] = run(out="-", encoding=encoding)
    assert ms.load(capfdbinary.readouterr().out).kl == event.summary.kl


def test_only_wav_takes_several_summaries(capfdbinary):
    with pytest.raises(UsageError, match="only one summary in flac"):
        run(out="-", encoding="flac", every=10)
    live = FedRun(out="-", encoding="flac")
    live.feed(music(5, SR))
    live.run.request_summary()
    assert "at the end" in live.next(NoticeEvent).message
    live.finish()
    assert ms.load(capfdbinary.readouterr().out).heard == 5


@pytest.fixture
def piped(folder):
    if os.name != "posix":
        pytest.skip("it needs signals")
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command, env = [*MUSUM, *RAW, "--every", "10", "-o", "-"], os.environ | {"TMPDIR": str(folder)}
    with subprocess.Popen(command, env=env, bufsize=0, **pipes) as process:
        process.stdin.write(pcm(music(12, SR)))
        yield process
        process.kill()


@pytest.mark.slow
def test_a_request_is_answered_at_once_on_a_pipe(piped):
    stdout = io.BufferedReader(piped.stdout)
    data = stdout.read(44 + 2 * 5 * SR)
    piped.send_signal(signal.SIGUSR1)
    data += stdout.read(2 * 5 * SR)
    piped.stdin.close()
    assert (stdout.read(), piped.wait(TIMEOUT)) == (b"", 0)  # there is no new audio to summarize
    assert len(decoded_by("ffmpeg", data)) == len(decoded_by("sox", data)) == 10 * SR


@pytest.mark.slow
@pytest.mark.parametrize(("reader", "cause"), [("gone", "Broken pipe"), ("stalled", "blocked")])
def test_a_run_ends_without_its_reader_and_loses_nothing(piped, reader, cause):
    piped.stdout.read(44)
    piped.stdout.close() if reader == "gone" else piped.terminate()
    assert piped.wait(TIMEOUT) == 1
    said = piped.stderr.read().decode()
    assert "cannot write to standard output" in said
    assert cause in said
    assert max(ms.load(path).heard for path in Path().glob("musum-rescued-*/*.wav")) == 12
