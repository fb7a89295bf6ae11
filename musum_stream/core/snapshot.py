"""Everything that has been heard, frozen: what methods choose from and states store."""

from dataclasses import dataclass

from musum_stream.core.arrays import Floats
from musum_stream.core.frames import Frames
from musum_stream.core.gaussian import Gaussian, kl_divergence
from musum_stream.core.settings import Settings

DRIFT_SECONDS = 30.0


@dataclass(frozen=True, eq=False)
class Snapshot:
    settings: Settings
    model: Gaussian  # of the log-mel features of every sounding frame
    raw: Gaussian  # of their samples
    frames: Frames  # the reservoir, in time order
    recent: Floats  # the features of the last DRIFT_SECONDS of sound
    heard: float  # seconds of audio, silence included
    silent: float  # seconds of that which were silence
    missed: float  # seconds in gaps of known length, which count in the frames' times

    @property
    def sound(self) -> float:
        """Seconds of sound in the model."""
        return self.model.count * self.settings.frame_seconds

    @property
    def drift(self) -> float | None:
        """The KL between the latest sound and the whole stream, added over both directions."""
        if not len(self.recent):
            return None
        recent = Gaussian.fit(self.recent)
        return kl_divergence(recent, self.model) + kl_divergence(self.model, recent)
