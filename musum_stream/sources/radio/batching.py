"""Fewer, longer blocks: one for each packet would wake the listener fifty times a second."""

from musum_stream.sources.decoding.bytestream import ByteStream

PACKETS_A_BLOCK = 6  # about 0.15 s, which is the most that a stall holds back


class BatchingStream(ByteStream):
    """The decoder asks `may_wait` after each packet, and hands over its audio on a yes."""

    _packets = 0

    def may_wait(self) -> bool:
        self._packets += 1
        return self._packets % PACKETS_A_BLOCK == 0 and super().may_wait()
