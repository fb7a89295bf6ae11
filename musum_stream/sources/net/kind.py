"""Telling a file from a station, when neither states its length.

Only a file begins with the same bytes when it is asked for again.
"""

import zlib

from musum_stream.errors import SourceError
from musum_stream.sources.net.client import Client
from musum_stream.sources.net.failures import RefusalError
from musum_stream.sources.net.resolver import Body
from musum_stream.sources.net.response import Response
from musum_stream.sources.timeline import now

FINGERPRINT = 2**16  # bytes: more than a station's headers
LOOK = 1.5  # seconds of reading ahead, in which a station's start moves on
GLANCE = 2**11  # bytes
BEYOND_LOSSY = 2**16  # bytes a second; 320 kbit/s are 40,000
BEYOND_BURST = 2**20  # bytes, which few stations send at once
SPENT = {401, 403, 410}  # what a link that works once says the second time


def is_file(client: Client, body: Body, insist: bool) -> bool | None:
    """Tell before listening. None means that it may be either, as far as a short look shows.

    What comes at a station's pace is asked for again only with `insist`.
    """
    response, stream = body.response, body.response.body
    if response.has_length != response.is_icy:
        return response.has_length
    began, count, last_second = now(), 0, 0
    while (is_open := count < BEYOND_BURST and len(stream.peek(count + 1)) > count) and (
        now() < began + LOOK
    ):
        count += GLANCE
        last_second += GLANCE if now() > began + LOOK - 1 else 0
    if is_open:
        is_brisk = last_second > BEYOND_LOSSY and stream.peek(4) != b"RIFF"
        is_suspect = insist or is_brisk or _is_marked_as_file(response)
        if not is_suspect or is_silence(head := stream.peek(FINGERPRINT)):
            return None
    elif _is_marked_as_file(response) and not response.is_icy:
        return True
    else:
        head = stream.peek(count)
    client.pause(min(began + LOOK - now(), LOOK))
    try:
        with body.ask_again({}) as again:
            return begins_with(again, head)
    except SourceError as error:
        is_spent = isinstance(error, RefusalError) and error.status in SPENT
        return (is_spent and not is_open and not stream.error) or None


def begins_with(response: Response, head: bytes) -> bool:
    """Look no further than the first difference, and leave the bytes unread."""
    for end in range(GLANCE, len(head) + GLANCE, GLANCE):
        response.socket.renew_deadline()
        if response.body.peek(min(end, len(head))) != head[:end]:
            return False
    return True


def is_silence(head: bytes) -> bool:
    """A silent station begins the same every time, too."""
    return len(zlib.compress(head)) < len(head) / 8


def _is_marked_as_file(response: Response) -> bool:
    headers = response.headers
    has_ranges = headers.get("Accept-Ranges") == "bytes"
    return has_ranges or "ETag" in headers or "Content-Disposition" in headers
