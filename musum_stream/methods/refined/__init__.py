"""The `refined` method: short runs of frames, for analyses of frame statistics."""
