"""Where a live HLS stream goes on, worked out from made-up playlists."""

import pytest

from musum_stream.sources.net.hls.cursor import LiveCursor
from musum_stream.sources.net.hls.playlist import MediaSegment, Playlist, Resource

MAIN, BACKUP = "http://a.example/main/live.m3u8", "http://b.example/backup/live.m3u8"


def playlist(loaded, first, last, shift=0, name="{}.ts", url=MAIN, dated=False):
    """The stream's segments `first` to `last`, of 6 s each, numbered from `first + shift`."""
    segments = [
        MediaSegment(
            n + shift,
            6.0 * (n - first),
            6.0,
            6.0 * n if dated else None,
            Resource(name.format(n, loaded), None, None),
            None,
            False,
            False,
        )
        for n in range(first, last + 1)
    ]
    return Playlist(url, loaded, segments, 6, False)


def read_new(cursor, listed):
    missed, due = cursor.ahead(listed)
    for segment in due:
        cursor.advance(listed, segment)
    return round(missed), [segment.media.reference.partition(".")[0] for segment in due]


@pytest.mark.parametrize(
    ("later", "missed", "read"),
    [
        pytest.param(playlist(6, 16, 21), 0, ["21"], id="in step"),
        pytest.param(playlist(6, 14, 19), 0, [], id="an old copy"),
        pytest.param(playlist(60, 15, 20), 0, [], id="frozen"),
        pytest.param(playlist(6, 17, 22, shift=10**9), 0, ["21", "22"], id="numbers jump"),
        pytest.param(playlist(6, 16, 21, shift=-2), 0, ["21"], id="numbers slip"),
        pytest.param(playlist(6, 16, 21, 5000, "{}.aac"), 0, ["21"], id="a new origin"),
        pytest.param(playlist(3, 17, 22, name="{}.{}.ts"), 0, ["21", "22"], id="names change"),
        pytest.param(playlist(54, 27, 29), 36, ["27", "28", "29"], id="an outage"),
        pytest.param(playlist(60, 0, 0), 54, ["0"], id="a restart"),
        pytest.param(playlist(12, 17, 22, -4, url=BACKUP), 0, ["21", "22"], id="a backup"),
        pytest.param(playlist(60, 15, 20, url=BACKUP), 0, [], id="a frozen backup"),
        pytest.param(playlist(0, 17, 22, 7, url=BACKUP, dated=True), 0, ["21", "22"], id="dated"),
    ],
)
def test_each_segment_is_read_once(later, missed, read):
    cursor = LiveCursor()
    assert read_new(cursor, playlist(0, 15, 20, dated=True)) == (0, ["18", "19", "20"])
    assert read_new(cursor, later) == (missed, read)


def test_gaps_from_before_the_stream_began_are_no_loss():
    padded = playlist(0, 0, 6)
    padded.segments[:6] = [segment._replace(is_gap=True) for segment in padded.segments[:6]]
    assert read_new(LiveCursor(), padded) == (0, ["6"])


def test_a_playlist_that_was_left_frozen_is_not_read_again():
    cursor = LiveCursor()
    read_new(cursor, playlist(0, 15, 20))
    for n in range(1, 100):
        assert read_new(cursor, playlist(6 * n, 15 + n, 20 + n, 500, url=BACKUP)) == (
            0,
            [str(20 + n)],
        )
    assert read_new(cursor, playlist(600, 15, 20)) == (0, [])
