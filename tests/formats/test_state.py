import json
import stat
import tracemalloc
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paths import FIXTURES
from programs import WINDOWS
from signals import music

from musum_stream import Summarizer
from musum_stream.core.intervals import Interval, IntervalSet
from musum_stream.errors import SilenceError, StateError, UsageError
from musum_stream.formats import state

VERSION_1, VERSION_2 = FIXTURES / "version-1.musum", FIXTURES / "version-2.musum"
HEADER_KEYS = list(json.loads(VERSION_2.read_bytes().split(b"\n")[1]))


def summarizer_of(y, **options):
    summarizer = Summarizer(22050, **options)
    summarizer.update(y)
    return summarizer


def forged(fixture=VERSION_1, record=None, patch=(0, b""), **changes):
    """A fixture with another header, record or some other bytes, and checksums to match."""
    magic, line, body = fixture.read_bytes()[:-4].split(b"\n", 2)
    header, parts = json.loads(line), [b""]
    if header["version"] == 2:
        record = body[: header["record"]] if record is None else json.dumps(record).encode()
        body, header["record"], parts = body[header["record"] + 4 :], len(record), [record, b""]
    parts[0] = b"\n".join([magic, json.dumps(header | changes).encode(), parts[0]])
    at, new = patch
    parts[-1] += body[:at] + new + body[at + len(new) :]
    data, checksum = b"", 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
        data += part + checksum.to_bytes(4, "little")
    return data


def with_tail(samples):
    return forged(VERSION_2, record={"note": {}, "contents": [], "tail": samples})


def ranked(**changes):
    ranking = {"ranks": [0.5], "seed": 0, "drawn": 1} | changes
    return forged(VERSION_2, record={"note": {}, "contents": [], "ranking": ranking})


@pytest.mark.parametrize("method", ["gaussian", "excerpts"])
def test_a_loaded_state_gives_the_same_summary_and_goes_on(folder, method):
    saved = summarizer_of(music(12), method=method)
    saved.save("a.musum")
    if not WINDOWS:  # there a file takes its folder's permissions
        assert stat.S_IMODE(Path("a.musum").stat().st_mode) == 0o600
    loaded = Summarizer.load("a.musum")
    assert loaded.method == ("excerpts" if method == "excerpts" else "refined")
    assert np.array_equal(loaded.summary(3, method).y, saved.summary(3).y)
    loaded.update(music(5, seed=1))
    assert loaded.heard == pytest.approx(17)
    assert loaded.summary(20, "random").times[-1] == pytest.approx(12 + 99 * 1102 / 22050)


def test_version_1_opens_with_nothing_lost():
    """The fixture holds, at 8 kHz: 0.5 s of silence, a gap of 2 s, and 1.5 s of its own audio."""
    summarizer = Summarizer.load(VERSION_1)
    summary = summarizer.summary(10, "random")
    assert (summarizer.sr, summary.sr, summary.heard, summary.silent) == (8000, 8000, 2.0, 0.5)
    np.testing.assert_allclose(summary.times, 2.5 + 0.05 * np.arange(30))
    # Its lowest band was measured with each frame's mean left in.
    features = oracle.log_mel(summary.y, 8000, 400)[:, 1:]
    np.testing.assert_allclose(summarizer.model.mean[1:], features.mean(axis=0), atol=1e-4)
    np.testing.assert_allclose(
        summarizer.model.covariance[1:, 1:], np.cov(features.T, bias=True), atol=1e-4
    )
    assert summary.kl_raw < 1e-9


def test_version_2_opens_with_nothing_lost():
    """The fixture holds, at 2 kHz: 1 s of noise, 0.5 s of silence, 1 s, a gap of 2 s, and 1.5 s."""
    y = np.random.default_rng(0).uniform(-1, 1, 8000).astype(np.float32)
    y[2000:3000] = 0
    saved = state.read(VERSION_2)
    takes = [(take.start, take.audio().tobytes()) for take in saved.snapshot.takes()]
    assert takes == [(0, y[:5000].tobytes()), (4.5, y[5000:].tobytes())]
    assert (saved.snapshot.heard, saved.snapshot.silent, saved.snapshot.sound) == (4, 0.5, 3.5)
    assert (list(saved.contents), saved.note) == ([("a" * 32, 1, np.inf)], {"start": 12.5})


@pytest.mark.parametrize("method", ["random", "crops"])
def test_a_full_state_without_a_ranking_goes_on_in_proportion(folder, method):
    y = np.random.default_rng(0).normal(size=1000 * 2000)
    old = Summarizer(2000, target_sr=2000, method=method)
    old.update(y)
    state.write("a.musum", replace(old.freeze(), snapshot=replace(old.snapshot(), ranking=None)))
    resumed = Summarizer.load("a.musum")
    for _ in range(3):
        resumed.update(y)
    times = resumed.snapshot().frames.times
    np.testing.assert_allclose(np.histogram(times, 4, (0, 4000))[0] / len(times), 0.25, atol=0.03)


def test_a_state_larger_than_todays_reservoirs_opens_with_nothing_lost(folder):
    large = Summarizer(2000, target_sr=2000, max_duration=300)
    large.update(np.random.default_rng(0).normal(size=500 * 2000))
    state.write("a.musum", replace(large.freeze(), max_duration=100))
    assert len(Summarizer.load("a.musum").snapshot().frames) == 10_000


def test_a_copy_of_version_1_is_known_and_another_is_not(folder):
    Path("copy").write_bytes(VERSION_1.read_bytes())
    Path("other").write_bytes(forged(heard=2.01))
    contents = Summarizer.load(VERSION_1).contents
    assert contents.holds(state.read_header("copy").contents)
    assert not contents.overlaps(state.read_header("other").contents)


def test_a_summarizer_knows_what_it_holds(folder):
    first, other = summarizer_of(music(2)), summarizer_of(music(2))
    first.save("early.musum")
    first.update(music(1))
    early = state.read_header("early.musum").contents
    assert [(start, end) for _, start, end in first.contents] == [(0, 3)]
    assert first.contents.holds(early)
    assert not early.holds(first.contents)
    assert not other.contents.overlaps(first.contents)
    assert Summarizer.load("early.musum").contents == early
    assert other.merge(first).merge(first).heard == 8  # it counts twice if asked to
    assert sorted(end for _, _, end in other.contents) == [2, 3]


@pytest.mark.slow
def test_the_record_of_many_stretches_is_read_without_the_audio(folder):
    contents = IntervalSet.of(
        Interval(f"{n:032x}", n, np.inf if n % 2 else n + 1) for n in range(30000)
    )
    frozen = replace(summarizer_of(music(1)).freeze(), contents=contents, note={"é": [1, None]})
    state.write("a.musum", frozen)
    Path("a.musum").write_bytes(Path("a.musum").read_bytes()[:-100] + bytes(100))
    header = state.read_header("a.musum")
    assert (header.contents, header.note, header.heard) == (contents, {"é": [1, None]}, 1)


@pytest.mark.parametrize("method", ["random", "excerpts"])
@pytest.mark.parametrize("gap", [0, 5e-324, 9e9, 2**55 / 44100, 1.7e308])
def test_no_gap_makes_a_state_unreadable(folder, method, gap):
    summarizer = Summarizer(22050, method=method)
    for _ in range(3):
        summarizer.skip(gap)
        summarizer.update(music(0.5))
    summarizer.save("a.musum")
    times = Summarizer.load("a.musum").summary(1).times
    assert (np.diff(np.sort(times)) > 0.04).all()
    assert times[-1] < 1e10


@pytest.mark.parametrize("method", ["refined", "excerpts"])
@pytest.mark.parametrize("y", [np.zeros(0), np.zeros(9000), np.resize([9e11, -9e11, -9e11], 9000)])
def test_nothing_silence_and_the_loudest_sound_are_saved_and_read(folder, method, y):
    summarizer = Summarizer(8000, method=method)
    summarizer.update(y)
    summarizer.save("a.musum")
    assert Summarizer.load("a.musum").model.count == summarizer.model.count


def test_merging_without_end_is_refused_while_the_state_is_still_readable(folder):
    summarizer = Summarizer.load(VERSION_2)
    with pytest.raises(StateError, match="millions of years"):
        [summarizer.merge(summarizer) for _ in range(64)]
    summarizer.save("a.musum")
    assert Summarizer.load("a.musum").heard == summarizer.heard > 1e13


def test_what_could_not_be_read_is_not_written(folder):
    with pytest.raises(StateError, match="cannot write"):
        state.write("a.musum", replace(summarizer_of(music(1)).freeze(), note={"level": np.nan}))
    assert not list(folder.iterdir())


def test_a_merged_model_is_that_of_the_streams_joined():
    first, second = music(9)[: 170 * 1102], 0.3 * music(14, seed=1)
    merged, joined = (
        summarizer_of(first).merge(summarizer_of(second)),
        summarizer_of(np.concatenate([first, second])),
    )
    assert merged.heard == pytest.approx(joined.heard)
    np.testing.assert_allclose(merged.model.mean, joined.model.mean, atol=1e-5)
    np.testing.assert_allclose(merged.model.covariance, joined.model.covariance, atol=1e-5)
    np.testing.assert_allclose(merged.snapshot().frames.times, joined.snapshot().frames.times)


def test_a_merge_leaves_the_other_alone_and_refuses_other_settings():
    other = summarizer_of(music(3))
    summarizer_of(music(2)).merge(other)
    assert other.heard == 3
    with pytest.raises(StateError, match="settings differ"):
        summarizer_of(music(2), frame=0.1).merge(other)


def test_merging_a_small_reservoir_lowers_the_longest_summary():
    small = summarizer_of(np.resize(music(10), 450 * 22050))
    with pytest.raises(UsageError, match="max_duration of 102"):
        Summarizer(22050, max_duration=300).merge(small).summary(300)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not a musum state"),
        (VERSION_1.read_bytes()[:-100], "size"),
        (VERSION_1.read_bytes()[:-100] + bytes(100), "checksum"),
        (forged(version=4), "newer"),
        (forged(count=10**9, frames=48000), "size"),
        (forged(count=10**9, frames=10**10), "impossible sizes"),
        (forged(heard=float("nan")), "impossible sizes"),
        (forged(target_sr=10**9), "header"),
        (b"MUSUM\n" + b"[" * 4000, "header"),
        (forged(VERSION_2, pauses=10**9), "size"),
        (forged(VERSION_2, passages=0), "impossible sizes"),
        (forged(VERSION_2, record={"note": [], "contents": []}), "list of contents"),
        (forged(VERSION_2, record={"note": {}, "contents": [["a", 2, 1]]}), "list of contents"),
        (ranked(ranks=[-1]), "ranking"),
        (ranked(seed=0.5), "ranking"),
        (ranked(ranks=[0.5] * 9), "ranking"),
        (with_tail([1e30]), "tail"),
        (with_tail([[0.1]]), "tail"),
        (with_tail([0.1] * 5000), "tail"),
        (forged(VERSION_2, patch=(8 * (704 + 80), bytes(4))), "passages"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_state_is_refused_before_its_size_is_allocated(tmp_path, data, cause):
    (tmp_path / "bad").write_bytes(data)
    tracemalloc.start()
    with pytest.raises(StateError, match=cause):
        Summarizer.load(tmp_path / "bad")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5_000_000


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3), st.lists
)


@pytest.mark.slow
@settings(max_examples=100)
@given(
    fixture=st.sampled_from([VERSION_1, VERSION_2]),
    changes=st.dictionaries(st.sampled_from(HEADER_KEYS), JSON, max_size=2),
    patch=st.tuples(st.integers(0, 7000), st.binary(max_size=8)),
)
def test_any_forgery_is_refused_or_gives_a_sound_summary(tmp_path_factory, fixture, changes, patch):
    path = tmp_path_factory.getbasetemp() / "forged.musum"
    path.write_bytes(forged(fixture, patch=patch, **changes))
    try:
        summary = Summarizer.load(path).summary(method="gaussian")
    except (StateError, SilenceError):
        return
    assert np.isfinite([summary.kl, summary.heard, *summary.times]).all()


@given(
    fixture=st.sampled_from([VERSION_1, VERSION_2]),
    at=st.integers(-40_000, 400) | st.integers(0, 400),
    bits=st.integers(1, 255),
)
def test_any_changed_byte_is_noticed(tmp_path_factory, fixture, at, bits):
    data = bytearray(fixture.read_bytes())
    data[at] ^= bits
    path = tmp_path_factory.getbasetemp() / "byte.musum"
    path.write_bytes(data)
    with pytest.raises(StateError):
        Summarizer.load(path)
