"""Months of listening in one folder: a row for each window, and its summary.

docs/archive.md describes the format.
"""

from musum_stream.store.archive.reader import Archive

__all__ = ["Archive"]
