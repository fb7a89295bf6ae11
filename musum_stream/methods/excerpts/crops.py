"""Crops: pieces of about 3 s that are placed without analysing the audio.

Lengths and gaps are whole frames. Each function returns the starts and the stops, in samples.
"""

import numpy as np
from numpy.random import Generator

from musum_stream.core.arrays import Indices
from musum_stream.methods.excerpts.candidates import CandidateAudio

CROP = 3.0  # seconds


def count_for(length: int, sr: int) -> int:
    """Return how many crops make a summary of `length` samples."""
    return max(round(length / CROP / sr), 1)


def equal_lengths(audio: CandidateAudio, length: int) -> Indices:
    """Divide `length` samples among crops, and return the frames in each."""
    frames = length // audio.frame
    count = min(count_for(length, audio.sr), frames)
    return np.diff(np.arange(count + 1) * frames // count)


def evenly(audio: CandidateAudio, lengths: Indices) -> tuple[Indices, Indices]:
    """Centre each crop in one of as many equal parts of the audio."""
    count, spare = len(lengths), len(audio) // audio.frame - lengths.sum()
    return _place(audio, lengths, (2 * np.arange(count) + 1) * spare // (2 * count))


def randomly(audio: CandidateAudio, lengths: Indices, rng: Generator) -> tuple[Indices, Indices]:
    """Place crops at random, in order and without overlap."""
    spare = len(audio) // audio.frame - lengths.sum()
    return _place(audio, lengths, np.sort(rng.integers(spare + 1, size=len(lengths))))


def _place(audio: CandidateAudio, lengths: Indices, skipped: Indices) -> tuple[Indices, Indices]:
    """`skipped` is the total of the unused frames before each crop."""
    stops, lengths = (np.cumsum(lengths) + skipped) * audio.frame, lengths * audio.frame
    # A crop that runs into the next segment would be cut in two, so it moves back if it has room.
    segments = audio.segment_at(stops - lengths)
    moved = np.minimum(stops, audio.edges[segments + 1])
    earliest = np.maximum(audio.edges[segments], np.append(0, stops[:-1]))
    stops = np.where(moved - lengths >= earliest, moved, stops)
    return stops - lengths, stops
