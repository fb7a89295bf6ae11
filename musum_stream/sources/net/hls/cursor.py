"""Finding, in the next playlist, where listening has got to.

Sequence numbers hold only within one playlist, and jump when its origin changes. So a segment's
name and date come first, and a number is believed only as far as the clock agrees.
"""

import posixpath
import re
from collections import deque
from itertools import dropwhile

from musum_stream.sources.net.hls.playlist import MOST_LINES, Playlist, Segment

LIVE_EDGE = 3  # segments from the end at which a listener joins, by RFC 8216
REMEMBERED = 8  # playlists
ROUNDING = 0.1  # seconds by which the variants of a recording may disagree
SERVER_OR_QUERY = re.compile(r"^(\w+:)?//[^/]*|\?.*")


class RecordedCursor:
    """A time in a recording, which is the same in all its variants."""

    def __init__(self, start: float) -> None:
        self.position = start

    def ahead(self, playlist: Playlist) -> tuple[float, list[Segment]]:
        """Return the segments to come, after the seconds by which they begin late (or early)."""
        cut = self.position + ROUNDING if self.position else -1
        segments = [each for each in playlist.segments if each.end > cut]
        early = self.position - segments[0].start if segments else 0
        return -early if early > ROUNDING else 0, segments

    def advance(self, playlist: Playlist, segment: Segment) -> None:
        self.position = segment.end


class LiveCursor:
    """The last segment that was heard of a live stream."""

    def __init__(self) -> None:
        self._last: tuple[Playlist, Segment] | None = None
        self._heard: deque[tuple[int, str]] = deque(maxlen=LIVE_EDGE + 1)
        self._left: deque[tuple[int, str]] = deque(maxlen=REMEMBERED)  # where other playlists stood

    def ahead(self, playlist: Playlist) -> tuple[float, list[Segment]]:
        """Return the segments to come, after the seconds that were missed before them."""
        segments = playlist.segments
        if self._last is None or not segments:
            # A server that has just started may pad its playlist with gaps from before its time.
            return 0, list(dropwhile(lambda each: each.is_gap, segments[-LIVE_EDGE:]))
        position = self._by_name(playlist)
        if position is None:
            position = self._by_clock(playlist)
        missed = -position if position < -playlist.pace / 2 else 0
        return missed, [each for each in segments if each.start + each.seconds / 2 > position]

    def advance(self, playlist: Playlist, segment: Segment) -> None:
        if self._last and self._last[0].identity != playlist.identity:
            self._left.append(self._heard[-1])
        self._last = playlist, segment
        self._heard.append((segment.number, _name(playlist, segment)))

    def _by_name(self, playlist: Playlist) -> float | None:
        """Return the seconds of the playlist that were heard, if it lists what was heard last."""
        number, name = self._heard[-1]
        segments = playlist.segments
        index = number - segments[0].number
        if 0 <= index < len(segments) and _name(playlist, segments[index]) == name:
            return segments[index].end
        if (segments[-1].number, _name(playlist, segments[-1])) in (*self._heard, *self._left):
            return playlist.seconds  # a cache's old copy, or a playlist that has frozen
        by_name = {_name(playlist, each): each.end for each in segments}
        return by_name.get(name) if len(by_name) == len(segments) > 1 else None

    def _by_clock(self, playlist: Playlist) -> float:
        """Return those seconds by dates, numbers or time passed. They are negative after a loss."""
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
        count = last.number + 1 - segments[0].number  # of its segments that were heard
        if 0 < count <= len(segments):
            position = segments[count - 1].end
            if is_same or count == len(segments) or abs(position - guess) <= playlist.pace:
                return position
        elif abs(count) < MOST_LINES:
            position = count * playlist.seconds / len(segments)
            if abs(position - guess) <= (tolerance if is_same else playlist.pace):
                return position
        return guess


def _name(playlist: Playlist, segment: Segment) -> str:
    """A segment's path, which outlasts a change of server or token."""
    folder = posixpath.dirname(SERVER_OR_QUERY.sub("", playlist.url))
    path = posixpath.join(folder, SERVER_OR_QUERY.sub("", segment.media.reference))
    return f"{path} {segment.media.span}"
