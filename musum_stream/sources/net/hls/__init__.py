"""HTTP Live Streaming. We fetch the segments ourselves, as FFmpeg silently skips missing ones."""
