"""Turns audio into terms and phrases, so that rankers from text summarization can work on it."""

import warnings
from collections.abc import Callable, Iterable
from functools import cache

import numpy as np
from numpy.random import Generator
from threadpoolctl import ThreadpoolController

from musum_stream.core.arrays import Floats, Indices
from musum_stream.core.render import Selection
from musum_stream.core.snapshot import Snapshot
from musum_stream.methods.baselines.timbre import mfcc

TERM_SECONDS = 0.5
PHRASE_TERMS = 10
DEFAULT_VOCABULARY = 0.1  # distinct terms, as a share of all the terms in the track

Ranker = Callable[[Floats], Iterable[int]]  # from (phrases, vocabulary) counts, best phrase first

# Not blas.py's controller, which may be made before scikit-learn has loaded OpenMP.
_thread_pools = cache(ThreadpoolController)


def select(
    snapshot: Snapshot, k: int, rng: Generator, *, rank: Ranker, vocabulary: float
) -> Selection:
    """Take the best phrases until there are k frames, cutting the last one short."""
    term_frames = snapshot.settings.frames_in(TERM_SECONDS)
    counts = count_terms(find_terms(snapshot.frames.features, term_frames, vocabulary, rng))
    length = term_frames * PHRASE_TERMS
    frames = range(len(snapshot.frames))
    chosen: list[int] = []
    for phrase in rank(counts):
        chosen += frames[phrase * length : (phrase + 1) * length]
        if len(chosen) >= k:
            break
    return Selection(np.sort(chosen[:k]))


def find_terms(log_mel: Floats, term_frames: int, vocabulary: float, rng: Generator) -> Indices:
    """Label each run of `term_frames` frames by the k-means cluster of its mean cepstrum."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    starts = np.arange(0, len(log_mel), term_frames)
    cepstra = np.add.reduceat(mfcc(log_mel), starts) / np.diff([*starts, len(log_mel)])[:, None]
    size = max(1, round(vocabulary * len(cepstra)))
    # On several threads, k-means would round differently for each number of cores.
    with _thread_pools().limit(limits=1, user_api="openmp"), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # a steady sound has few terms
        return KMeans(size, random_state=rng.integers(2**32)).fit_predict(cepstra)


def count_terms(terms: Indices) -> Floats:
    """Return how often each phrase holds each term, as (phrases, vocabulary)."""
    phrases = np.arange(len(terms)) // PHRASE_TERMS
    counts = np.zeros((phrases[-1] + 1, terms.max() + 1))
    np.add.at(counts, (phrases, terms), 1)
    return counts


def tf_idf(counts: Floats) -> Floats:
    """Return each phrase as a tf-idf vector of length 1."""
    from sklearn.feature_extraction.text import TfidfTransformer

    return TfidfTransformer().fit_transform(counts).toarray()


def cosines(counts: Floats) -> Floats:
    """Return the similarity of every two different phrases."""
    vectors = tf_idf(counts)
    similarity = vectors @ vectors.T
    np.fill_diagonal(similarity, 0)  # or an outlier would rank high by its own vote
    return similarity


def best_first(scores: Floats) -> list[int]:
    """Order by falling score. Scores that differ only by rounding keep their order in time."""
    return np.argsort(-scores.round(10), kind="stable").tolist()
