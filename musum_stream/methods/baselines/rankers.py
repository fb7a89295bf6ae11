"""Five ways to rank phrases. Each takes (phrases, vocabulary) counts, and gives the best first."""

import math
from collections.abc import Iterator

import numpy as np

from musum_stream.core.arrays import Floats
from musum_stream.methods.baselines.phrases import best_first, cosines, tf_idf
from musum_stream.methods.baselines.timbre import unit_rows

DAMPING = 0.85  # how often the random walk follows an edge, rather than jumping anywhere
RELEVANCE = 0.7  # MMR's λ


def lexrank(counts: Floats) -> list[int]:
    """By PageRank on the graph of cosines (Erkan and Radev, 2004)."""
    return best_first(_stationary(_random_walk(counts)))


def grasshopper(counts: Floats) -> Iterator[int]:
    """By the visits of a random walk that ends at any ranked phrase (Zhu et al., 2007)."""
    walk = _random_walk(counts)
    first = best_first(_stationary(walk))[0]
    yield first
    walk[first] = walk[:, first] = 0
    visits = np.linalg.inv(np.eye(len(walk)) - walk)  # [i, j]: to j, on a walk that starts at i
    visits[first] = 0
    for _ in range(len(walk) - 1):
        best = best_first(visits.sum(axis=0))[0]
        yield best
        # Take away the visits made from `best` onwards, which avoids inverting the matrix again.
        visits -= np.outer(visits[:, best], visits[best] / visits[best, best])


def lsa(counts: Floats) -> list[int]:
    """By length in the space of the leading topics, each weighted by its singular value."""
    topics, strengths, _ = np.linalg.svd(np.sign(counts), full_matrices=False)
    leading = strengths.round(10) >= (strengths[0] / 2).round(10)
    return best_first(np.linalg.norm((topics * strengths)[:, leading], axis=1))


def mmr(counts: Floats) -> Iterator[int]:
    """Near the centroid, and far from those already ranked (Carbonell and Goldstein, 1998)."""
    vectors = tf_idf(counts)
    relevance = vectors @ unit_rows(vectors.mean(axis=0))
    redundancy = np.zeros(len(vectors))
    for _ in vectors:
        best = best_first(RELEVANCE * relevance - (1 - RELEVANCE) * redundancy)[0]
        yield best
        relevance[best] = -np.inf
        redundancy = np.maximum(redundancy, vectors @ vectors[best])


def support_sets(counts: Floats) -> list[int]:
    """By how many others count it among their √n most similar (Ribeiro and de Matos, 2011)."""
    similarity = cosines(counts).round(10)
    least = np.sort(similarity, axis=1)[:, [-math.isqrt(len(counts))]]
    votes = ((similarity >= least) & (similarity > 0)).sum(axis=0)
    # Votes often tie. The mean similarity is under 1, so it decides nothing else.
    return best_first(votes + similarity.mean(axis=0))


def _random_walk(counts: Floats) -> Floats:
    """Return the chance of a step from each phrase to each."""
    edges = cosines(counts)
    edges[~edges.any(axis=1)] = 1  # from a phrase like no other, go anywhere
    return DAMPING * edges / edges.sum(axis=1, keepdims=True) + (1 - DAMPING) / len(counts)


def _stationary(walk: Floats) -> Floats:
    """Solve p = p @ walk. Adding 1 to both sides of each equation makes p sum to 1."""
    return np.linalg.solve(np.eye(len(walk)) - walk.T + 1, np.ones(len(walk)))
