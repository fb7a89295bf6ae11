"""A skim decodes stretches that are exactly those of a full pass, or else it says why not."""

import io
from pathlib import Path

import numpy as np
import pytest
from scipy.signal import correlate

from musum_stream.sources import Block, FileSource, Notice, RawFormat
from musum_stream.sources.decoding.stretches import Skim, SkimError

SKIM = Skim(count=6, length=0.5, seed=0)


def skimmed(data, skim=SKIM, **options):
    """Return each block with its time in the file, and the source."""
    source = FileSource(io.BytesIO(data), **options)
    source.skim(skim)
    blocks, time = [], options.get("start", 0)
    for item in source.mono_blocks():
        if isinstance(item, Block):
            blocks.append((time, item))
        else:
            assert item.kind == "skipped"
        time += item.seconds
    return blocks, source


def whole(data, **options):
    items = FileSource(io.BytesIO(data), **options).mono_blocks()
    return np.concatenate([item.samples for item in items if isinstance(item, Block)])


def worst_error(blocks, y, slack=1):
    """The largest relative difference from the full pass, within `slack` samples of each time."""

    def error(time, block):
        piece, at = block.samples.astype(float), round(time * block.sr)
        near = y[at - slack : at + slack + len(piece)].astype(float)
        energy = correlate(near**2, np.ones(len(piece)), "valid")
        shift = np.argmin(energy - 2 * correlate(near, piece, "valid"))
        return np.std(near[shift : shift + len(piece)] - piece) / np.std(piece)

    return max(error(*each) for each in blocks)


# AAC generates some noise afresh, and Opus converges slowly. After a seek, the time is known to two
# frames in a constant-rate MP3, to one in Vorbis, and to 1 ms in Matroska.
@pytest.mark.parametrize(
    ("recipe", "error", "slack"),
    [
        ("a.wav", 0, 1),
        ("a.flac", 0, 1),
        ("long-packets.wv -ar 16000", 0, 1),
        ("a.mp3", 1e-4, 2400),
        ("variable.mp3 -q:a 4", 1e-4, 1),
        ("untagged.mp3 -b:a 32k -write_xing 0", 1e-4, 2400),
        ("a.m4a", 0.1, 1),
        ("a.ogg", 1e-4, 1024),
        ("a.opus", 0.1, 1),
        ("a.mka -c:a flac", 0, 90),
    ],
)
def test_stretches_are_those_of_a_full_pass(encode, recipe, error, slack):
    data = encode(*recipe.split())
    blocks, source = skimmed(data)
    assert worst_error(blocks, whole(data), slack) <= error
    assert sum(block.seconds for _, block in blocks) == pytest.approx(3, abs=1e-4)
    assert {int((time - 1) / (17 / 6)) for time, _ in blocks} == set(range(6))
    assert source.skimmed_length == pytest.approx(20, abs=0.1)


def test_raw_pcm_is_skimmed(encode):
    data, raw = encode("a.pcm", "-f", "s16le"), RawFormat(44100, 2)
    blocks, _ = skimmed(data, raw=raw)
    assert worst_error(blocks, whole(data, raw=raw)) == 0


@pytest.mark.parametrize("name", ["a.wav", "a.flac"])
def test_a_skim_keeps_between_the_start_and_the_stop(encode, name):
    data = encode(name)
    blocks, _ = skimmed(data, Skim(3, 0.5, 0, stop_after=9), start=7)
    assert 7 < blocks[0][0] < blocks[-1][0] < 16 - 0.5
    assert worst_error(blocks, whole(data)) == 0


def test_a_file_that_is_too_short_to_gain_is_read_whole(encode):
    blocks, source = skimmed(encode("a.flac"), Skim(12, 0.5, 0))
    assert sum(block.seconds for _, block in blocks) == pytest.approx(20)
    assert source.skimmed_length is None


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3", "a.mka"])
def test_a_file_that_is_cut_off_is_not_skimmed(encode, name):
    data = encode(name)
    with pytest.raises(SkimError):
        skimmed(data[: len(data) * 9 // 10])


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ogg", "a.opus", "a.m4a", "a.ts"])
def test_joined_files_are_not_skimmed(encode, name):
    with pytest.raises(SkimError):
        skimmed(encode(name) + encode(f"b{Path(name).suffix}", "-af", "volume=0.5"))


def test_a_compressed_wav_is_not_skimmed(encode):
    with pytest.raises(SkimError, match="its format cannot seek"):
        skimmed(encode("a.wav", "-c:a", "adpcm_ms"))


def test_a_wav_whose_header_states_too_little_is_not_skimmed(encode):
    data = bytearray(encode("a.wav"))
    size = data.index(b"data") + 4
    data[size : size + 4] = (18 * 44100 * 4).to_bytes(4, "little")
    with pytest.raises(SkimError, match="longer than its stated 18"):
        skimmed(bytes(data))


def test_a_file_that_only_seems_too_short_to_skim_gets_a_notice(encode):
    bare = "-write_xing", 0, "-id3v2_version", 0
    data = encode("a.mp3", "-t", 3, "-b:a", "320k", *bare) + encode("b.mp3", "-b:a", "32k", *bare)
    (source := FileSource(io.BytesIO(data))).skim(SKIM)
    [notice] = [item for item in source.mono_blocks() if isinstance(item, Notice)]
    assert "could not be skimmed: it is longer than its stated" in notice.message
