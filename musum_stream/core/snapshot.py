"""Everything that has been heard, frozen: what methods choose from and states store."""

from dataclasses import dataclass

from musum_stream.core.arrays import Floats
from musum_stream.core.drift import Drift
from musum_stream.core.frames import Frames
from musum_stream.core.gaussian import Gaussian
from musum_stream.core.settings import Settings


@dataclass(frozen=True, eq=False)
class Snapshot:
    settings: Settings
    model: Gaussian  # of the log-mel features of every sounding frame
    raw: Gaussian  # of their samples
    frames: Frames  # the reservoir, in time order
    recent: Floats  # the features of the latest sound, for the drift
    heard: float  # seconds of audio, silence included
    silent: float  # seconds of that which were silence
    missed: float  # seconds in gaps of known length, which count in the frames' times

    @property
    def sound(self) -> float:
        """Seconds of sound in the model."""
        return self.model.count * self.settings.frame_seconds

    @property
    def drift(self) -> Drift:
        return Drift(self.settings, self.model, self.recent)
