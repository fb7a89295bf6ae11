"""What a station says is playing."""

import numpy as np
import pytest
from programs import ffmpeg
from received import Received, Receiving
from servers import broadcast, not_found

from musum_stream.sources import RadioSource


def with_metadata(mp3, said):
    """Return a route for a station that sends this metadata after each numbered second."""
    data = b""
    for second in range(len(mp3) // 16000):
        text = said.get(second, b"")
        blocks = -(-len(text) // 16)
        data += mp3[16000 * second :][:16000] + bytes([blocks]) + text.ljust(16 * blocks, b"\0")
    return lambda request: request.send_chunks(data, icy_metaint=16000)


def titles_received(url, seconds):
    source, result, titles = RadioSource(url), 0, {}
    for block in source:
        titles.setdefault(source.title, result)
        if (result := result + block.seconds) > seconds:
            source.close()
            return titles
    return None


def test_titles_are_taken_out_of_the_audio_and_kept_in_step_with_it(web, mp3, tmp_path):
    said = {
        2: b"StreamTitle='Guns N' Roses - It's; So Easy';StreamUrl='';",
        6: "StreamTitle='Beyoncé - Halo';".encode("latin-1"),
        10: "StreamTitle='坂本龍一\x1b\n - ';".encode(),
        14: b"StreamUrl='x';",
    }
    url = web.serve("/live", with_metadata(mp3, said))
    titles = titles_received(url, 19)
    assert list(titles) == [None, "Guns N' Roses - It's; So Easy", "Beyoncé - Halo", "坂本龍一"]
    assert list(titles.values()) == pytest.approx([0, 3, 7, 11], abs=0.5)
    (tmp_path / "whole").write_bytes(mp3)
    with Receiving(url) as radio:
        radio.wait(lambda: radio.seconds > 19)
    whole = Received(tmp_path / "whole").samples
    np.testing.assert_array_equal(radio.samples[:800_000], whole[:800_000])


@pytest.mark.parametrize("codec", ["libvorbis", "libopus", "flac"])
def test_each_link_of_an_ogg_station_has_its_title(web, song, codec):
    tags = [
        ["-metadata", "artist=Björk", "-metadata", "title=Jóga"],
        ["-metadata", "title=News"],
        [],
    ]
    encode = ["-i", song, "-t", 1, "-c:a", codec, "-f", "ogg"]
    links = b"".join(ffmpeg(*encode, *each, "-") for each in tags)
    titles = titles_received(web.serve("/live", broadcast(links)), 2.5)
    assert list(titles) == ["Björk - Jóga", "News", None]


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1", "cp1252"])
def test_a_title_is_read_in_any_common_encoding(web, mp3, encoding):
    titles = ["Dvořák - It’s £5 <live>", "Prince - 20°", "Håkan - Vår sång", "Кино - R&B"]
    said = {
        2 * number: b"StreamTitle='%s';" % title.encode(encoding, "xmlcharrefreplace")
        for number, title in enumerate(titles, 1)
    }
    assert list(titles_received(web.serve("/live", with_metadata(mp3, said)), 12)) == [
        None,
        *titles,
    ]


def test_valid_utf8_is_never_repaired_and_a_broken_title_costs_no_connection(web, mp3):
    titles = ["Škoro", "Så", "IU - 밤", "À la", "Ωmega"]
    sent = [b"\xff\xfeA", *(title.encode() for title in titles)]
    said = {2 * number: b"StreamTitle='%s';" % title for number, title in enumerate(sent, 1)}
    received = titles_received(web.serve("/live", with_metadata(mp3, said), not_found), 14)
    assert list(received) == [None, *titles]


@pytest.mark.parametrize("then", ["cleared", "blank", "no title", "no metadata", "the same"])
def test_a_title_lasts_only_while_the_station_gives_it(web, mp3, then):
    title, rest = {0: b"StreamTitle='Rain';"}, mp3[160_000:]
    second = {
        "cleared": with_metadata(rest, title | {3: b"StreamTitle='';"}),
        "blank": with_metadata(rest, title | {3: b"StreamTitle=' ';"}),
        "no title": with_metadata(rest, {}),
        "no metadata": broadcast(rest),
        "the same": with_metadata(rest, title),
    }[then]
    source = RadioSource(web.serve("/live", with_metadata(mp3[:80_000], title), second, not_found))
    titles, seconds = [None], 0
    for item in source:
        titles += [source.title] * (source.title != titles[-1])
        if (seconds := seconds + item.seconds) > 13:
            source.close()
    assert titles == ([None, "Rain"] if then == "the same" else [None, "Rain", None])
