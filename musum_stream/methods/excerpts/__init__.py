"""The `excerpts` method: a few pieces of some seconds each, for networks and listeners."""
