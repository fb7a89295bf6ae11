import io
import itertools
import os
import subprocess
import sys
import threading

import numpy as np
import pytest
import soundfile
from decoded import Decoded
from programs import ffmpeg, mkfifo

from musum_stream.sources import Block, FileSource, RawFormat
from musum_stream.sources.decoding.bytestream import ByteStream
from musum_stream.sources.decoding.decode import decode
from musum_stream.sources.decoding.raw import SAMPLE_BYTES


class Pipe(io.RawIOBase):
    """Gives its pieces one read at a time, and cannot seek."""

    def __init__(self, pieces):
        self._pieces = iter(pieces)

    def read(self, size):
        return next(self._pieces, b"")


def trickle(data, size=1001):
    return Pipe(data[start : start + size] for start in range(0, len(data), size))


def mono(source):
    return np.concatenate([block.samples for block in source.mono_blocks()])


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLE_BYTES)
def test_every_raw_format_survives_reads_that_end_in_mid_sample(song, name):
    data = ffmpeg("-i", song, "-t", 1, "-f", name, "-")
    expected = soundfile.read(song, 44100)[0].mean(axis=1)
    result = mono(FileSource(trickle(data), RawFormat(44100, 2, name)))
    np.testing.assert_allclose(result, expected, atol=0.02 if SAMPLE_BYTES[name] == 1 else 1e-7)


@pytest.mark.parametrize(
    "muxer",
    ["wav", "flac", "ogg", "au", "wv", "matroska", "adts", "mpegts", "mp3 -id3v2_version 0"],
)
@pytest.mark.parametrize("raw", [None, RawFormat(8000, 1)], ids=["alone", "described wrongly"])
def test_a_header_is_found_and_wins(song, muxer, raw):
    items = list(FileSource(trickle(ffmpeg("-i", song, "-t", 5, "-f", *muxer.split(), "-")), raw))
    assert all(isinstance(item, Block) and item.sr == 44100 for item in items)
    assert sum(item.seconds for item in items) == pytest.approx(5, abs=0.1)


def test_pcm_that_begins_like_an_mp3_frame_is_still_pcm(song):
    data = b"\xff\xfb\x90\x00" + ffmpeg("-i", song, "-t", 1, "-f", "s16le", "-")
    assert len(mono(FileSource(trickle(data), RawFormat(44100, 2)))) == 44101


@pytest.mark.parametrize("stated", [0x7FFFF000, 0xFFFFFFFF])
def test_a_piped_wav_is_read_past_4_gib(song, stated):
    header = song.read_bytes()[:40] + stated.to_bytes(4, "little")
    pipe = Pipe(itertools.chain([header], itertools.repeat(b"\1\2\3\4" * 2**16, 17000)))
    assert sum(len(block.samples) for block in FileSource(pipe)) == 17000 * 2**16


@pytest.mark.parametrize(("muxer", "held"), [("wav", 0), ("mp3", 0.1)])
def test_what_has_arrived_is_yielded_before_the_next_read(song, muxer, held):
    data = ffmpeg("-i", song, "-t", 2, "-f", muxer, "-")
    blocks, seconds_when_idle = [], []

    def then_idle():
        yield data
        seconds_when_idle.append(sum(block.seconds for block in blocks))

    for block in FileSource(Pipe(then_idle())):
        blocks.append(block)
    assert seconds_when_idle[0] >= 2 - held


def test_a_start_on_a_pipe_is_read_past(song):
    data = ffmpeg("-i", song, "-t", 8, "-f", "mp3", "-")
    assert np.array_equal(Decoded(trickle(data), start=6).y, Decoded(trickle(data)).y[6 * 44100 :])


def test_a_stream_may_let_the_decoder_gather_its_audio(song):
    data = ffmpeg("-i", song, "-t", 5, "-f", "mp3", "-")
    stream = ByteStream(trickle(data).read)
    stream.hold = 1.0
    assert [round(block.seconds) for block in decode(stream)] == [1] * 5


def test_a_pipe_that_claims_to_seek_is_not_asked_to(song):
    class Windows(io.BufferedReader):
        def seekable(self):
            return True

    reader, writer = os.pipe()
    os.write(writer, song.read_bytes()[: 44 + 4 * 882])  # Windows' pipes hold 4,096 bytes
    os.close(writer)
    with Windows(io.FileIO(reader)) as pipe:
        assert Decoded(pipe).seconds == 0.02


def test_a_named_pipe_ends_with_its_writer_and_is_no_part(song, folder):
    mkfifo("fifo")
    threading.Thread(target=(folder / "fifo").write_bytes, args=[song.read_bytes()]).start()
    result = Decoded("fifo")
    assert (result.seconds, result.source.live, result.source.parts) == (
        pytest.approx(20),
        True,
        (),
    )


def test_closing_ends_a_pipe_whose_writer_is_always_ahead():
    endless = [sys.executable, "-c", "import os\nwhile True: os.write(1, b'y' * 2**20)"]
    with subprocess.Popen(
        endless, stderr=subprocess.DEVNULL, stdout=subprocess.PIPE, bufsize=0
    ) as writer:
        source = FileSource(writer.stdout, RawFormat(8000, 1))
        blocks = iter(source)
        next(blocks)
        source.close()
        assert len(list(itertools.islice(blocks, 10))) < 10
