"""Files as people have them, made by real encoders."""

import io
import random
import socket
import subprocess
from pathlib import Path

import numpy as np
import psutil
import pytest
import soundfile
from programs import ffmpeg, need

from musum_stream.core.pcm import to_mono
from musum_stream.errors import SourceError
from musum_stream.sources import Block, FileSource, Gap, file

pytestmark = pytest.mark.usefixtures("folder")

PICTURE = ["-f", "lavfi", "-i", "color=s=32x32:r=2:d=30"]


class Heard:
    def __init__(self, source):
        items = list(FileSource(io.BytesIO(source) if isinstance(source, bytes) else source))
        self.blocks = [item for item in items if isinstance(item, Block)]
        self.gaps = [item for item in items if isinstance(item, Gap)]
        self.seconds = sum(block.seconds for block in self.blocks)
        self.missed = sum(gap.seconds or 0 for gap in self.gaps)
        self.y = np.concatenate([to_mono(block.samples) for block in self.blocks])


@pytest.fixture
def encode(song):
    def encoded(name, *options):
        ffmpeg("-i", song, *options, f"file:{name}")
        return Path(name).read_bytes()

    return encoded


@pytest.fixture
def clean(song):
    return soundfile.read(song, dtype="float32")[0].mean(axis=1)


@pytest.mark.parametrize(
    "recipe",
    [
        "a.aac", "a.ac3", "a.mp2", "a.mp3", "a.m4a", "a.ogg", "a.opus", "a.ts", "a.webm", "a.wma",
        "a.gsm -ar 8000 -ac 1",
        "estimated-length.mp3 -q:a 5 -write_xing 0",
        "really-mp3.wav -f mp3",
        "adpcm.wav -c:a adpcm_ms",
        "mp3-inside.wav -c:a libmp3lame",
        "telephone.wav -ar 8000 -ac 1 -c:a pcm_mulaw",
        "eight-bit.wav -c:a pcm_u8",
        "eight-channels.ogg -ac 8",
    ],
)  # fmt: skip
def test_an_undamaged_file_is_heard_whole_with_no_gap(encode, recipe):
    name, *options = recipe.split()
    encode(name, *options)
    heard = Heard(name)
    assert heard.seconds == pytest.approx(20, abs=0.1)
    assert heard.gaps == []


@pytest.mark.parametrize(
    "recipe",
    [
        "a.aiff", "a.au", "a.caf", "a.flac", "a.w64", "a.wv", "http:100%.flac",
        "a.m4a -c:a alac",
        "24.wav -c:a pcm_s24le",
        "64.wav -c:a pcm_s64le",
        "float.wav -c:a pcm_f64le",
        "rf64.wav -rf64 always",
        "latin-1.aiff -metadata title=Caf\udce9",
    ],
)  # fmt: skip
def test_lossless_formats_give_the_mean_of_the_channels(encode, clean, recipe):
    name, *options = recipe.split()
    encode(name, *options)
    heard = Heard(name)
    assert np.array_equal(heard.y, clean)
    assert heard.gaps == []


def test_big_endian_wav_is_not_noise(song, clean):
    subprocess.run([need("sox"), song, "-B", "rifx.wav"], check=True)
    assert np.array_equal(Heard("rifx.wav").y, clean)


@pytest.mark.parametrize("suffix", ["mkv", "mp4", "flv", "wmv", "ogv"])
def test_a_picture_that_outlasts_the_sound_is_no_gap(encode, suffix):
    heard = Heard(encode(f"video.{suffix}", *PICTURE))
    assert (round(heard.seconds), heard.gaps) == (20, [])


def test_the_default_track_is_heard_not_the_first(encode, clean):
    tracks = "-f lavfi -i sine=d=20 -map 1 -map 0 -c:a flac -disposition:0 0 -disposition:1 default"
    assert np.array_equal(Heard(encode("two.mka", *tracks.split())).y, clean)


@pytest.mark.parametrize("trailer", [b"LIST\5\0\0\0hello\0", b"TAG" + b"x" * 125], ids=len)
def test_tags_after_a_wav_are_not_heard(song, clean, trailer):
    heard = Heard(song.read_bytes() + b"junk\0\0\4\0" + b"x" * 2**18 + trailer)
    assert np.array_equal(heard.y, clean)
    assert heard.gaps == []


@pytest.mark.parametrize("stated", [0, 400_000, 0x7FFFF000, 0xFFFFFFFF])
def test_a_wav_with_a_false_length_is_heard_to_its_end(song, clean, stated):
    data = bytearray(song.read_bytes())
    data[40:44] = stated.to_bytes(4, "little")
    heard = Heard(bytes(data))
    assert np.array_equal(heard.y, clean)
    assert heard.gaps == []


def test_ogg_links_may_differ_in_quality_rate_channels_and_codec(encode):
    links = [
        encode("1.ogg", "-q:a", 9),
        encode("2.ogg", "-q:a", 1),
        encode("3.ogg", "-ar", 16000, "-ac", 1),
        encode("4.opus"),
    ]
    heard = Heard(b"".join(links))
    assert np.array_equal(heard.y, np.concatenate([Heard(link).y for link in links]))
    assert (round(heard.seconds, 1), heard.gaps) == (80, [])


def test_joined_mp3s_may_differ_in_format_and_carry_cover_art(encode):
    ffmpeg("-f", "lavfi", "-i", "nullsrc=s=300x300,geq=random(1)*255", "-frames:v", 1, "art.png")
    tags = "-i art.png -map 0 -map 1 -c:v copy -write_id3v1 1 -metadata title=x".split()  # noqa: SIM905
    heard = Heard(encode("1.mp3", *tags) + encode("2.mp3", *tags, "-ar", 48000, "-ac", 1))
    assert heard.seconds == pytest.approx(40, abs=0.15)
    assert {block.sr for block in heard.blocks} == {44100, 48000}
    assert heard.gaps == []


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ts"])
def test_files_joined_end_to_end_are_all_heard(encode, name):
    heard = Heard(encode(name) * 2)
    assert (round(heard.seconds), heard.gaps) == (40, [])


@pytest.mark.parametrize(
    "recipe", ["a.wav", "a.mp3", "a.flac", "a.aiff", "a.mka", "a.m4a -movflags faststart"]
)
def test_a_cut_off_file_says_how_much_is_missing(encode, recipe):
    data = encode(*recipe.split())
    heard = Heard(data[: len(data) // 2 + 1])
    assert heard.seconds == pytest.approx(10, abs=1.5)
    assert heard.seconds + heard.missed == pytest.approx(20, abs=0.1)


@pytest.mark.parametrize("name", ["a.ogg", "a.aac", "a.caf", "a.w64"])
def test_a_cut_off_file_with_no_length_to_go_by_says_that_it_is_cut(encode, name):
    data = encode(name)
    assert Heard(data[: len(data) // 2 + 1]).gaps


@pytest.mark.parametrize("name", ["a.mp3", "a.flac", "a.m4a", "a.opus", "a.ts", "a.webm"])
def test_decoding_goes_on_after_a_hole_and_accounts_for_it(encode, name):
    data = bytearray(encode(name))
    start, size = len(data) // 2, len(data) // 20
    data[start : start + size] = random.Random(0).randbytes(size)
    heard = Heard(bytes(data))
    assert 14 < heard.seconds < 19.8
    assert heard.seconds + heard.missed == pytest.approx(20, abs=0.3)


def test_a_blank_stretch_in_an_mp3_with_no_stated_length_is_a_gap(encode):
    data = bytearray(encode("a.mp3", "-write_xing", 0))
    data[100_000:150_000] = bytes(50_000)
    assert "blank" in Heard(bytes(data)).gaps[0].reason


def test_a_jump_in_the_timestamps_is_a_gap(encode):
    [gap] = Heard(encode("a.ts", "-af", "aselect='not(between(t,5,9))'", "-c:a", "aac")).gaps
    assert gap.seconds == pytest.approx(4, abs=0.15)


def test_a_read_that_fails_midway_is_a_gap(song):
    class Failing(io.BytesIO):
        def read(self, size):
            if self.tell() > 2_000_000:
                raise OSError("bad sector")
            return super().read(size)

    heard = Heard(Failing(song.read_bytes()))
    assert heard.seconds > 10
    assert "bad sector" in heard.gaps[-1].reason


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile a.mp3\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:20\n#EXTINF:20,\na.mp3\n#EXT-X-ENDLIST\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:20\n#EXTINF:20,\n{url}\n#EXT-X-ENDLIST\n",
    ],
    ids=["ffconcat", "hls-file", "hls-url"],
)
@pytest.mark.parametrize("name", ["list.mp3", "list.m3u8"])
def test_a_media_file_opens_no_other_file_or_url(encode, playlist, name):
    encode("a.mp3")
    with socket.create_server(("127.0.0.1", 0)) as server:
        Path(name).write_text(
            playlist.format(url=f"http://127.0.0.1:{server.getsockname()[1]}/a.ts")
        )
        with pytest.raises(SourceError, match="playlist"):
            Heard(name)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_damaged_headers_give_audio_or_a_clear_error(encode):
    rng = random.Random(0)
    outcomes = set()
    for name in "a.wav", "a.ogg", "a.mp3", "a.flac", "a.m4a", "a.mka", "a.aiff":
        original = encode(name, "-t", 1)
        for _ in range(40):
            data = bytearray(original)
            for _ in range(3):
                data[rng.randrange(100)] = rng.choice([0, 255, rng.randrange(256)])
            try:
                outcomes.add(bool(list(FileSource(io.BytesIO(data)))))
            except SourceError:
                outcomes.add("refused")
    assert outcomes == {True, "refused"}


@pytest.mark.parametrize("name", ["a.aiff", "a.m4a", "a.caf"])
def test_a_second_file_that_ffmpeg_does_not_reach_is_a_gap(encode, name):
    assert "left unread" in Heard(encode(name) * 2).gaps[0].reason


def test_a_broken_second_header_costs_only_what_follows_it(song, clean):
    heard = Heard(song.read_bytes() + song.read_bytes()[:30])
    assert np.array_equal(heard.y, clean)
    assert len(heard.gaps) == 1


def test_a_child_process_hears_what_this_one_does(encode, monkeypatch):
    data = encode("a.mp3")
    Path("cut.mp3").write_bytes(data[:200_000])
    Path("junk.mp3").write_bytes(b"not audio" * 1000)
    here = Heard("cut.mp3")
    monkeypatch.setattr(file, "LONG_BYTES", 1)
    there = Heard("cut.mp3")
    assert np.array_equal(there.y, here.y)
    assert there.gaps == here.gaps != []
    with pytest.raises(SourceError, match=r"junk\.mp3 is not audio"):
        Heard("junk.mp3")


def test_a_child_that_dies_is_an_error_and_one_that_is_left_is_ended(encode, monkeypatch):
    encode("a.mp3")
    monkeypatch.setattr(file, "LONG_BYTES", 1)
    others = set(psutil.Process().children())
    killed, left = iter(FileSource("a.mp3")), iter(FileSource("a.mp3"))
    next(killed)
    [child] = set(psutil.Process().children()) - others
    child.kill()
    with pytest.raises(SourceError, match="decoder died"):
        list(killed)
    next(left)
    left.close()
    assert set(psutil.Process().children()) <= others
