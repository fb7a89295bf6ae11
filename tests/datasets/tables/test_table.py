"""Label files as people save them."""

import csv
import io
import math
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from musum_stream.datasets.tables.collection import open_collection
from musum_stream.datasets.tables.columns import Classes, Numbers, read_group
from musum_stream.datasets.tables.spreadsheet import read_table
from musum_stream.datasets.tables.table import TableError, write_table

CLEAN = "path,genre,power\nrock/é.wav,rock,0.25\npop/2.wav,pop,-1.5\n"

fuzz = settings(max_examples=100, suppress_health_check=list(HealthCheck))


@pytest.fixture
def load(tmp_path):
    def load(content):
        file = tmp_path / "labels.csv"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(file, ["path"])

    return load


def column(table, name, read=lambda row, cell: cell):
    return [read(row, cells[table.index(name)]) for row, cells in table.rows()]


def classes(table, name="genre"):
    return column(table, name, Classes(table, name).read)


def numbers_in(table):
    numbers = Numbers(table)
    values = column(table, "power", lambda row, cell: numbers.read(row, "power", cell))
    numbers.check()
    return values


def meaning(table):
    with open_collection(table.name) as collection:
        return [[Path(track.source) for track in collection], classes(table), numbers_in(table)]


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
        ("", "is empty"),
        ("file,genre\na,b\n", "no column 'path'"),
        ("path,genre,power\n\n", "no rows"),
        ("path,style,power\na,b,1\n", "no column 'genre'. It has 'path', 'style', 'power'"),
        ("path,genre,Genre,power\na,b,c,1\n", "2 columns named 'genre'"),
        ("Title\n\n" + CLEAN + "c,pop,loud\n", "row 6: power is 'loud'"),
        (CLEAN + "c,pop,10²\n", "row 4: power is '10²'"),
        (CLEAN + "c,pop,inf\n", "row 4: power is 'inf'"),
        (CLEAN + "c,pop,1e999\n", "row 4: power is '1e999'"),
        (CLEAN + "c,pop,0,5\n", "row 4: it has more cells"),
        (CLEAN + 'c,pop,"1,250"\n', "row 4: .* decimals or thousands"),
        ("path;genre;power\na;b;1.250\nb;c;900\n", "row 2: .* decimals or thousands"),
        (CLEAN + '"c,pop,1\nd,pop,2\n', "row 4: a quote"),
        (CLEAN + 'c.wav,"pop,1\nd.wav,pop",2\n', "row 4: a quote in it is closed only rows later"),
        (CLEAN + "path,power,genre\nc,1,2\n", "row 4: it is another header"),
        pytest.param("x" * 2**21, "limit", id="one endless line"),
        pytest.param(CLEAN + "c,pop," + "1" * 2**18, "row 4: .* limit", id="a huge cell"),
        (CLEAN + ",pop,1\n", "row 4: it has no path"),
        (CLEAN + "c,Pop,1\n", "row 4: genre 'Pop' is nearly 'pop' of row 3"),
        (CLEAN.encode("cp1252"), "CSV UTF-8"),
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_what_cannot_be_read_is_named(load, content, message):
    with pytest.raises(TableError, match=message):
        meaning(load(content))


@pytest.mark.parametrize(
    "said",
    [
        ['"Wait here.', "Plain.", 'And then we left."'],
        ['"Wait here.', 'We left."'],
        ['"Never closed', "Plain."],
        ['"Hello."', "Plain."],
        ['"Well, hello."', "Plain, too."],
        ['"Stop," she said.', 'A 12" record', '""'],
    ],
)
@pytest.mark.parametrize("layout", ["{}\t{}\n", "{1}\t{0}\n", "{}\t{}\tx\r\n"])
def test_in_a_corpus_a_quote_is_text(load, said, layout):
    rows = [("path", "said"), *((f"{n}.wav", text) for n, text in enumerate(said))]
    assert column(load("".join(layout.format(*row) for row in rows)), "said") == said


@pytest.mark.parametrize(
    "text",
    [
        'path\tsaid\na.wav\t"Well, hello."\nb.wav\tPlain.\n',
        '"path"\t"said"\n"a.wav"\t"Well, hello."\n"b.wav"\t"Plain."\n',
        'path\tsaid\n"a.wav"\t"Well, hello."\n"b.wav"\tPlain.\n',
    ],
)
def test_a_spreadsheets_quotes_are_not_text(load, text):
    assert column(load(text), "said") == ["Well, hello.", "Plain."]


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_a_spreadsheets_cell_may_hold_a_tab_and_a_line_break(load, quoting):
    rows = [["path", "said"], ["a.wav", "one\ttwo\nthree"]]
    csv.writer(file := io.StringIO(), delimiter="\t", quoting=quoting).writerows(rows)
    assert column(load(file.getvalue()), "said") == [rows[1][1]]


def test_a_path_that_the_locale_cannot_spell_is_named(load, monkeypatch):
    monkeypatch.setattr("os.fsencode", lambda path: str(path).encode("ascii"))
    with pytest.raises(TableError, match=r"row 2: .* PYTHONUTF8"):
        meaning(load(CLEAN))


@pytest.mark.parametrize("cell", ["1,250.5", "1.250,5", "1\u00a0250,5", "1'250.5", "１２５０．５"])
def test_thousands_are_read_where_they_are_plain(load, cell):
    assert numbers_in(load(f"path;power\na;{cell}\n")) == [1250.5]


def test_missing_labels_leave_their_rows_out(load):
    table = load("path,genre,power\na,,1\nb,pop,NA\nc,#N/A,3\nd,rock\n")
    assert classes(table) == [None, "pop", None, "rock"]
    assert numbers_in(table) == pytest.approx([1, math.nan, 3, math.nan], nan_ok=True)


def test_spellings_of_an_artist_are_one_group():
    assert (
        read_group("Zoë  Keating") == read_group("ZOE\u0308 keating") != read_group("Zoe Keating")
    )


def test_a_class_is_the_same_however_its_accents_are_composed(load):
    assert set(classes(load("path,genre\na,forr\u00f3\nb,forro\u0301\n"))) == {"forró"}


def test_what_is_written_is_never_too_long_to_read(tmp_path):
    write_table(tmp_path / "t.csv", ["path", "note"], [["a", "x" * 200_000]])
    [note] = column(read_table(tmp_path / "t.csv", ["path"]), "note")
    assert len(note) == csv.field_size_limit()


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
        assert not any(map(math.isinf, numbers))


@fuzz
@given(st.lists((scraps | st.text()).map(str.strip), min_size=1, max_size=5))
def test_written_text_reads_back_the_same(tmp_path, texts):
    write_table(tmp_path / "t.csv", ["path", "note"], [["a", text] for text in texts])
    assert column(read_table(tmp_path / "t.csv", ["path"]), "note") == texts


@fuzz
@given(
    st.lists(st.text('a ,"\n', max_size=6).map(str.strip), min_size=1, max_size=5),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_a_tsv_that_csv_wrote_reads_back_the_same(load, texts, quoting):
    rows = [["path", "note", "n"], *(["a.wav", text, 1] for text in texts)]
    csv.writer(file := io.StringIO(), delimiter="\t", quoting=quoting).writerows(rows)
    assert column(load(file.getvalue()), "note") == texts


@fuzz
@given(st.lists(st.text('a ,"', max_size=5), min_size=1, max_size=6))
def test_no_row_of_a_tsv_is_swallowed(load, texts):
    rows = [f"{n}.wav\t{text}\n" for n, text in enumerate(texts)]
    found = column(load("".join(["path\tnote\n", *rows])), "path")
    assert found == [f"{n}.wav" for n in range(len(texts))]


@fuzz
@given(st.lists(st.floats(-1e50, 1e50), min_size=1, max_size=5), st.sampled_from([",.", ";,"]))
def test_numbers_read_back_with_either_decimal_mark(load, numbers, marks):
    delimiter, decimal = marks
    rows = [f"a{delimiter}{number!r}".replace(".", decimal) for number in numbers]
    table = load("\n".join([f"path{delimiter}power", *rows]))
    assert numbers_in(table) == numbers


def test_a_whole_number_is_one_class_and_one_group_with_or_without_decimals(load):
    table = load("path;n\na;1\nb;1.0\nc;1,00\nd;10\ne;1.1\nf;1.10\n")
    groups = [*map(read_group, column(table, "n"))]
    assert classes(table, "n") == groups == ["1", "1", "1", "10", "1.1", "1.10"]


def test_a_first_row_that_holds_the_word_path_is_no_header(load):
    assert list(load("path,title\na.wav,Path\n").rows()) == [(2, ["a.wav", "Path"])]
