"""What a summary's file says of itself, through `load` and `musum info`."""

import json
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from paths import FIXTURES
from programs import mkfifo
from signals import music

import musum_stream as ms
from musum_stream.cli.info import info
from musum_stream.errors import SourceError
from musum_stream.formats.audio import ENCODINGS
from musum_stream.formats.tags import load
from musum_stream.summary import Origin

pytestmark = pytest.mark.usefixtures("folder")


def musum_info(*arguments):
    return CliRunner().invoke(info, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("options", [{}, {"method": "excerpts"}, {"clip": 0.7}])
def test_a_loaded_summary_has_the_clips_of_the_written_one(song, options):
    written = ms.summarize(song, 8, start=1 / 3, target_sr=48000, **options).write("s.flac")
    clips = load("s.flac").clips
    assert len(clips) > 1
    assert [clip.tolist() for clip in clips] == [clip.tolist() for clip in written.clips]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_loaded_summary_has_the_names_and_values_of_the_written_one(summary, encoding):
    chosen = replace(summary, spans=((0.5, 2.5), (8.0, 10.0)), embedder="hf:a/b", seed=2**63 - 1)
    written = chosen.delayed(100).write("a", encoding)
    loaded = load("a")
    assert np.array_equal(loaded.y, written.y)
    assert loaded.spans == ((100.5, 102.5), (108, 110))
    names = "sr duration settings method seed embedder origin heard silent steady gain"
    for name in [*names.split(), "kl", "kl_raw", "kl_random"]:
        assert getattr(loaded, name) == getattr(written, name), name


@pytest.mark.parametrize("name", ["a.wav", "a.flac"])
def test_spans_are_left_out_where_libsndfile_could_not_read_them(summary, name):
    for count, kept in (60, 60), (600, 0):
        replace(summary, spans=tuple((n + 1 / 3, n + 2 / 3) for n in range(count))).write(name)
        with soundfile.SoundFile(name) as file:
            assert len(json.loads(file.comment).get("spans", [])) == kept


@pytest.mark.parametrize("encoding", ["wav", "flac", "opus"])
def test_any_name_is_stored_as_short_printable_text(summary, encoding):
    replace(summary, origin=Origin('\udcff\0\x1b"\\\n' + "歌" * 999)).write("a", encoding)
    assert load("a").origin.name == '???"\\?' + "歌" * 83


@pytest.fixture(scope="module")
def files():
    short = ms.summarize(music(1), 0.1, "random", sr=22050)
    return [short.encode(encoding)[0] for encoding in ENCODINGS]


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_a_damaged_file_is_read_or_refused(files, data):
    file = bytearray(data.draw(st.sampled_from(files)))
    start = data.draw(st.integers(0, 700))
    junk = st.binary(max_size=4) | st.sampled_from([b"1e999", b"NaN", b"null", b"[" * 5000, b"-"])
    file[start : start + data.draw(st.integers(0, 8))] = data.draw(junk)
    Path("a").write_bytes(file)
    with suppress(SourceError):
        loaded = load("a")
        assert len(loaded.y) == 2204
        json.dumps(loaded.as_dict(), allow_nan=False)


@pytest.mark.parametrize("heard", ["NaN", "1e308", "9" * 400, "null", '"12"'])
def test_an_impossible_figure_is_damage(summary, heard):
    Path("a").write_bytes(summary.to_wav().replace(b'"heard":12.0', b'"heard":' + heard.encode()))
    with pytest.raises(SourceError, match="tags are damaged"):
        load("a")


def test_info_describes_a_summary(summary):
    written = replace(summary, spans=((1, 5),)).write("a.flac", "flac16")
    text = musum_info("a.flac").stdout
    for fact in "a summary", "Dvořák", "4.0 s at 22050 Hz", "flac16", "seed 7", "1.00–5.00 s":
        assert fact in text
    expected = {"kind": "summary", "method": "random", "kl": written.kl, "sr": 22050, "heard": 12}
    assert expected.items() <= json.loads(musum_info("a.flac", "--json").stdout).items()


def test_info_describes_states_of_both_versions():
    summarizer = ms.Summarizer(44100)
    summarizer.update(music(2, 44100))
    summarizer.save("new")
    old = shutil.copy(FIXTURES / "version-1.musum", "old.musum")
    new, first = map(json.loads, musum_info("new", old, "--json").stdout.splitlines())
    assert {"kind": "state", "version": 2, "heard": 2, "sr": 44100}.items() <= new.items()
    assert (first["version"], first["heard"]) == (1, ms.Summarizer.load(old).heard)
    assert "2.0 s of sound as frames" in musum_info("new").stdout


def test_info_names_each_file_that_it_cannot_describe_and_goes_on(summary, song):
    summary.write("good.wav")
    mkfifo("pipe.musum")
    state = bytearray((FIXTURES / "version-1.musum").read_bytes())
    state[-100] ^= 1
    Path("bad.musum").write_bytes(state)
    done = musum_info(song, "missing.wav", "pipe.musum", "bad.musum", "good.wav")
    assert done.exit_code == 1
    assert done.stdout.startswith("good.wav: a summary")
    causes = ["lacks the tags", "No such file", "not a file", "damaged"]
    assert all(map(str.__contains__, done.stderr.splitlines(), causes))
    assert len(done.stderr.splitlines()) == len(causes)
