"""All that is kept on disk: who may replace what, names, locks, formats and retention."""
