"""Files as people have them, made by real encoders."""

import io
import math
import random
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile
from decoded import Decoded
from programs import ffmpeg, need

from musum_stream.errors import SourceError
from musum_stream.sources import FileSource, RawFormat

pytestmark = pytest.mark.usefixtures("folder")

PICTURE = ["-f", "lavfi", "-i", "color=s=32x32:r=2:d=30"]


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
def test_an_undamaged_file_is_read_in_full_with_no_gap(encode, recipe):
    name, *options = recipe.split()
    encode(name, "-t", 5, *options)
    result = Decoded(name)
    assert result.seconds == pytest.approx(5, abs=0.1)
    assert result.gaps == []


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
    encode(name, "-t", 3, *options)
    result = Decoded(name)
    assert np.array_equal(result.y, clean[: 3 * 44100])
    assert result.gaps == []


def test_big_endian_wav_is_not_noise(song, clean):
    subprocess.run([need("sox"), song, "-B", "rifx.wav"], check=True)
    assert np.array_equal(Decoded("rifx.wav").y, clean)


@pytest.mark.parametrize("suffix", ["mkv", "mp4", "flv", "wmv", "ogv"])
def test_a_picture_that_outlasts_the_sound_is_no_gap(encode, suffix):
    result = Decoded(encode(f"video.{suffix}", *PICTURE, "-af", "atrim=end=4"))
    assert round(result.seconds) == 4
    assert [gap for gap in result.gaps if gap.kind != "skipped"] == []  # those are not reported


def test_the_default_track_is_read_not_the_first(encode, clean):
    tracks = "-f lavfi -i sine=d=20 -map 1 -map 0 -c:a flac -disposition:0 0 -disposition:1 default"
    assert np.array_equal(Decoded(encode("two.mka", *tracks.split())).y, clean)


@pytest.mark.parametrize("trailer", [b"LIST\5\0\0\0hello\0", b"TAG" + b"x" * 125], ids=len)
def test_tags_after_a_wav_are_not_read(song, clean, trailer):
    result = Decoded(song.read_bytes() + b"junk\0\0\4\0" + b"x" * 2**18 + trailer)
    assert np.array_equal(result.y, clean)
    assert result.gaps == []


@pytest.mark.parametrize("stated", [0, 400_000, 0x7FFFF000, 0xFFFFFFFF])
def test_a_wav_with_a_false_length_is_read_to_its_end(song, clean, stated):
    data = bytearray(song.read_bytes())
    data[40:44] = stated.to_bytes(4, "little")
    result = Decoded(bytes(data))
    assert np.array_equal(result.y, clean)
    assert result.gaps == []


def test_ogg_links_may_differ_in_quality_rate_channels_and_codec(encode):
    links = [
        encode("1.ogg", "-t", 4, "-q:a", 9),
        encode("2.ogg", "-t", 4, "-q:a", 1),
        encode("3.ogg", "-t", 4, "-ar", 16000, "-ac", 1),
        encode("4.opus", "-t", 4),
    ]
    result = Decoded(b"".join(links))
    assert np.array_equal(result.y, np.concatenate([Decoded(link).y for link in links]))
    assert (round(result.seconds, 1), result.gaps) == (16, [])


def test_joined_mp3s_may_differ_in_format_and_carry_cover_art(encode):
    ffmpeg("-f", "lavfi", "-i", "nullsrc=s=300x300,geq=random(1)*255", "-frames:v", 1, "art.png")
    tags = "-i art.png -map 0 -map 1 -c:v copy -write_id3v1 1 -metadata title=x -t 4".split()  # noqa: SIM905
    result = Decoded(encode("1.mp3", *tags) + encode("2.mp3", *tags, "-ar", 48000, "-ac", 1))
    assert result.seconds == pytest.approx(8, abs=0.15)
    assert {block.sr for block in result.blocks} == {44100, 48000}
    assert result.gaps == []


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ts"])
def test_files_joined_end_to_end_are_all_read(encode, name):
    result = Decoded(encode(name) * 2)
    assert (round(result.seconds), result.gaps) == (40, [])


@pytest.mark.slow
@pytest.mark.parametrize(
    "recipe", ["a.wav", "a.mp3", "a.flac", "a.aiff", "a.mka", "a.m4a -movflags faststart"]
)
def test_a_cut_off_file_says_how_much_is_missing(encode, recipe):
    data = encode(*recipe.split())
    result = Decoded(data[: len(data) // 2 + 1])
    assert result.seconds == pytest.approx(10, abs=1.5)
    assert result.seconds + result.missed == pytest.approx(20, abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.ogg", "a.aac", "a.caf", "a.w64"])
def test_a_cut_off_file_with_no_length_to_go_by_says_that_it_is_cut(encode, name):
    data = encode(name)
    assert Decoded(data[: len(data) // 2 + 1]).gaps


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.mp3", "a.flac", "a.m4a", "a.opus", "a.ts", "a.webm"])
def test_decoding_goes_on_after_a_hole_and_accounts_for_it(encode, name):
    data = bytearray(encode(name))
    start, size = len(data) // 2, len(data) // 20
    data[start : start + size] = random.Random(0).randbytes(size)
    result = Decoded(bytes(data))
    assert 14 < result.seconds < 19.8
    assert result.seconds + result.missed == pytest.approx(20, abs=0.3)


def test_a_blank_stretch_in_an_mp3_with_no_stated_length_is_a_gap(encode):
    data = bytearray(encode("a.mp3", "-write_xing", 0))
    data[100_000:150_000] = bytes(50_000)
    assert "blank" in Decoded(bytes(data)).gaps[0].reason


def test_a_jump_in_the_timestamps_is_a_gap(encode):
    [gap] = Decoded(
        encode("a.ts", "-af", "aselect='not(between(t,5,9))'", "-t", 11, "-c:a", "aac")
    ).gaps
    assert gap.seconds == pytest.approx(4, abs=0.15)


def test_a_read_that_fails_midway_is_a_gap(song):
    class Failing(io.BytesIO):
        def read(self, size):
            if self.tell() > 2_000_000:
                raise OSError("bad sector")
            return super().read(size)

    result = Decoded(Failing(song.read_bytes()))
    assert result.seconds > 10
    assert "bad sector" in result.gaps[-1].reason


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
            Decoded(name)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.slow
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
    assert "left unread" in Decoded(encode(name) * 2).gaps[0].reason


def test_a_broken_second_header_costs_only_what_follows_it(song, clean):
    result = Decoded(song.read_bytes() + song.read_bytes()[:30])
    assert np.array_equal(result.y, clean)
    assert len(result.gaps) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("recipe", "error"),
    [
        ("a.wav", 0), ("a.flac", 0), ("a.mp3 -q:a 5", 0), ("a.ogg", 0), ("a.m4a -c:a alac", 0),
        ("a.ts", 1e-4), ("adpcm.wav -c:a adpcm_ms", 0), ("a.ul -ar 8000 -ac 1", 0),
    ],
)  # fmt: skip
def test_a_start_gives_the_samples_of_one_pass_from_there_on(encode, recipe, error):
    name, *options = recipe.split()
    encode(name, *options)
    whole = Decoded(name)
    for start in 0.5, 13.37:
        rest = Decoded(name, start=start)
        expected = whole.y[round(start * whole.blocks[0].sr) :]
        np.testing.assert_allclose(rest.y, expected, atol=error, rtol=0)
        assert rest.gaps == []
    with pytest.raises(SourceError, match=r"no audio after 60 s: it ends at 20\.\d s"):
        Decoded(name, start=60)


# FFmpeg's FLAC has no seek table, so a seek is a bisection. Each of its five steps reads about
# 100 kB, and with the header and the last second that comes to 51% of this 2 MB file.
@pytest.mark.parametrize(
    ("name", "share"), [("a.wav", 0.5), ("a.flac", 0.6), ("a.m4a -c:a alac", 0.5)]
)
def test_a_start_is_reached_by_seeking(encode, name, share):
    class Counting(io.BytesIO):
        taken = 0

        def read(self, size):
            data = super().read(min(size, 2**14))
            self.taken += len(data)
            return data

    data = encode(*name.split())
    assert Decoded(counted := Counting(data), start=19).seconds == 1
    assert counted.taken < share * len(data)


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ogg", "a.ts"])
def test_a_start_may_lie_in_the_second_of_two_joined_files(encode, name):
    result = Decoded(encode(name) * 2, start=33)
    assert (result.seconds, result.gaps) == (pytest.approx(7, abs=0.1), [])


@pytest.mark.parametrize("name", ["a.mp3", "a.flac"])
def test_a_start_past_where_a_file_is_cut_off_is_refused(encode, name):
    data = encode(name)
    with pytest.raises(SourceError, match=r"no audio after 15 s"):
        Decoded(data[: len(data) // 2], start=15)


def test_a_start_counts_the_time_of_a_dropout(encode):
    data = encode("a.ts", "-af", "aselect='not(between(t,5,9))'")
    inside, after = Decoded(data, start=8), Decoded(data, start=15)
    assert (inside.missed, inside.seconds) == pytest.approx((1, 11), abs=0.15)
    assert (after.gaps, after.seconds) == ([], pytest.approx(5, abs=0.1))


@pytest.mark.parametrize("start", [-1, math.nan, math.inf])
def test_an_impossible_start_is_refused(song, start):
    with pytest.raises(ValueError, match="the start must be"):
        FileSource(song, start=start)


SECOND_TRACK = ["-f", "lavfi", "-i", "sine=d=3", "-map", 0, "-map", 1]


def test_a_track_is_chosen_by_number_and_the_others_are_advised(encode):
    encode("a.mka", *SECOND_TRACK, "-c:a", "flac", "-disposition:0", "default")
    first, second = Decoded("a.mka"), Decoded("a.mka", track=2)
    assert (first.seconds, second.seconds) == (pytest.approx(20), pytest.approx(3))
    assert first.source.advice == "That was track 1 of 2. Try --track 2."
    with pytest.raises(SourceError, match="no track 3, as it has only 2"):
        Decoded("a.mka", track=3)


def test_a_file_with_one_track_has_no_second_and_no_advice(song):
    assert Decoded(song, track=1).source.advice == ""
    with pytest.raises(SourceError, match="no track 2, as it has only 1"):
        Decoded(song, track=2)


@pytest.mark.parametrize(("codec", "claimed"), [(b"alac", b"apac"), (b"alac", b"ac-3")])
def test_of_two_default_tracks_the_one_that_decodes_is_read(encode, codec, claimed):
    codecs = "-c:a:0 alac -c:a:1 aac -disposition:a default -t 4".split()  # noqa: SIM905
    media, moov, index = encode("a.mov", *SECOND_TRACK, *codecs).rpartition(b"moov")
    data = media + moov + index.replace(codec, claimed)
    result = Decoded(data)
    assert (result.seconds, result.gaps) == (pytest.approx(3, abs=0.1), [])
    with pytest.raises(SourceError):
        Decoded(data, track=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "recipe",
    ["a.ulaw mulaw 8000", "a.AL alaw 8000", "a.sln s16le 8000", "a.sln16 s16le 16000",
     "a.g722 g722 16000", "a.tco g723_1 8000"],
)  # fmt: skip
def test_a_telephone_file_is_known_by_its_suffix(encode, recipe):
    name, muxer, sr = recipe.split()
    encode(name, "-t", 3, "-ac", 1, "-ar", sr, "-f", muxer)
    result = Decoded(name)
    assert (result.seconds, result.blocks[0].sr) == (pytest.approx(3, abs=0.05), int(sr))


def test_a_description_outranks_a_suffix():
    Path("a.sln").write_bytes(bytes(32000))
    assert Decoded("a.sln", raw=RawFormat(16000, 1)).seconds == 1


def ogg_pages(data):
    return [bytearray(b"OggS" + page) for page in data.split(b"OggS")[1:]]


def signed(page):
    """Return an Ogg page with its checksum made right."""
    page[22:26], crc = bytes(4), 0
    for byte in page:
        crc ^= byte << 24
        for _ in range(8):
            crc = (crc << 1) ^ (0x104C11DB7 if crc >> 31 else 0)
    page[22:26] = crc.to_bytes(4, "little")
    return page


@pytest.mark.parametrize("granule", [2**55, 48000 * 3600, 48000 * 60])
@pytest.mark.parametrize("name", ["a.opus", "a.ogg"])
def test_one_wild_timestamp_is_no_gap(encode, name, granule):
    pages = ogg_pages(encode(name))
    pages[8][6:14] = granule.to_bytes(8, "little")
    pages[8] = signed(pages[8])
    result = Decoded(b"".join(pages))
    assert (result.seconds, result.gaps) == (pytest.approx(20, abs=0.05), [])


def test_a_long_dropout_is_a_gap_in_its_place(encode):
    result = Decoded(encode("a.mka", "-af", "asetpts='PTS+gte(T,5)*600/TB'", "-c:a", "flac"))
    [gap] = result.gaps
    before = result.items[: result.items.index(gap)]
    assert gap.seconds == pytest.approx(600, abs=0.1)
    assert sum(block.seconds for block in before) == pytest.approx(5, abs=0.15)


@pytest.mark.parametrize("place", [0, 1])
def test_an_ogg_link_at_an_impossible_rate_is_one_gap(encode, place):
    good = encode("a.ogg", "-t", 3)
    first, *others = ogg_pages(good)
    first[40:44] = (800).to_bytes(4, "little")
    links = [good, good]
    links.insert(place, signed(first) + b"".join(others))
    result = Decoded(b"".join(links))
    [gap] = result.gaps
    assert (gap.seconds, "not 800" in gap.reason) == (None, True)
    assert result.seconds == pytest.approx(6, abs=0.05)
    with pytest.raises(SourceError, match="not 800"):
        Decoded(bytes(links[place]))


def test_a_header_that_states_ages_gives_no_gap_of_ages(encode):
    data = bytearray(encode("a.flac", "-t", 1))
    data[21] |= 0x0F  # the top of the count of samples
    assert [gap.seconds for gap in Decoded(bytes(data)).gaps] == [None]


def test_a_matroska_attachment_is_passed_over_unread(encode, clean):
    class Watched(io.BytesIO):
        def read(self, size):
            assert not 5e6 < self.tell() < 30e6
            return super().read(size)

    Path("font.ttf").write_bytes(bytes(40_000_000))
    attach = "-attach font.ttf -metadata:s:t mimetype=font/ttf -c:a flac".split()  # noqa: SIM905
    result = Decoded(Watched(encode("a.mka", *attach)))
    assert (np.array_equal(result.y, clean), result.gaps) == (True, [])


def test_a_picture_that_ffmpeg_would_have_to_hold_is_refused(encode):
    data = encode("a.m4a", "-t", 1)
    size = 40_000_000
    box = lambda kind, body: (8 + len(body)).to_bytes(4) + kind + body  # noqa: E731
    cover = box(b"covr", box(b"data", (13).to_bytes(4) + bytes(4 + size)))
    media, _, index = data.rpartition(b"moov")
    tags = box(b"udta", box(b"meta", bytes(4) + box(b"hdlr", bytes(25)) + box(b"ilst", cover)))
    with pytest.raises(SourceError, match="40 MB"):
        Decoded(media[:-4] + box(b"moov", index + tags))
