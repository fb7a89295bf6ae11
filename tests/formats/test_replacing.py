"""What a summary may be written over, and how files appear."""

import errno
import os
from dataclasses import replace
from pathlib import Path

import pytest
import soundfile
from programs import allowed, ffmpeg, mkfifo

from musum_stream.errors import OutputError
from musum_stream.formats.files import (
    NameTakenError,
    TemporaryOutputError,
    atomic_write,
    remove_drafts,
)
from musum_stream.formats.replacing import check_replaceable
from musum_stream.formats.result_cache import BATCH_CACHE, open_cache
from musum_stream.summary import Origin

pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.opus"])
def test_a_summary_may_be_replaced_and_a_recording_only_by_force(summary, name):
    summary.write(name)
    check_replaceable(name)
    soundfile.write(name, summary.y, 48000, format="OGG" if "opus" in name else None)
    with pytest.raises(NameTakenError, match="--overwrite"):
        check_replaceable(name)
    check_replaceable(name, overwrite=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "recipe"),
    [
        ("a.wav", "b.wav"),
        ("a.wav", "b.flac"),
        ("a.wav", "-af volume=0.9 -c:a pcm_f32le b.wav"),
        ("a.flac", "-af areverse b.flac"),
        ("a.flac", "-f lavfi -i sine=d=1:r=22050 -filter_complex concat=v=0:a=1 b.flac"),
        ("a.opus", "b.opus"),
        ("a.opus", "-t 1 -c copy b.opus"),
    ],
)
def test_audio_that_inherited_the_tags_is_no_summary(summary, name, recipe):
    summary.write(name, name.removeprefix("a."))
    ffmpeg("-i", name, *recipe.split())
    with pytest.raises(NameTakenError, match="has a summary's tags"):
        check_replaceable(recipe.split()[-1])


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.opus"])
def test_a_summary_with_audio_appended_is_no_summary(summary, name):
    summary.write(name)
    Path(name).write_bytes(2 * Path(name).read_bytes())
    with pytest.raises(NameTakenError):
        check_replaceable(name)


def test_a_default_name_replaces_only_a_summary_of_the_same_file_or_state(summary):
    replace(summary, origin=Origin("01.wav", "digest", "state")).write("a.wav")
    check_replaceable("a.wav", only_of=Origin("renamed.wav", "digest"))
    check_replaceable("a.wav", only_of=Origin("02.wav", "other", "state"))
    for other in Origin("01.wav", "other"), Origin("01.wav", None, "other"), Origin("01.wav"):
        with pytest.raises(NameTakenError, match=r"other audio \(01.wav\)"):
            check_replaceable("a.wav", only_of=other)
    replace(summary, origin=Origin("mic")).write("a.wav")
    with pytest.raises(NameTakenError):
        check_replaceable("a.wav", only_of=Origin("mic"))


def test_not_even_force_replaces_a_source(summary):
    summary.write("a.wav")
    os.link("a.wav", "b.wav")
    with pytest.raises(NameTakenError, match="it is the source"):
        check_replaceable("b.wav", sources=[None, "missing.wav", "a.wav"], overwrite=True)


def test_devices_pipes_and_empty_files_have_nothing_to_lose():
    Path("empty.wav").touch()
    mkfifo("pipe.wav")
    for path in os.devnull, "empty.wav", "pipe.wav", "missing.wav":
        check_replaceable(path, only_of=Origin())


def test_a_batchs_record_vouches_for_an_untagged_summary_until_it_changes(summary, folder):
    file = folder / allowed("small ?#") / "é" / "1.wav"
    file.parent.mkdir(parents=True)
    soundfile.write(file, summary.y, summary.sr, "FLOAT")
    with open_cache(file.parents[1] / BATCH_CACHE) as cache:
        cache.put("é/1.wav", {"file": [file.stat().st_size, file.stat().st_mtime_ns]})
    before = set(folder.rglob("*"))
    check_replaceable(file)
    assert set(folder.rglob("*")) == before
    os.utime(file, (0, 0))
    with pytest.raises(NameTakenError):
        check_replaceable(file)


@pytest.mark.parametrize("has_links", [True, False])
def test_a_name_that_was_taken_meanwhile_is_kept(folder, monkeypatch, has_links):
    def link(*paths):
        raise OSError(errno.EPERM, "Operation not permitted")

    def write(name):
        with atomic_write(name, replace=False) as file:
            file.write(b"ours")
            Path("taken").write_bytes(b"theirs")

    if not has_links:
        monkeypatch.setattr(os, "link", link)
    with pytest.raises(NameTakenError):
        write("taken")
    write("free")
    found = {path.name: path.read_bytes() for path in folder.iterdir()}
    assert found == {"taken": b"theirs", "free": b"ours"}


@pytest.mark.parametrize(
    ("path", "temporary"), [("away/a.wav", True), ("/dev/full", True), ("a" * 300, False)]
)
def test_an_error_says_whether_trying_again_can_help(summary, path, temporary):
    with pytest.raises(OutputError) as caught:
        summary.write(path)
    assert isinstance(caught.value, TemporaryOutputError) == temporary


def test_only_the_drafts_of_dead_writers_are_removed(folder):
    Path(".musum-0badc0de-0123456789ab.part").write_bytes(b"half")
    Path("download.part").touch()
    with atomic_write("a") as file:
        file.write(b"whole")
        remove_drafts(folder)
    assert sorted(os.listdir()) == ["a", "download.part"]
    assert Path("a").read_bytes() == b"whole"
