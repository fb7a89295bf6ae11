"""Raven's and Audacity's label files, and `musum info --labels`."""

import csv
import io
from datetime import UTC, datetime

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from signals import music

import musum_stream as ms
from musum_stream.cli.info import info
from musum_stream.formats.audio import ENCODINGS
from musum_stream.formats.labels import Label, audacity_labels, raven_table

pytestmark = pytest.mark.usefixtures("folder")

SR = 22050
REQUIRED = "Selection,View,Channel,Begin Time (s),End Time (s),Low Freq (Hz),High Freq (Hz)"


def labels(path, kind):
    return CliRunner().invoke(info, [str(path), "--labels", kind], catch_exceptions=False).stdout


def rows_of(table):
    return list(csv.DictReader(io.StringIO(table), delimiter="\t"))


def record(name, seed, hz):
    """Write 20 s of noise, with a tone from 7 to 7.5 s."""
    y = np.random.default_rng(seed).normal(0, 0.01, 20 * SR)
    y[7 * SR :][: SR // 2] += 0.2 * np.sin(2 * np.pi * hz * np.arange(SR // 2) / SR)
    soundfile.write(name, y, SR)
    return name


def test_a_raven_table_begins_with_the_required_columns_even_if_it_is_empty():
    assert raven_table([]) == "\t".join([*REQUIRED.split(","), "Annotation"]) + "\n"


def test_users_text_stays_text_in_its_own_cell():
    time = datetime(2027, 1, 2, tzinfo=UTC)
    label = Label(1, 2, 0, 100, "=1+1\n\\\tx", 9, '"a\tb\udcff.wav', 0.5, time)
    [row] = rows_of(raven_table([label]).encode().decode())
    assert (row["Begin Path"], row["Annotation"]) == ('./"a?b?.wav', "'=1+1?\\?x")
    assert (row["File Offset (s)"], row["Time"]) == ("0.500000", "2027-01-02T00:00:00.000+00:00")
    assert [line.count("\t") for line in audacity_labels([label]).splitlines()] == [2, 2]


def test_a_highlight_has_its_frequencies_in_both_formats():
    summary = ms.summarize(record("a.wav", 0, 3000), 4, "highlights").write("s.wav")
    [highlight] = summary.highlights
    times = np.loadtxt(
        io.StringIO(labels("s.wav", "raven")), delimiter="\t", skiprows=1, usecols=range(3, 7)
    )
    assert times[:, :2] == pytest.approx(np.array(summary.spans), abs=1e-5)
    assert times[highlight.piece, 2] < 3000 < times[highlight.piece, 3] < 5000
    assert times[1 - highlight.piece, 2:].tolist() == [0, SR / 2]
    lines = [line.split("\t") for line in labels("s.wav", "audacity").splitlines()]
    (start, end, text), (mark, low, high) = lines[highlight.piece :][:2]
    assert float(start) < 7 < 7.5 < float(end)
    assert (text, mark) == (f"highlight {highlight.piece + 1}", "\\")
    assert (float(low), float(high), len(lines)) == (highlight.low_hz, highlight.high_hz, 3)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_one_of_hundreds_of_pieces_has_a_label(encoding):
    summary = ms.summarize(music(60), 15, "random", sr=SR).write("s", encoding)
    starts = [float(row["Begin Time (s)"]) for row in rows_of(labels("s", "raven"))]
    assert len(starts) > 200
    assert starts == pytest.approx(sorted(start for start, _ in summary.spans), abs=1e-5)


@pytest.mark.parametrize("archive", [None, "archive"])
def test_pieces_from_several_files_name_their_file_and_offset(archive, tmp_path):
    files = [record("20260501_100000.wav", 0, 600), record("20260501_101500.wav", 1, 4000)]
    dated = {"time_from_name": "%Y%m%d_%H%M%S", "archive": archive} if archive else {"out": "s.wav"}
    run = ms.Run(files, ms.Plan(method="highlights", duration=6, **dated))
    [path] = [event.path for event in run if event.event == "summary"]
    rows = [row for row in rows_of(labels(path, "raven")) if row["Score"]]
    assert [row["Begin Path"][-19:] for row in rows] == files
    assert [float(row["File Offset (s)"]) for row in rows] == pytest.approx([6.75] * 2, abs=0.1)
    assert ("Time" in rows[0]) == bool(archive)
    assert str(tmp_path).encode() not in tmp_path.joinpath(path).read_bytes()
