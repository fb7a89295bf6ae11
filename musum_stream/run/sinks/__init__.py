"""Where a run's results are stored: in files, or in an archive."""
