"""A video's clock. Players count from the start of the film, and its audio may begin later."""

from dataclasses import dataclass
from typing import Self

import av
from av.container import InputContainer
from av.stream import Disposition


@dataclass(frozen=True)
class Film:
    """The times of a container that has a moving picture, in seconds."""

    zero: float  # the timestamp that a player shows as 0:00
    length: float  # from then on; 0 if it is not stated

    @classmethod
    def of(cls, container: InputContainer) -> Self | None:
        """Return None for audio alone, whose first timestamp means nothing. A cover is no film."""
        pictures = container.streams.video
        is_film = any(Disposition.attached_pic not in each.disposition for each in pictures)
        if not is_film or container.start_time is None:
            return None
        zero, length = container.start_time / av.time_base, (container.duration or 0) / av.time_base
        if "matroska" in container.format.name and length > zero:  # FFmpeg writes its end there
            length -= zero
        return cls(zero, length)
