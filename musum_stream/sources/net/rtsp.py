"""One session with an RTSP camera or microphone. FFmpeg speaks the protocol, over TCP."""

import errno
import ssl
from collections.abc import Generator, Iterator
from contextlib import suppress

import av
import certifi
from av.container import InputContainer

from musum_stream.errors import MusumError, SourceError
from musum_stream.sources.base import Block, Gap
from musum_stream.sources.decoding.container import ANY_TAGS, QUICK_PROBE, best_audio, keep_only
from musum_stream.sources.decoding.packets import PacketDecoder, Packets
from musum_stream.sources.net import address
from musum_stream.sources.net.client import Client
from musum_stream.sources.net.connection import DEADLINE
from musum_stream.sources.net.failures import CLOSED, READ_TIMEOUT, STALLED

OPTIONS = QUICK_PROBE | {
    "rtsp_transport": "tcp",  # UDP loses packets, and does not pass firewalls
    "protocol_whitelist": "tcp,tls",
    "user_agent": "musum-stream",
    "tls_verify": "1",
}
MAX_UNDECODED = 2000  # packets: most of a minute
UNDECODABLE = "its audio cannot be decoded"


class Rtsp:
    """Yields audio until the session fails, and then raises the cause."""

    hold = 0.5  # seconds of audio in a block

    def __init__(self, client: Client, url: str) -> None:
        self._client = client
        self._cause = CLOSED
        self._undecoded = 0
        self._items = self._play(url)
        # A camera can accept the session and send nothing, so wait for the first audio.
        self._first = client.run_in_thread(self._items.__next__)

    def __iter__(self) -> Iterator[Block | Gap]:
        try:
            yield self._first
            while True:
                yield self._client.run_in_thread(self._items.__next__, timeout=None)
        finally:
            with suppress(ValueError):  # it is still waiting, on a thread that was left behind
                self._items.close()

    def may_wait(self) -> bool:
        return True

    def _play(self, url: str) -> Generator[Block | Gap]:
        try:
            with _open(url) as container:
                audio = keep_only(container, best_audio(container))
                # Cameras' timestamps jump as their clocks are set. Our clock measures losses.
                decoder = PacketDecoder(audio, self, timed=False)
                for item in decoder.decode(self._packets(container.demux(audio))):
                    yield item
                    self._undecoded = 0
        except av.FFmpegError as error:
            self._cause = _describe(error)
        except MusumError as error:
            self._cause = str(error).rstrip(".") or UNDECODABLE
        raise SourceError(self._cause)

    def _packets(self, packets: Packets) -> Packets:
        """On an error, stop instead of raising, so that the decoder flushes its buffered audio."""
        try:
            for packet in packets:
                yield packet
                self._undecoded += 1
                if self._undecoded > MAX_UNDECODED:
                    self._cause = UNDECODABLE
                    return
        except av.FFmpegError as error:
            self._cause = _describe(error)


def _open(url: str) -> InputContainer:
    def open_with(options: dict[str, str]) -> InputContainer:
        return av.open(url, "r", "rtsp", container_options=options, timeout=DEADLINE, **ANY_TAGS)

    url = address.split(url).geturl()  # FFmpeg knows a scheme only in lower case
    authorities = ssl.get_default_verify_paths().cafile or certifi.where()  # heeds SSL_CERT_FILE
    options = OPTIONS | {"ca_file": authorities, "timeout": str(int(READ_TIMEOUT * 1e6))}
    try:
        return open_with(options | {"allowed_media_types": "audio"})
    except (av.HTTPBadRequestError, av.HTTPOtherClientError, av.HTTPServerError):
        # The camera has no audio, or sends it only together with video.
        return open_with(options)


def _describe(error: av.FFmpegError) -> str:
    """Return the cause of an error, whose own text quotes the URL."""
    match error:
        case av.HTTPUnauthorizedError():
            return "RTSP 401: the login is missing or wrong"
        case av.ExitError() | TimeoutError():
            return STALLED
        case av.FFmpegError(errno=138):  # ETIMEDOUT on Windows, where FFmpeg misses a refusal too
            return "connection refused, or timed out"
        case av.EOFError():
            return CLOSED
        case OSError(errno=errno.EIO):  # all that FFmpeg says of TLS
            return "the connection failed, or its TLS certificate is not trusted"
    return (error.strerror or "the connection failed").replace("Server returned", "RTSP")
