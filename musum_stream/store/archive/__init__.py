"""An archive: a folder with a summary of each window, and an index of windows and recordings.

docs/archive.md describes the format.
"""

from musum_stream.store.archive.reader import Archive

__all__ = ["Archive"]
