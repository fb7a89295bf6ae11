"""Finding the tracks or windows that sound alike."""
