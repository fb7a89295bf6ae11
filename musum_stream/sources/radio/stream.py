"""A station's bytes, which the decoder should start on soon and hand over in few blocks."""

import contextlib

from musum_stream.errors import SourceError
from musum_stream.sources.base import Block
from musum_stream.sources.decoding import SIGNATURE, decode
from musum_stream.sources.decoding.bytestream import ByteStream

SHORT_PROBE = 2**13  # bytes
PACKETS_A_BLOCK = 6  # about 0.15 s, which is the most that a stall holds back


class StationStream(ByteStream):
    _packets = 0

    def shorten_probe(self) -> None:
        """Joined in mid-frame, FFmpeg is never sure of the format, and waits for its whole probe.

        That is 16 s at 32 kbit/s. A short probe misjudges one stream in thirty, so it is tried out.
        """
        if SIGNATURE.match(self.peek(8)):
            return
        sample = ByteStream.from_pieces(iter([self.peek(SHORT_PROBE)]))
        sample.probe_size = SHORT_PROBE
        with contextlib.suppress(SourceError):
            if Block in set(map(type, decode(sample))):
                self.probe_size = SHORT_PROBE

    def may_wait(self) -> bool:
        """A block for every packet would wake the listener fifty times a second."""
        self._packets += 1
        return self._packets % PACKETS_A_BLOCK == 0 and super().may_wait()
