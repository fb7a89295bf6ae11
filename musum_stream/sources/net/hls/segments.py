"""Fetching one HLS segment, and making sure that it is audio."""

import base64
import contextlib
import functools

import av

from musum_stream.errors import SourceError
from musum_stream.sources.decoding.bytestream import ByteStream
from musum_stream.sources.decoding.container import QUICK_PROBE, best_audio, open_container
from musum_stream.sources.decoding.tags import skip_id3
from musum_stream.sources.net import address
from musum_stream.sources.net.client import Client
from musum_stream.sources.net.hls.playlist import MediaSegment, Resource

MAX_BYTE_RATE = 2**22  # even the smallest variant may be high-definition video
LARGEST_SEGMENT = 2**26  # bytes
LONGEST_FETCH = 300.0  # seconds
# FFmpeg recognizes bare AAC or MP3 only from several frames in a row, and a segment may hold just
# one. So a short segment is repeated for the check.
SHORT_SEGMENT = 2**14  # bytes
FRAMES_TO_PROBE = 8
AES_BLOCK = 16  # bytes, as in a key


class SegmentFetcher:
    def __init__(self, client: Client) -> None:
        self._client = client
        # One key or header serves many segments.
        self._key = functools.lru_cache(2)(self._fetch_key)
        self._header = functools.lru_cache(1)(self._fetch)

    def fetch(self, base: str, segment: MediaSegment) -> tuple[bytes, bytes]:
        """Return the header that a decoder needs first, if any, and the segment itself."""
        if segment.is_gap:
            raise SourceError("its playlist marks it as a gap")
        try:
            header = self._header(base, segment.header, 0, 0) if segment.header else b""
            data = self._fetch(base, segment.media, segment.number, segment.seconds)
            # Segments of bare AAC or MP3 begin with ID3 tags that hold their timestamp.
            skip_id3(stream := ByteStream.from_bytes(data))
            data = data[stream.tell() :]
            _check_audio(header, data)
        except SourceError:
            # The key or the header may have changed, while its URL stayed the same.
            self._key.cache_clear()
            self._header.cache_clear()
            raise
        return header, data

    def _fetch(self, base: str, resource: Resource, number: int, seconds: float) -> bytes:
        span = resource.span
        max_bytes = min(int(MAX_BYTE_RATE * (1 + seconds)), LARGEST_SEGMENT)
        wanted = {"Range": f"bytes={span.start}-{span.stop - 1}"} if span else {}
        with self._client.get(address.follow(base, resource.reference), wanted) as response:
            response.socket.renew_deadline(at_least=min(3 * seconds, LONGEST_FETCH))
            if span and response.status != 206 and len(span) <= max_bytes:  # Range was ignored
                response.body.skip(span.start)
                data = b"".join(response.body.pieces(len(span)))
                if response.body.error:
                    raise response.body.error
            else:
                data = response.read_all(max_bytes)
        if (key := resource.key) is None:
            return data
        return _decrypt(data, self._key(base, key.reference), number if key.iv is None else key.iv)

    def _fetch_key(self, base: str, reference: str) -> bytes:
        key = b""
        if reference.startswith("data:"):
            with contextlib.suppress(ValueError):
                key = base64.b64decode(reference.partition(",")[2])
        else:
            key = self._fetch(base, Resource(reference, None, None), 0, 0)
        if len(key) != AES_BLOCK:
            raise SourceError("its key is not 16 bytes long")
        return key


def _decrypt(data: bytes, key: bytes, iv: int) -> bytes:
    from cryptography.hazmat.primitives import ciphers, padding

    try:
        mode = ciphers.modes.CBC(iv.to_bytes(AES_BLOCK))
        decryptor = ciphers.Cipher(ciphers.algorithms.AES(key), mode).decryptor()
        unpadder = padding.PKCS7(8 * AES_BLOCK).unpadder()
        return unpadder.update(decryptor.update(data) + decryptor.finalize()) + unpadder.finalize()
    except (OverflowError, ValueError):
        raise SourceError("its key does not decrypt it") from None


def _check_audio(header: bytes, data: bytes) -> None:
    """Refuse an error page or a cut-off MP4 fragment, which would spoil later segments too."""
    if not header and len(data) < SHORT_SEGMENT:
        data *= FRAMES_TO_PROBE
    with (
        contextlib.suppress(SourceError, av.FFmpegError),
        open_container(ByteStream.from_bytes(header + data), **QUICK_PROBE) as container,
    ):
        packets = (packet for packet in container.demux(best_audio(container)) if packet.size)
        if next(packets, None) and not (header and any(packet.is_corrupt for packet in packets)):
            return
    raise SourceError("it is damaged, or holds no audio")
