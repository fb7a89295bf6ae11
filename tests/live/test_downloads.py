"""Finite URLs, which end like files."""

import numpy as np
import pytest
from listening import Heard
from programs import musum
from servers import not_found

from musum_stream.errors import SourceError
from musum_stream.sources.radio import download


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(download, "RETRY_PAUSES", (0, 0, 0))


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("suffix", ["mp3", "m4a", "ogg", "flac", "wav"])
def test_a_download_that_keeps_breaking_gives_the_files_samples(web, encoded, suffix, ranges):
    path = encoded(suffix)
    data = path.read_bytes()
    assert suffix != "m4a" or data.index(b"moov") > data.index(b"mdat")

    def breaking(cut):
        return lambda request: request.send_file(data, ranges, cut)

    heard = Heard(web.serve("/show", breaking(50_000), breaking(70_001), breaking(None)))
    assert not heard.source.live
    assert heard.source.progress > 0.9
    assert not heard.gaps
    expected = Heard(path).samples
    assert 0 <= len(heard.samples) - len(expected) < 1152
    np.testing.assert_array_equal(heard.samples[: len(expected)], expected)


def test_an_index_far_from_the_start_is_fetched_by_range(web, encoded):
    path = encoded("m4a", "-c:a", "alac", "-ar", 96000)
    assert path.stat().st_size > 2**21
    heard = Heard(web.serve("/show.m4a", path.read_bytes()))
    np.testing.assert_array_equal(heard.samples, Heard(path).samples)
    assert any("Range" in request.headers for request in web.requests)


def test_a_download_that_cannot_be_resumed_ends_in_a_gap(web, mp3):
    url = web.serve("/show", lambda request: request.send_file(mp3, cut_after=80_000), not_found)
    heard = Heard(url)
    assert heard.seconds == pytest.approx(5, abs=0.1)
    assert "HTTP 404" in heard.gaps[-1].reason


def test_a_file_that_has_changed_is_not_spliced_on(web, mp3):
    url = web.serve(
        "/show",
        lambda request: request.send_file(mp3, cut_after=80_000, ETag="1"),
        lambda request: request.send_file(mp3, ETag="2"),
    )
    heard = Heard(url)
    assert heard.seconds == pytest.approx(5, abs=0.1)
    assert "changed" in heard.gaps[-1].reason


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "it is empty"),
        (b"<!DOCTYPE html><html>Listen now</html>", "a web page"),
        (bytes(range(200)) * 50, "not audio"),
    ],
    ids=["empty", "page", "junk"],
)
def test_what_is_not_audio_is_refused_by_name(web, body, cause):
    with pytest.raises(SourceError, match=cause):
        Heard(web.serve("/show.mp3", body))


def test_a_podcast_is_summarized_as_its_file_is(web, encoded, folder):
    path = encoded("m4a")
    url = web.serve("/Episode%2012.m4a", path.read_bytes())
    remote = musum("summarize", url.replace("%20", " "), "-d", 2, "--json").summary
    local = musum("summarize", path, "-d", 2, "--json").summary
    assert (remote["heard"], remote["kl"]) == (local["heard"], local["kl"])
    assert (folder / "Episode 12.summary.wav").exists()
