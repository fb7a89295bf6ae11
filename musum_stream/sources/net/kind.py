"""Deciding whether a URL is a file or a live station, when its headers do not say.

The test is to request it twice: only a file begins with the same bytes both times.
"""

import zlib

from musum_stream.errors import SourceError
from musum_stream.sources.net.client import Client
from musum_stream.sources.net.failures import RefusalError
from musum_stream.sources.net.resolver import Body
from musum_stream.sources.net.response import Response
from musum_stream.sources.timeline import now

FINGERPRINT = 2**16  # bytes: more than a station's headers
PROBE_SECONDS = 1.5  # seconds between the two requests, in which a station's audio moves on
PROBE_STEP = 2**11  # bytes to read at a time
FAST_RATE = 2**16  # bytes a second, which is faster than any MP3 or AAC stream plays
LARGEST_BURST = 2**20  # bytes; few stations send more when a listener connects
EXPIRED = {401, 403, 410}  # what a single-use link answers to a second request


def is_file(client: Client, body: Body, insist: bool) -> bool | None:
    """Return whether `body` is a file, or None if a short probe cannot tell.

    A body that arrives at the pace of a station is requested again only if `insist` is set.
    """
    response, stream = body.response, body.response.body
    if response.has_length != response.is_icy:
        return response.has_length
    began, count, last_second = now(), 0, 0
    while (is_open := count < LARGEST_BURST and len(stream.peek(count + 1)) > count) and (
        now() < began + PROBE_SECONDS
    ):
        count += PROBE_STEP
        last_second += PROBE_STEP if now() > began + PROBE_SECONDS - 1 else 0
    if is_open:
        is_fast = last_second > FAST_RATE and stream.peek(4) != b"RIFF"
        may_be_file = insist or is_fast or _is_marked_as_file(response)
        if not may_be_file or is_silence(head := stream.peek(FINGERPRINT)):
            return None
    elif _is_marked_as_file(response) and not response.is_icy:
        return True
    else:
        head = stream.peek(count)
    client.pause(min(began + PROBE_SECONDS - now(), PROBE_SECONDS))
    try:
        with body.request_again({}) as again:
            return begins_with(again, head)
    except SourceError as error:
        is_expired = isinstance(error, RefusalError) and error.status in EXPIRED
        return (is_expired and not is_open and not stream.error) or None


def begins_with(response: Response, head: bytes) -> bool:
    """Compare the start of a body with `head`, without consuming it or waiting past a mismatch."""
    for end in range(PROBE_STEP, len(head) + PROBE_STEP, PROBE_STEP):
        response.socket.renew_deadline()
        if response.body.peek(min(end, len(head))) != head[:end]:
            return False
    return True


def is_silence(head: bytes) -> bool:
    """Detect silence, with which a station also begins with the same bytes every time."""
    return len(zlib.compress(head)) < len(head) / 8


def _is_marked_as_file(response: Response) -> bool:
    headers = response.headers
    has_ranges = headers.get("Accept-Ranges") == "bytes"
    return has_ranges or "ETag" in headers or "Content-Disposition" in headers
