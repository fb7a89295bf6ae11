"""Work on what is already recorded: collections, comparisons, states and archives."""
