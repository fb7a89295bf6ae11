"""The methods that choose a summary's audio."""

from musum_stream.methods.table import METHODS, Method, phrase_method

__all__ = ["METHODS", "Method", "phrase_method"]
