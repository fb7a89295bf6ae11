"""Which part of a recording is to be decoded: the track, the start, and any stretches."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from musum_stream.errors import SourceError
from musum_stream.sources.base import Block, Gap
from musum_stream.sources.decoding.shards import Shard
from musum_stream.sources.decoding.stretches import Stretches


@dataclass
class DecodeRange:
    """`start` counts down as decoding goes on, so one range can serve a chain of Ogg links."""

    start: float = 0.0  # seconds that are still to be passed over, gaps included
    track: int | None = None  # from 1; with none, the default one
    shard: Shard | None = None  # if another decoder shares the work
    stretches: Stretches | None = None  # if the file is skimmed; `start` is then 0
    counts_from_picture: bool = False  # a video's times are a player's, as a station's are not
    advice: str = ""  # set by the decoder, if there are other tracks to try

    def check_track(self, tracks: int) -> None:
        if self.track is not None and self.track > tracks:
            raise SourceError(f"there is no track {self.track}, as it has only {tracks}")

    def trim(self, items: Iterable[Block | Gap]) -> Iterator[Block | Gap]:
        """Leave out what lies before the start. A decoder that can jump gives a Gap for that."""
        for item in items:
            if not self.start:
                yield item
                continue
            start, self.start = self.start, max(self.start - (item.seconds or 0), 0)
            if isinstance(item, Gap):
                if item.seconds and item.seconds > start:
                    rest = item.seconds - start
                    yield (
                        Gap.outside_track(rest) if item.is_outside_track else Gap(rest, item.reason)
                    )
            elif (block := item.cut(round(start * item.sr))).seconds:
                yield block
