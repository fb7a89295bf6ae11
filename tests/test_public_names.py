"""What programs rely on: the importable names, and the fields of each JSON event."""

import json
import re
from collections import Counter
from importlib import import_module

import pytest
from paths import ROOT
from signals import music

import musum_stream as ms
from musum_stream import run

NAMES = {
    "musum_stream": "Archive Embedder Gaussian Index MusumError Plan Run Settings Summarizer "
    "Summary Transform batch compare evaluate kl_divergence load open_source summarize",
    "musum_stream.errors": "GapWarning MusumError OutputError SilenceError SourceError StateError "
    "UsageError",
    "musum_stream.methods": "METHODS Method phrase_method",
    "musum_stream.run": "AlertEvent ErrorEvent Event GapEvent NoticeEvent Plan Run SilenceEvent "
    "StatusEvent SummaryEvent TitleEvent",
    "musum_stream.sources": "ArraySource Block FileSource Gap MicrophoneSource PipeSource "
    "RadioSource RawFormat Source open_source",
}


@pytest.mark.parametrize("module", NAMES)
def test_documented_names_can_be_imported(module):
    found = import_module(module)
    assert [name for name in NAMES[module].split() if not hasattr(found, name)] == []


def fields_of(event):
    line = json.loads(event.to_json("a source"))
    assert line.pop("source") == "a source"
    assert line.pop("time").endswith("Z")
    return line.pop("event"), set(line)


@pytest.mark.parametrize(
    ("event", "name", "fields"),
    [
        (run.AlertEvent("dead_air", 30, -90, 20), "alert", "kind at level seconds cause since"),
        (run.ErrorEvent("the disk is full."), "error", "message"),
        (run.GapEvent(2.0, "a bad packet"), "gap", "seconds reason kind"),
        (run.NoticeEvent("a file was skipped."), "notice", "message"),
        (run.SilenceEvent("a.wav", 10.0), "silence", "path heard"),
        (run.StatusEvent(1.0, 0.5, 0.1, -20, None), "status", "heard kl drift level trouble"),
        (run.TitleEvent("News"), "title", "title"),
    ],
)
def test_events_keep_their_json_fields(event, name, fields):
    found_name, found_fields = fields_of(event)
    assert found_name == name
    assert found_fields >= set(fields.split())


@pytest.mark.parametrize(("method", "more"), [("gaussian", ""), ("excerpts", "spans")])
def test_summary_events_keep_their_json_fields(method, more):
    summary = ms.summarize(music(12), 3, method, sr=22050)
    name, fields = fields_of(run.SummaryEvent(summary, "a.wav"))
    assert name == "summary"
    assert fields >= set(
        f"path method seed sr kl kl_random duration heard silent steady {more}".split()
    )


def test_no_class_name_is_defined_twice():
    sources = "".join(path.read_text("utf-8") for path in (ROOT / "musum_stream").rglob("*.py"))
    counts = Counter(re.findall(r"^class _?(\w+)", sources, re.MULTILINE))
    assert [name for name, count in counts.items() if count > 1] == []
