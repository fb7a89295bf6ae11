"""Chained Ogg, as radio sends it and `cat` makes it.

Links may differ in codec, quality, rate and channels. FFmpeg then fails, or decodes noise, so
each link is handed to it as a file of its own.
"""

import math
from collections.abc import Iterator

from musum_stream.errors import SourceError, UsageError
from musum_stream.sources.base import Block, Gap
from musum_stream.sources.decoding.bytestream import ByteStream
from musum_stream.sources.decoding.container import PacketFilter, decode_container
from musum_stream.sources.decoding.decode_range import DecodeRange

CAPTURE = b"OggS\0"
HEADER = 27  # bytes; the last counts the segment lengths that follow
FIRST_PAGE = 0x02


def decode_ogg(
    stream: ByteStream, wanted: DecodeRange, keep: PacketFilter
) -> Iterator[Block | Gap]:
    is_first = True
    while stream.peek(1):
        losses: list[Gap] = []
        link = ByteStream.from_pieces(_link_pages(stream, losses))
        try:
            yield from decode_container(link, stream, wanted, keep)
            link.skip(math.inf)
        except (SourceError, UsageError) as error:
            # A station's link may last for hours, so only a file is searched for a second one.
            if is_first and not (stream.seekable() and _has_more(link, stream)):
                raise
            cause = f" ({str(error).rstrip('.')})" if str(error) else ""
            yield Gap(None, f"a link of the Ogg chain could not be decoded{cause}")
            link.skip(math.inf)
        else:
            yield from losses[-1:]
        is_first = False


def _has_more(link: ByteStream, stream: ByteStream) -> bool:
    link.skip(math.inf)
    return bool(stream.peek(1))


def _link_pages(stream: ByteStream, losses: list[Gap]) -> Iterator[bytes]:
    """Yield pages up to the first page of the next link."""
    in_body = False  # a link with several tracks opens with a first page for each
    while header := stream.peek(HEADER):
        if len(header) < HEADER or not header.startswith(CAPTURE):
            next_page = header.find(CAPTURE[0], 1)
            yield stream.read(next_page if next_page > 0 else len(header))
            continue
        if not header[5] & FIRST_PAGE:
            in_body = True
        elif in_body:
            return
        segments = stream.peek(HEADER + header[-1])[HEADER:]
        length = HEADER + header[-1] + sum(segments)
        page = stream.peek(length)
        # A link that was cut in mid-page must not swallow the start of the next.
        next_link = page.find(CAPTURE + bytes([FIRST_PAGE]), 1) if in_body else -1
        if next_link > 0 or len(page) < length:
            losses.append(Gap(None, "the Ogg stream is cut off in the middle of a page"))
        yield stream.read(next_link if next_link > 0 else len(page))
