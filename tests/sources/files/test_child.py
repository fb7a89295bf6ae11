"""Decoding in a child process changes nothing but the time that it takes."""

import io
import multiprocessing
import os
import random
import sys
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest
from decoded import Decoded

from musum_stream.errors import SourceError
from musum_stream.sources import Block, FileSource, Gap
from musum_stream.sources.decoding import shards
from musum_stream.sources.decoding.shards import Shard
from musum_stream.sources.files import child
from musum_stream.sources.files.child import Handover


@pytest.fixture
def in_children(monkeypatch):
    """Calling it makes every file long. It returns how many children each reading then gets."""
    counts = []

    def read(opener, stdins, *others, read=child.read):
        counts.append(len(stdins))
        return read(opener, stdins, *others)

    def switch(has_spare_cores):
        monkeypatch.setattr(child, "LONG_BYTES", 1)
        monkeypatch.setattr(child, "has_spare_cores", lambda count: has_spare_cores)
        monkeypatch.setattr(child, "read", read)
        return counts

    return switch


def in_turns(data, **options):
    """Return the items of two decoders that alternate, as the parent of two children would."""

    def messages(goes_first):
        sent = []
        shard = Shard(goes_first, lambda position: sent.append(Handover(position)))
        for item in FileSource(io.BytesIO(data), **options).read_here(shard):
            if shard.is_active:
                sent.append(item)
        return iter(sent)

    sides = [messages(True), messages(False)]
    items, handovers = [], 0
    while item := next(sides[0], None):
        if isinstance(item, Handover):
            sides.reverse()
            assert next(sides[0]) == item
            handovers += 1
        else:
            items.append(item)
    assert handovers > 2
    return items


def account(items):
    """All the samples, and each gap's length with the number of samples before it."""
    ends = np.cumsum([len(it.samples) if isinstance(it, Block) else 0 for it in items])
    gaps = [
        (end, round(it.seconds or 0, 6))
        for end, it in zip(ends, items, strict=True)
        if isinstance(it, Gap)
    ]
    return b"".join(it.samples.tobytes() for it in items if isinstance(it, Block)), gaps


@pytest.mark.parametrize("recipe", ["a.mp3", "a.mp3 -b:a 16k -ar 16000", "a.flac"])
def test_decoders_that_alternate_give_the_samples_of_one_pass(encode, monkeypatch, recipe):
    monkeypatch.setattr(shards, "CHUNK_SAMPLES", 2**14)
    whole = encode(*recipe.split())
    rng, damaged = random.Random(0), bytearray(whole)
    for size in 10, 300, 3000, len(whole) // 10:
        start = rng.randrange(5000, len(whole) - size)
        damaged[start : start + size] = rng.randbytes(size)
    for data, start in (whole, 3.3), (damaged, 0), (whole[:-9999], 0), (whole * 2, 0):
        expected = account(list(FileSource(io.BytesIO(data), start=start)))
        assert account(in_turns(data, start=start)) == expected


def test_a_child_decodes_what_this_process_does(encode, in_children):
    Path("cut.mp3").write_bytes(encode("a.mp3")[:200_000])
    Path("junk.mp3").write_bytes(b"not audio" * 1000)
    here = Decoded("cut.mp3", start=3)
    counts = in_children(False)
    there = Decoded("cut.mp3", start=3)
    assert np.array_equal(there.y, here.y)
    assert there.gaps == here.gaps != []
    with pytest.raises(SourceError, match=r"junk\.mp3 is not audio"):
        Decoded("junk.mp3")
    assert counts == [1, 1]


def test_two_children_decode_a_whole_folder(encode, in_children):
    encode("1.mp3"), encode("3.flac"), Path("2.mp3").write_bytes(b"broken")
    here = Decoded(".")
    counts = in_children(True)
    there = Decoded(".")
    assert np.array_equal(there.y, here.y)
    assert (there.gaps, there.parts, there.source.progress) == (here.gaps, here.parts, 1)
    assert counts == [2]


def test_a_child_that_dies_is_an_error_and_one_that_is_left_is_ended(encode, in_children):
    encode("a.mp3")
    in_children(False)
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
def test_a_racing_pipe_gives_up_all_when_closed_though_a_fork_lives_on(encode, in_children):
    data, counts = encode("a.mp3"), in_children(True)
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
    assert (seconds, counts) == (pytest.approx(20, abs=0.1), [2])
