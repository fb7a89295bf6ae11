"""Label files as people save them."""

import csv
import math
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from musum_stream.offline import table as tables
from musum_stream.offline.columns import read_classes, read_groups, read_numbers, read_paths
from musum_stream.offline.table import TableError, read_table, write_table

CLEAN = "path,genre,power\nrock/é.wav,rock,0.25\npop/2.wav,pop,-1.5\n"

fuzz = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=list(HealthCheck),
)


@pytest.fixture
def load(tmp_path):
    def load(content):
        file = tmp_path / "labels.csv"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(file)

    return load


def meaning(table):
    columns = read_paths(table), read_classes(table, "genre"), read_numbers(table, "power")
    return [list(column.values()) for column in columns]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n\n,,,,\n"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("-", "−"),
        CLEAN.replace("pop/", "path,genre,power\npop/"),
        "\ufeff" + CLEAN.replace("pop/", "\ufeffpath,genre,power\npop/"),
        "Columns: genre, path, etc.\n,,\n" + CLEAN,
        'My "best" songs; by path, genre,,\n\n' + CLEAN,
        "sep=;\nPath;GENRE; Power\nrock/é.wav;rock;0,25\npop/2.wav;pop;-1,5",
        '"power","genre","path"\n"0,25","rock","./rock/é.wav"\n"-1,5","pop","pop/2.wav"\n',
        "path,genre,power\nC:\\data\\rock\\é.wav,rock,2.5E-1\nC:\\data\\pop\\2.wav,pop,-1.500\n",
    ],
)
def test_every_way_of_saving_means_the_same(load, tmp_path, text):
    paths = [tmp_path / "rock/é.wav", tmp_path / "pop/2.wav"]
    for path in paths:
        path.parent.mkdir()
        path.touch()
    assert meaning(load(text)) == [paths, ["rock", "pop"], [0.25, -1.5]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no column 'path'"),
        ("file,genre\na,b\n", "no column 'path'"),
        ("path,genre,power\n\n", "no rows"),
        ("path,style,power\na,b,1\n", "no column 'genre'. It has 'path', 'style', 'power'"),
        ("path,genre,Genre,power\na,b,c,1\n", "2 columns named 'genre'"),
        ("Title\n\n" + CLEAN + "c,pop,loud\n", "row 6: power is 'loud'"),
        (CLEAN + "c,pop,inf\n", "row 4: power is 'inf'"),
        (CLEAN + "c,pop,1e999\n", "row 4: power is '1e999'"),
        (CLEAN + "c,pop,0,5\n", "row 4: it has more cells"),
        (CLEAN + 'c,pop,"1,250"\n', "row 4: .* decimals or thousands"),
        ("path;genre;power\na;b;1.250\nb;c;900\n", "row 2: .* decimals or thousands"),
        (CLEAN + '"c,pop,1\nd,pop,2\n', "row 4: a quote"),
        (CLEAN + ",pop,1\n", "row 4: it has no path"),
        (CLEAN + "c,Pop,1\n", "row 4: genre 'Pop' is nearly 'pop' of row 3"),
        (CLEAN.encode("cp1252"), "CSV UTF-8"),
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_what_cannot_be_read_is_named(load, content, message):
    with pytest.raises(TableError, match=message):
        meaning(load(content))


def test_a_table_over_the_limit_is_refused(load, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(TableError, match="limit"):
        load(CLEAN)


def test_missing_labels_leave_their_rows_out(load):
    table = load("path,genre,power\na,,1\nb,pop,NA\nc,#N/A,3\nd,rock\n")
    assert read_classes(table, "genre") == {3: "pop", 5: "rock"}
    assert read_numbers(table, "power") == {2: 1, 4: 3}


def test_spellings_of_an_artist_are_one_group(load):
    table = load("path,artist\na,Zoë  Keating\nb,ZOE\u0308 keating\nc,Zoe\n")
    assert len(set(read_groups(table, "artist").values())) == 2


def test_a_class_is_the_same_however_its_accents_are_composed(load):
    table = load("path,genre\na,forr\u00f3\nb,forro\u0301\n")
    assert set(read_classes(table, "genre").values()) == {"forró"}


def test_paths_are_local_files_whatever_they_look_like(load, tmp_path):
    paths = read_paths(load("path\nmic\n-\nmic:1\n"))
    assert all(tmp_path in path.parents for path in paths.values())


def test_a_missing_windows_file_is_not_replaced_by_a_namesake(load, tmp_path):
    (tmp_path / "rock").mkdir()
    (tmp_path / "rock/1.wav").touch()
    (tmp_path / "2.wav").touch()
    paths = read_paths(load("path\nC:\\set\\rock\\1.wav\nC:\\set\\rock\\2.wav\n"))
    assert list(paths.values()) == [tmp_path / "rock/1.wav", tmp_path / "rock/2.wav"]


def test_formulas_are_written_as_text_and_numbers_as_numbers(tmp_path):
    cells = ["=1+1", "@SUM(A1)", "-2+3", "+x", " =1", "-1.5", -2.5, None]
    write_table(tmp_path / "t.csv", ["=title"], [cells])
    assert list(csv.reader((tmp_path / "t.csv").read_text().splitlines())) == [
        ["'=title"],
        ["'=1+1", "'@SUM(A1)", "'-2+3", "'+x", "' =1", "-1.5", "-2.5", ""],
    ]


PIECES = [*",;\t|\"\r\n\0\\/.-=' 01٣é\ufeff", "path", "C:", "..", "1e9", "1,234", "NA", "x" * 300]
scraps = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


@fuzz
@given(
    st.binary()
    | scraps
    | st.builds(lambda at, s: CLEAN[:at] + s + CLEAN[at:], st.integers(0, 70), scraps)
)
def test_any_file_is_read_or_refused_by_name(load, content):
    with suppress(TableError):
        paths, _, numbers = meaning(load(content))
        assert all(path.is_absolute() for path in paths)
        assert all(map(math.isfinite, numbers))


@fuzz
@given(st.lists((scraps | st.text()).map(str.strip), min_size=1, max_size=5))
def test_written_text_reads_back_the_same(tmp_path, texts):
    write_table(tmp_path / "t.csv", ["path", "note"], [["a", text] for text in texts])
    assert list(read_table(tmp_path / "t.csv").column("note").values()) == texts


@fuzz
@given(st.lists(st.floats(-1e50, 1e50), min_size=1, max_size=5), st.sampled_from([",.", ";,"]))
def test_numbers_read_back_with_either_decimal_mark(load, numbers, marks):
    delimiter, decimal = marks
    rows = [f"a{delimiter}{number!r}".replace(".", decimal) for number in numbers]
    table = load("\n".join([f"path{delimiter}power", *rows]))
    assert list(read_numbers(table, "power").values()) == numbers


def test_a_whole_number_is_one_class_and_one_group_with_or_without_decimals(load):
    table = load("path;n\na;1\nb;1.0\nc;1,00\nd;10\ne;1.1\nf;1.10\n")
    for read in read_classes, read_groups:
        assert list(read(table, "n").values()) == ["1", "1", "1", "10", "1.1", "1.10"]


def test_a_first_row_that_holds_the_word_path_is_no_header(load):
    assert load("path,title\na.wav,Path\n").rows == {2: ["a.wav", "Path"]}
