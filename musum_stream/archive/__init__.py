"""An archive: a folder with a summary of each window, and an index of windows and recordings.

Audio comes in through `sink.py`, and is read through `reader.py`. docs/archive.md has the format,
and docs/glossary.md defines the words.
"""
