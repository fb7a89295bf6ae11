"""Many tracks at once: `batch`, `evaluate`, the tables that list tracks, and the workers."""
