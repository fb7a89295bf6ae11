"""A station's bytes, which the decoder should hand over in few blocks."""

from musum_stream.sources.decoding.bytestream import ByteStream

PACKETS_A_BLOCK = 6  # about 0.15 s, which is the most that a stall holds back


class StationStream(ByteStream):
    _packets = 0

    def may_wait(self) -> bool:
        """A block for every packet would wake the listener fifty times a second."""
        self._packets += 1
        return self._packets % PACKETS_A_BLOCK == 0 and super().may_wait()
