"""Files on disk: audio, tags and states, and the rules for writing and replacing them."""
