"""Decoding in a child process changes nothing but the time that it takes."""

import multiprocessing
import os
import sys
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest
from hearing import Heard

from musum_stream.errors import SourceError
from musum_stream.sources import FileSource, child, file


@pytest.fixture
def in_child(monkeypatch):
    """Calling it makes every file count as long. It returns the names that children were given."""
    names = []

    def read(opener, stdin, name, read=child.read):
        names.append(name)
        return read(opener, stdin, name)

    def switch():
        monkeypatch.setattr(file, "LONG_BYTES", 1)
        monkeypatch.setattr(child, "read", read)
        return names

    return switch


def test_a_child_hears_what_this_process_does(encode, in_child):
    Path("cut.mp3").write_bytes(encode("a.mp3")[:200_000])
    Path("junk.mp3").write_bytes(b"not audio" * 1000)
    here = Heard("cut.mp3", start=3)
    names = in_child()
    there = Heard("cut.mp3", start=3)
    assert np.array_equal(there.y, here.y)
    assert there.gaps == here.gaps != []
    with pytest.raises(SourceError, match=r"junk\.mp3 is not audio"):
        Heard("junk.mp3")
    assert names == ["cut.mp3", "junk.mp3"]


def test_one_child_hears_a_whole_folder(encode, in_child):
    encode("1.mp3"), encode("3.flac"), Path("2.mp3").write_bytes(b"broken")
    here = Heard(".")
    names = in_child()
    there = Heard(".")
    assert np.array_equal(there.y, here.y)
    assert (there.gaps, there.parts, there.source.progress) == (here.gaps, here.parts, 1)
    assert names == ["."]


def test_a_child_that_dies_is_an_error_and_one_that_is_left_is_ended(encode, in_child):
    encode("a.mp3")
    in_child()
    others = set(psutil.Process().children())
    killed, left = iter(FileSource("a.mp3")), iter(FileSource("a.mp3"))
    next(killed)
    [decoder] = set(psutil.Process().children()) - others
    decoder.kill()
    with pytest.raises(SourceError, match="decoder died"):
        list(killed)
    next(left)
    left.close()
    assert set(psutil.Process().children()) <= others


@pytest.mark.skipif(sys.platform != "linux", reason="only its pipes can hold the song")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_racing_pipe_gives_up_all_when_closed_though_a_fork_lives_on(encode, in_child):
    data, names = encode("a.mp3"), in_child()
    reader, writer = os.pipe()
    with open(reader, "rb", buffering=0) as pipe, open(writer, "wb") as stalled:
        source = FileSource(pipe, name="pipe")
        stalled.write(data)
        stalled.flush()
        blocks = iter(source)
        seconds = next(blocks).seconds
        worker = multiprocessing.get_context("fork").Process(target=threading.Event().wait)
        worker.start()
        try:
            source.close()
            seconds += sum(block.seconds for block in blocks)
        finally:
            worker.kill()
    assert (seconds, names) == (pytest.approx(20, abs=0.1), ["pipe"])
