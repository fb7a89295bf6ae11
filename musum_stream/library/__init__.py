"""The library: `summarize`, `Transform` and `compare`, and the pass over a source that they share.

Begin with `summarize.py`.
"""
