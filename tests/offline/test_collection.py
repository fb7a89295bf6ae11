"""Which files a batch takes, and what it names their summaries."""

import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from musum_stream.errors import UsageError
from musum_stream.offline.collection import BATCH_LEDGER, name_summaries, open_collection


def touch(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def names(source, output="small"):
    return [track.name for track in open_collection(Path(source), Path(output))]


def test_a_folder_is_mirrored_without_what_is_not_audio(folder):
    touch("m/a.MP3", "m/x/y/b.v2.flac", "m/cover.jpg", "m/README", "m/._a.MP3", "m/.git/c.wav")
    collection = open_collection(Path("m"), Path("small"))
    assert [track.name for track in collection] == ["a.wav", "x/y/b.v2.wav"]
    assert collection.ignored == {".jpg": 1, "": 1, "hidden": 2}


def test_namesakes_keep_their_suffixes(folder):
    touch("m/1.ogg", "m/1.OGA", "m/2.ogg")
    assert names("m") == ["1.OGA.wav", "1.ogg.wav", "2.wav"]


parts = st.lists(st.sampled_from(["a", "A", ".ogg", ".OGG", ".wav", "~"]), min_size=1, max_size=3)


@settings(derandomize=True, database=None, deadline=None)
@given(st.sets(parts.map("".join), max_size=30), st.sets(parts.map("".join), max_size=5))
def test_no_two_summaries_share_a_name_in_any_letter_case(files, folders):
    summaries = {name.lower() for name in name_summaries(files, folders).values()}
    assert len(summaries - {name.lower() for name in folders}) == len(files)


def test_linked_folders_are_followed_but_not_in_circles(folder):
    touch("m/a.wav", "elsewhere/b.wav")
    os.symlink(folder / "elsewhere", "m/link")
    os.symlink(folder / "m", "elsewhere/back")
    assert names("m") == ["a.wav", "link/b.wav"]


def test_the_summaries_of_any_batch_are_not_inputs(folder):
    touch("m/a.wav", "m/five/a.wav", f"m/five/{BATCH_LEDGER}")
    assert names("m", "m/five") == names("m", "m/ten") == ["a.wav"]


@pytest.mark.parametrize(
    ("source", "output"), [("m", "m"), ("m", "."), ("m", "m/rock"), ("list.csv", "m")]
)
def test_an_output_folder_that_holds_the_sources_is_refused(folder, source, output):
    touch("m/a.wav", "m/rock/a.wav")
    Path("list.csv").write_text("path\nm/a.wav\n")
    with pytest.raises(UsageError, match="new folder"):
        names(source, output)


def test_paths_above_a_table_stay_inside_the_output(folder):
    touch("tables/list.csv")
    Path("tables/list.csv").write_text(f"path\n../m/a.mp3\n{folder}/n/a.mp3\nb.mp3\n")
    assert names("tables/list.csv") == ["m/a.wav", "n/a.wav", "tables/b.wav"]
