"""Measurements of speed, memory and quality. Run them with scripts/benchmark."""
