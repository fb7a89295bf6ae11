"""Which tracks a folder or a table lists, and what their summaries are named."""

import math
import os
from pathlib import Path
from unicodedata import normalize

import pandas as pd
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from musum_stream.datasets.batch.naming import SummaryNames
from musum_stream.datasets.tables.collection import open_collection, relative
from musum_stream.datasets.tables.table import TableError
from musum_stream.errors import MusumError, UsageError
from musum_stream.formats.result_cache import BATCH_CACHE

pytestmark = pytest.mark.usefixtures("folder")

FMA = """\
,album,album,artist,set,set,track,track
,id,title,id,split,subset,genre_top,title
track_id,,,,,,,
2,1,"Life, a way",1,training,small,Hip-Hop,"Two
lines"
3,1,Other,1,training,medium,Hip-Hop,Three
1482,7,,9,test,small,Rock,Four
"""


def touch(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def names(source, output="small"):
    with open_collection(source, out=Path(output)) as collection:
        return sorted(map(SummaryNames(collection, ".wav").of, collection))


def listed(text, *columns, file="t.csv", **options):
    """Return each track's path, with its cells in these columns."""
    touch(file)
    Path(file).write_text(text, "utf-8")
    with open_collection(file, **options) as collection:
        indices = [collection.table.index(column) for column in columns]
        return [
            (relative(t.source, os.getcwd()), *(t.cells[i] for i in indices)) for t in collection
        ]


def stretches(text, **options):
    Path("t.csv").write_text(text)
    with open_collection("t.csv", **options) as collection:
        return [(track.start, track.end) for track in collection]


def test_a_folder_is_mirrored_without_what_is_not_audio():
    touch("m/a.MP3", "m/x/y/b.v2.flac", "m/cover.jpg", "m/README", "m/._a.MP3", "m/.git/c.wav")
    assert names("m") == ["a.wav", "x/y/b.v2.wav"]
    with open_collection("m") as collection:
        assert collection.notes == ["ignored as not audio: 2 hidden, 1 with no suffix, 1 .jpg."]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["a.wav"], [{}]),
        (["pop/a.wav", "rock/band/b.wav"], [{"label": "pop"}, {"label": "rock"}]),
        (["dog/a.wav", "train/b.wav"], [{"label": "dog"}, {"label": "train"}]),
        (
            ["test/pop/a.wav", "train/pop/b.wav"],
            [{"split": "test", "label": "pop"}, {"split": "train", "label": "pop"}],
        ),
    ],
)
def test_subfolders_are_classes_below_any_that_are_splits(files, expected):
    touch(*(f"m/{file}" for file in files))
    with open_collection("m") as collection:
        header = collection.table.header[1:]
        assert [dict(zip(header, t.cells[1:], strict=True)) for t in collection] == expected


def test_files_with_the_same_stem_keep_their_suffixes():
    touch("m/1.ogg", "m/1.OGA", "m/2.ogg")
    assert names("m") == ["1.OGA.wav", "1.ogg.wav", "2.wav"]


parts = st.lists(st.sampled_from(["a", "A", ".ogg", ".wav", "~", "_0-1"]), min_size=1, max_size=3)


def test_no_two_summaries_share_a_name_in_any_letter_case():
    @given(st.sets(st.tuples(parts.map("".join), st.sampled_from([1, None])), max_size=30))
    def check(rows):
        frame = pd.DataFrame([*rows, ("a.wav/inner.wav", None)], columns=["path", "end"])
        assert len({name.lower() for name in names(frame)} - {"a.wav"}) == len(frame)

    check()


def test_the_summaries_of_any_batch_are_not_inputs():
    touch("m/a.wav", "m/five/a.wav", f"m/five/{BATCH_CACHE}")
    assert names("m", "m/five") == names("m", "m/ten") == ["a.wav"]


def test_paths_above_a_table_stay_inside_the_output(folder):
    touch("tables/list.csv")
    Path("tables/list.csv").write_text(f"path\n../m/a.mp3\n{folder}/n/a.mp3\nb.mp3\n")
    assert names("tables/list.csv") == ["m/a.wav", "n/a.wav", "tables/b.wav"]


def test_gtzan():
    text = "filename,length,label\nblues.00000.wav,661794,blues\n"
    found = listed(text, "label", path="genres_original/{label}/{filename}")
    assert found == [("genres_original/blues/blues.00000.wav", "blues")]


def test_esc_50():
    text = "filename,fold,target,category\n1-100032-A-0.wav,1,0,dog\n"
    found = listed(text, "fold", file="meta/esc50.csv", path="../audio/{filename}")
    assert found == [("audio/1-100032-A-0.wav", "1")]


def test_common_voice():
    text = 'client_id\tpath\tsentence\tage\nx\ta.mp3\t"Go.\t\ny\tb.mp3\tWe went."\n'
    found = listed(text, "sentence", file="train.tsv", path="clips/{path}")
    assert found == [("clips/a.mp3", '"Go.'), ("clips/b.mp3", 'We went."')]


def test_mtg_jamendo():
    text = "TRACK_ID\tPATH\tTAGS\r\ntrack_0000948\t48/948.mp3\tgenre---pop\tmood/theme---calm\r\n"
    found = listed(text, "tags", file="autotagging.tsv", path="audio/{path}")
    assert found == [("audio/48/948.mp3", "genre---pop\tmood/theme---calm")]


def test_fma_from_its_file_and_from_pandas():
    options = {"path": "fma/{track_id:06.3}/{track_id:06}.mp3", "where": {"subset": "small"}}
    expected = [("fma/000/000002.mp3", "Hip-Hop"), ("fma/001/001482.mp3", "Rock")]
    assert (
        listed(FMA, "genre_top", **options) == listed(FMA, "track.genre_top", **options) == expected
    )
    with open_collection(pd.read_csv("t.csv", index_col=0, header=[0, 1]), **options) as collection:
        genre = collection.table.index("genre_top")
        assert [(relative(t.source, os.getcwd()), t.cells[genre]) for t in collection] == expected
    with pytest.raises(TableError, match=r"'album\.title'.*'track\.title'"):
        listed(FMA, "title", **options)


def test_with_no_path_column_the_error_lists_the_columns_and_shows_the_option():
    with pytest.raises(TableError, match=r"no column 'path'\. It has 'file', 'label'\. .* --path"):
        listed("My songs, 2024\nfile;label\na.wav;x\nb.wav;y\n")


@pytest.mark.parametrize("template", ["a.wav", "{", "{}", "{id!r}", "{id:%Y}", "{id:{id}}"])
def test_a_template_that_cannot_work_is_refused(template):
    with pytest.raises(UsageError, match="--path"):
        listed("id\n1\n", path=template)


@pytest.mark.parametrize("on_disk", ["NFC", "NFD"])
@pytest.mark.parametrize("in_table", ["NFC", "NFD"])
def test_accents_are_found_however_they_are_composed(on_disk, in_table):
    file = normalize(on_disk, "Björk/Jóga ") + normalize("NFC", "é.wav")
    touch(file)
    assert listed(f"path\n{normalize(in_table, file)}\n") == [(file,)]


def test_paths_are_local_files_whatever_they_look_like():
    assert listed("path\nmic\n-\nmic:1\n") == [("mic",), ("-",), ("mic:1",)]


def test_a_missing_windows_file_is_not_replaced_by_another_of_that_name():
    touch("rock/1.wav", "2.wav")
    found = listed("path\nC:\\set\\rock\\1.wav\nC:\\set\\rock\\2.wav\n")
    assert found == [("rock/1.wav",), ("rock/2.wav",)]


@pytest.mark.parametrize(
    "text",
    [
        "path,start,end\na,1.5,90.25\n",
        "path;Start;END\na;1,500;90,250\n",
        "path\tstart\tend\na\t1,500\t90,25\n",
        "path,start,end\na,0 days 00:00:01.500000,0 days 00:01:30.250000\n",
        "path,start,end\na,1500ms,1m 30.25s\n",
        'path,start,end\na,"00:00:01,500","1:30,25"\n',
    ],
)
def test_times_take_every_spelling(text):
    assert stretches(text) == [(1.5, 90.25)]


def test_a_missing_time_is_that_end_of_the_file():
    assert stretches("path,start,end\na,,5\na,5,\na,NA,\n") == [
        (0, 5),
        (5, math.inf),
        (0, math.inf),
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("5,5", "its end, 5 s, is not after"),
        ("-1,5", "start is '-1', which is not a time"),
        ("2024-01-01,5", "--times none"),
        ('0,"1,500"', "decimals or thousands"),
    ],
)
def test_times_that_are_unclear_are_named(row, message):
    with pytest.raises(TableError, match=f"row 2: .*{message}"):
        stretches(f"path,start,end\na,{row}\n")


def test_times_that_pandas_wrote_read_back_the_same():
    starts, ends = pd.to_timedelta([0, 90_000.5], "s"), pd.to_timedelta([3.9, None], "s")
    frame = pd.DataFrame({"path": "a", "start": starts, "end": ends})
    assert stretches(frame.to_csv(na_rep="NaT")) == [(0, 3.9), (90_000.5, math.inf)]


@pytest.mark.parametrize(
    "titles",
    [
        *["Begin Time (s),End Time (s)", "Start (s),End (s)", "onset,offset"],
        *["Starttime,Endtime", "segmentStart,segmentEnd", "ClipStartTime,ClipEndTime"],
    ],
)
def test_rows_that_share_a_file_need_their_time_columns_named(titles):
    text = f"path,{titles},label\na,0,3,owl\nb,1,2,owl\na,9,12,wren\n"
    with pytest.raises(TableError, match="--times START,END") as refusal:
        stretches(text)
    assert all(repr(title) in str(refusal.value) for title in titles.split(","))
    expected = [(0, 3), (1, 2), (9, 12)]
    assert stretches(text, times=titles) == stretches(text, times=titles.split(",")) == expected
    assert stretches(text, times="none") == [(0, math.inf)] * 3


@pytest.mark.parametrize("titles", ["begin,end", "start,stop", "start,duration"])
def test_a_start_or_an_end_is_not_used_without_the_column_beside_it(titles):
    with pytest.raises(TableError, match="--times"):
        stretches(f"path,{titles}\na,1,3\n")


def test_other_rows_that_share_a_file_are_whole_files():
    text = "path,duration,rated_time,tag\na,30,2024-01-01,calm\na,30,2024-01-02,sad\n"
    assert stretches(text) == [(0, math.inf)] * 2


def test_times_in_a_longer_original_are_refused_unless_they_are_named():
    for name in "abcd":
        soundfile.write(f"{name}.wav", [0.0] * 32_000, 8000)
    text = "path,start,end\na.wav,0,4\nb.wav,0,4.05\nc.wav,0.5,4.5\n"
    assert len(stretches(text)) == 3
    text += "d.wav,58.5,62.5\n"
    with pytest.raises(TableError, match=r"2 of 4 .* --times none .* --times start,end"):
        stretches(text)
    assert stretches(text, times="none") == [(0, math.inf)] * 4
    assert stretches(text, times="start,end")[3] == (58.5, 62.5)


@pytest.mark.parametrize("times", ["start", "a,b,c", ",", "start,finish"])
def test_time_columns_that_cannot_work_are_refused(times):
    with pytest.raises((UsageError, TableError), match=r"--times|no column 'finish'"):
        stretches("path,start,end\na,1,2\n", times=times)


def test_audioset_has_its_header_in_a_comment():
    text = "# Segments\n# num_ytids=1, num_segs=1\n# YTID, start_seconds, end_seconds, labels\n"
    text += '-0aBc, 420.000, 430.000, "/m/01,/m/02"\n'
    assert listed(text, "labels", path="{YTID}.wav") == [("-0aBc.wav", "/m/01,/m/02")]
    with open_collection("t.csv", "{YTID}.wav") as collection:
        assert "'start_seconds', 'end_seconds'" in collection.notes[0]


@pytest.mark.parametrize(
    "text", ["LJ-01|Some words, and more.\nLJ-02|Other words, too.\n", "a.wav,dog\nb.wav,cat\n"]
)
def test_a_table_with_no_header_is_told_so(text):
    with pytest.raises(TableError, match=r"has no header.*'id'"):
        listed(text, path="wavs/{id}.wav")


@pytest.mark.parametrize("source", ["set/0.parquet", "set/0.tar", "set"])
def test_parquet_and_tar_files_point_to_the_transform(source):
    touch("set/0.parquet", "set/0.tar")
    with pytest.raises(MusumError, match="Transform"):
        names(source)


def test_a_dataframe_keeps_its_types_and_starts_from_the_current_folder(folder):
    frame = pd.DataFrame(
        {"id": [7.0, 8.0], "end": pd.to_timedelta([1.5, None], "s"), "n": pd.array([1, None])}
    )
    with open_collection(frame, "{id:03}.mp3") as collection:
        assert [track[1:] for track in collection] == [
            (str(folder / "007.mp3"), 0, 1.5, [7.0, 1.5, 1]),
            (str(folder / "008.mp3"), 0, math.inf, [8.0, None, None]),
        ]
