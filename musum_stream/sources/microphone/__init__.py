"""Audio from a microphone or a line input."""
