"""The detectors, one for each kind of alert."""

from musum_stream.alerts.detectors.level import FLOOR

__all__ = ["FLOOR"]
