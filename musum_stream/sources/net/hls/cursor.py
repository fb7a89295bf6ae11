"""Finding our position again in each newly loaded playlist.

Sequence numbers are valid only within one playlist, and jump when the origin server changes. So we
match a segment by its name or date first, and trust its number only if the clock roughly agrees.
"""

import posixpath
import re
from collections import deque
from itertools import dropwhile

from musum_stream.sources.net.hls.playlist import MAX_LINES, MediaSegment, Playlist

LIVE_EDGE = 3  # segments from the end at which a listener joins, by RFC 8216
REMEMBERED = 8  # playlists
ROUNDING = 0.1  # seconds by which the variants of a recording may disagree
SERVER_OR_QUERY = re.compile(r"^(\w+:)?//[^/]*|\?.*")


class RecordedCursor:
    """A time in a recording, which is the same in all its variants."""

    def __init__(self, start: float) -> None:
        self.position = start

    def ahead(self, playlist: Playlist) -> tuple[float, list[MediaSegment]]:
        """Return 0, or minus the seconds to skip in the next segment; and the unread segments."""
        cut = self.position + ROUNDING if self.position else -1
        segments = [each for each in playlist.segments if each.end > cut]
        early = self.position - segments[0].start if segments else 0
        return -early if early > ROUNDING else 0, segments

    def advance(self, playlist: Playlist, segment: MediaSegment) -> None:
        self.position = segment.end


class LiveCursor:
    """The position in a live stream: the last segment that was read."""

    def __init__(self) -> None:
        self._last: tuple[Playlist, MediaSegment] | None = None
        self._recent: deque[tuple[int, str]] = deque(maxlen=LIVE_EDGE + 1)
        # The last segment read from each playlist that we have switched away from.
        self._left: deque[tuple[int, str]] = deque(maxlen=REMEMBERED)

    def ahead(self, playlist: Playlist) -> tuple[float, list[MediaSegment]]:
        """Return the seconds that were missed, and the unread segments."""
        segments = playlist.segments
        if self._last is None or not segments:
            # A server that has just started may pad its playlist with gaps from before its time.
            return 0, list(dropwhile(lambda each: each.is_gap, segments[-LIVE_EDGE:]))
        position = self._by_name(playlist)
        if position is None:
            position = self._by_clock(playlist)
        missed = -position if position < -playlist.pace / 2 else 0
        return missed, [each for each in segments if each.start + each.seconds / 2 > position]

    def advance(self, playlist: Playlist, segment: MediaSegment) -> None:
        if self._last and self._last[0].identity != playlist.identity:
            self._left.append(self._recent[-1])
        self._last = playlist, segment
        self._recent.append((segment.number, _name(playlist, segment)))

    def _by_name(self, playlist: Playlist) -> float | None:
        """Return our position in the playlist, in seconds, if it lists the last segment read."""
        number, name = self._recent[-1]
        segments = playlist.segments
        index = number - segments[0].number
        if 0 <= index < len(segments) and _name(playlist, segments[index]) == name:
            return segments[index].end
        if (segments[-1].number, _name(playlist, segments[-1])) in (*self._recent, *self._left):
            return playlist.seconds  # a cache's old copy, or a playlist that has frozen
        by_name = {_name(playlist, each): each.end for each in segments}
        return by_name.get(name) if len(by_name) == len(segments) > 1 else None

    def _by_clock(self, playlist: Playlist) -> float:
        """Estimate the position from dates, numbers or elapsed time. After a loss it is below 0."""
        assert self._last is not None
        before, last = self._last
        segments = playlist.segments
        due = before.seconds - last.end + playlist.loaded - before.loaded
        guess = playlist.seconds - due
        tolerance = (LIVE_EDGE + 1) * playlist.pace
        if last.time is not None and (newest := segments[-1]).time is not None:
            position = newest.start + last.time + last.seconds - newest.time
            if 0 < position <= newest.end + ROUNDING or abs(position - guess) <= tolerance:
                return position
        is_same = before.identity == playlist.identity
        count = last.number + 1 - segments[0].number  # of its segments that were read
        if 0 < count <= len(segments):
            position = segments[count - 1].end
            if is_same or count == len(segments) or abs(position - guess) <= playlist.pace:
                return position
        elif abs(count) < MAX_LINES:
            position = count * playlist.seconds / len(segments)
            if abs(position - guess) <= (tolerance if is_same else playlist.pace):
                return position
        return guess


def _name(playlist: Playlist, segment: MediaSegment) -> str:
    """Return a segment's path, which stays the same when its server or token changes."""
    folder = posixpath.dirname(SERVER_OR_QUERY.sub("", playlist.url))
    path = posixpath.join(folder, SERVER_OR_QUERY.sub("", segment.media.reference))
    return f"{path} {segment.media.span}"
