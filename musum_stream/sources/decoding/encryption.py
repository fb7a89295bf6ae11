"""Recognizing encrypted audio, which FFmpeg opens and then decodes to errors or to noise."""

from itertools import islice

import av

from musum_stream.errors import SourceError
from musum_stream.sources.base import Gap
from musum_stream.sources.decoding.packets import PacketDecoder, Packets

ENCRYPTED = "it is encrypted (protected by DRM), so it needs the player that it was sold for"
CODEC_TAGS = {"aavd", "drms", "enca"}  # Audible's, iTunes', and that of any other MP4
# A clear start lasts seconds, and these last minutes. To check all adds 15% to the decoding.
CHECKED_PACKETS = 10_000


def check_not_encrypted(audio: av.AudioStream) -> None:
    """Refuse a track whose header says that it is encrypted."""
    is_mp4 = "mp4" in audio.container.format.name
    if (
        (is_mp4 and audio.codec_context.codec_tag in CODEC_TAGS)
        or "enc_key_id" in audio.metadata  # Matroska and WebM
        or (audio.container.format.name == "asf" and _is_protected(audio.container.metadata))
    ):
        raise SourceError(ENCRYPTED)


def until_encrypted(packets: Packets, decoder: PacketDecoder) -> Packets:
    """Yield an MP4's packets while they are clear. Common Encryption may spare the first ones."""
    packets = iter(packets)
    for packet in islice(packets, CHECKED_PACKETS):
        if not isinstance(packet, Gap) and packet.has_sidedata("encryption_info"):
            if not decoder.seconds:
                raise SourceError(ENCRYPTED)
            yield Gap(None, "the rest is encrypted")
            return
        yield packet
    yield from packets


def _is_protected(tags: dict[str, str]) -> bool:
    return tags.get("encryption", "").startswith("ASF") or "ASF_Protection_Type" in tags
