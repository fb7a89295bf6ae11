import json
import stat
import tracemalloc
import zlib
from pathlib import Path

import numpy as np
import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from signals import music

from musum_stream import Summarizer
from musum_stream.errors import StateError, UsageError

VERSION_1 = Path(__file__).parent / "fixtures" / "version-1.musum"
HEADER_KEYS = list(json.loads(VERSION_1.read_bytes().split(b"\n")[1]))


def heard(y, **options):
    summarizer = Summarizer(22050, **options)
    summarizer.update(y)
    return summarizer


def forged(**changes):
    """The fixture with another header, and a checksum to match."""
    magic, header, body = VERSION_1.read_bytes()[:-4].split(b"\n", 2)
    data = b"\n".join([magic, json.dumps(json.loads(header) | changes).encode(), body])
    return data + zlib.crc32(data).to_bytes(4, "little")


def test_a_loaded_state_gives_the_same_summary_and_goes_on(folder):
    saved = heard(music(12))
    saved.save("a.musum")
    assert stat.S_IMODE(Path("a.musum").stat().st_mode) == 0o600
    loaded = Summarizer.load("a.musum")
    assert np.array_equal(loaded.summary(3, "gaussian").y, saved.summary(3, "gaussian").y)
    loaded.update(music(5, seed=1))
    assert loaded.heard == pytest.approx(17)
    assert loaded.summary(20, "random").times[-1] == pytest.approx(12 + 99 * 1102 / 22050)


def test_version_1_opens_whole():
    """The fixture heard, at 8 kHz: 0.5 s of silence, a gap of 2 s, and 1.5 s of its own audio."""
    summarizer = Summarizer.load(VERSION_1)
    summary = summarizer.summary(10, "random")
    assert (summarizer.sr, summary.sr, summary.heard, summary.silent) == (8000, 8000, 2.0, 0.5)
    np.testing.assert_allclose(summary.times, 2.5 + 0.05 * np.arange(30))
    features = oracle.log_mel(summary.y, 8000, 400)
    np.testing.assert_allclose(summarizer.model.mean, features.mean(axis=0), atol=1e-4)
    np.testing.assert_allclose(
        summarizer.model.covariance, np.cov(features.T, bias=True), atol=1e-4
    )
    assert summary.kl_raw < 1e-9


def test_a_merged_model_is_that_of_the_streams_joined():
    first, second = music(9)[: 170 * 1102], 0.3 * music(14, seed=1)
    merged, joined = heard(first).merge(heard(second)), heard(np.concatenate([first, second]))
    assert merged.heard == pytest.approx(joined.heard)
    np.testing.assert_allclose(merged.model.mean, joined.model.mean, atol=1e-5)
    np.testing.assert_allclose(merged.model.covariance, joined.model.covariance, atol=1e-5)
    np.testing.assert_allclose(merged.snapshot().frames.times, joined.snapshot().frames.times)


def test_a_merge_leaves_the_other_alone_and_refuses_other_settings():
    other = heard(music(3))
    heard(music(2)).merge(other)
    assert other.heard == 3
    with pytest.raises(StateError, match="settings differ"):
        heard(music(2), frame=0.1).merge(other)


def test_merging_a_small_reservoir_lowers_the_longest_summary():
    small = heard(np.resize(music(10), 450 * 22050))
    with pytest.raises(UsageError, match="max_duration of 102"):
        Summarizer(22050, max_duration=300).merge(small).summary(300)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not a musum state"),
        (VERSION_1.read_bytes()[:-100], "size"),
        (VERSION_1.read_bytes()[:-100] + bytes(100), "checksum"),
        (forged(version=3), "newer"),
        (forged(count=10**9, frames=48000), "size"),
        (forged(count=10**9, frames=10**10), "impossible sizes"),
        (forged(heard=float("nan")), "impossible sizes"),
        (forged(target_sr=10**9), "header"),
        (b"MUSUM\n" + b"[" * 4000, "header"),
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


@settings(max_examples=150)
@given(changes=st.dictionaries(st.sampled_from(HEADER_KEYS), JSON, min_size=1, max_size=2))
def test_any_header_is_refused_or_gives_a_sound_summary(tmp_path_factory, changes):
    path = tmp_path_factory.getbasetemp() / "header.musum"
    path.write_bytes(forged(**changes))
    try:
        summary = Summarizer.load(path).summary(method="gaussian")
    except StateError:
        return
    assert np.isfinite([summary.kl, summary.heard, *summary.times]).all()


@given(
    at=st.integers(0, VERSION_1.stat().st_size - 1) | st.integers(0, 400), bits=st.integers(1, 255)
)
def test_any_changed_byte_is_noticed(tmp_path_factory, at, bits):
    data = bytearray(VERSION_1.read_bytes())
    data[at] ^= bits
    path = tmp_path_factory.getbasetemp() / "byte.musum"
    path.write_bytes(data)
    with pytest.raises(StateError):
        Summarizer.load(path)
