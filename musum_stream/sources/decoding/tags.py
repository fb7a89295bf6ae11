"""Tags that sit among the audio, which FFmpeg would decode or report as damage."""

import av

from musum_stream.sources.base import Gap
from musum_stream.sources.decoding.bytestream import ByteStream
from musum_stream.sources.decoding.packets import Packets

TAG_HEAD = 24  # bytes that tag_length needs
LONGEST_PADDING = 4096


def tag_length(head: bytes) -> int:
    """Return the length of the ID3, APE or Lyrics3 tag that `head` begins, or 0."""
    if head[:4] in (b"ID3\2", b"ID3\3", b"ID3\4") and len(head) >= 10:
        size = sum((byte & 0x7F) << 7 * i for i, byte in enumerate(reversed(head[6:10])))
        return size + (20 if head[5] & 0x10 else 10)
    if head.startswith(b"APETAGEX") and len(head) >= TAG_HEAD:
        is_header = head[23] & 0x20
        return 32 + (int.from_bytes(head[12:16], "little") if is_header else 0)
    if head.startswith(b"LYRICSBEGIN"):
        return head.find(b"LYRICS200") + 9 if b"LYRICS200" in head else len(head)
    return 128 if head.startswith(b"TAG") else 0


def skip_id3(stream: ByteStream) -> None:
    """Move past any ID3 tags that come next."""
    while stream.peek(3) == b"ID3" and (length := tag_length(stream.peek(10))):
        stream.skip(length)


def without_tags(packets: Packets) -> Packets:
    """Strip tags and padding from MP3 packets. Joined files have them in the middle."""
    left = 0  # bytes of a tag that are still to come
    for packet in packets:
        if isinstance(packet, Gap) or not packet.size or (not left and _has_sync(packet)):
            yield packet
            continue
        data = bytes(packet)
        while data and (left := left or tag_length(data)):
            data, left = data[left:], max(left - len(data), 0)
        if audio := data.lstrip(b"\0"):
            if len(data) - len(audio) > LONGEST_PADDING:
                yield Gap(None, f"{len(data) - len(audio):,} bytes are blank")
            stripped = av.Packet(audio)
            stripped.duration = packet.duration or 0
            yield stripped


def _has_sync(packet: "av.Packet[av.AudioStream]") -> bool:
    return memoryview(packet)[0] == 0xFF
