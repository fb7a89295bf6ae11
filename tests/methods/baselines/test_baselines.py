"""Each baseline against an independent answer."""

import librosa
import networkx
import numpy as np
import pytest
from signals import music, tone
from sklearn.metrics.pairwise import cosine_similarity

from musum_stream import Summarizer
from musum_stream.errors import UsageError
from musum_stream.methods.baselines import phrases, rankers, timbre
from musum_stream.methods.table import RANKERS, phrase_method

FRAME = 1102
SR = 22050


def summarizer_of(y):
    summarizer = Summarizer(SR, whole_track=True)
    summarizer.update(y)
    return summarizer


def frame_numbers(summary):
    return np.rint(summary.times * SR / FRAME).astype(int).tolist()


@pytest.fixture(params=range(4))
def counts(request):
    """Fifteen phrases of ten terms, from a vocabulary of twelve."""
    rng = np.random.default_rng(request.param)
    return rng.multinomial(10, rng.dirichlet(np.full(12, 0.3), 15)).astype(float)


def weighted(counts):
    return counts * (1 + np.log((1 + len(counts)) / (1 + (counts > 0).sum(axis=0))))


def graph(counts):
    edges = cosine_similarity(weighted(counts)) * (1 - np.eye(len(counts)))
    return networkx.from_numpy_array(edges, create_using=networkx.DiGraph)


@pytest.mark.parametrize(("method", "first"), [("beginning", 0), ("middle", 40), ("end", 80)])
def test_sections_are_placed_after_trimming_silence(method, first):
    sound = music(6)[: 100 * FRAME]
    y = np.concatenate([np.zeros(30 * FRAME), sound, np.zeros(7 * FRAME)])
    summary = summarizer_of(y).summary(1, method)
    assert np.array_equal(summary.y, sound[first * FRAME : (first + 20) * FRAME])


def test_even_takes_the_middle_of_equal_stretches():
    summary = summarizer_of(music(6)[: 100 * FRAME]).summary(0.2, "even")
    assert frame_numbers(summary) == [12, 37, 62, 87]


@pytest.mark.parametrize("whole_track", [False, True])
def test_crops_are_3_s_from_the_middle_of_equal_parts(whole_track):
    summarizer = Summarizer(2000, target_sr=2000, method="crops", whole_track=whole_track)
    summarizer.update(np.random.default_rng(0).normal(size=99 * 2000))
    np.testing.assert_allclose(summarizer.summary(9).spans, [(15, 18), (48, 51), (81, 84)])


@pytest.mark.parametrize("method", ["crops", "random-crops"])
def test_crops_of_a_long_stream_are_whole_and_come_from_all_over_it(method):
    summarizer = Summarizer(2000, target_sr=2000, method=method, lean=True)
    summarizer.update(np.random.default_rng(0).normal(size=3000 * 2000))
    spans = np.array(summarizer.summary(30).spans)
    np.testing.assert_allclose(np.diff(spans).ravel(), [3] * 10)
    assert (np.diff(spans.ravel()) > 0).all()
    assert np.ptp(spans) > 1500


def test_random_reaches_every_frame_equally_often():
    summarizer = summarizer_of(music(1))
    picks = [frame_numbers(summarizer.summary(0.25, "random", seed)) for seed in range(200)]
    assert np.abs(np.bincount(np.ravel(picks), minlength=20) - 50).max() < 25  # 4 deviations


def test_cepstra_are_librosas_without_the_level():
    log_mel = summarizer_of(music(2)).snapshot().frames.features
    expected = librosa.feature.mfcc(S=log_mel.T, n_mfcc=13).T[:, 1:]
    assert np.allclose(timbre.mfcc(log_mel), expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_avs_finds_the_section_that_the_whole_similarity_matrix_gives(seed):
    summarizer = summarizer_of(music(15, seed=seed))
    matrix = cosine_similarity(timbre.mfcc(summarizer.snapshot().frames.features))
    best = max(range(len(matrix) - 39), key=lambda start: matrix[start : start + 40].mean())
    assert frame_numbers(summarizer.summary(2, "avs")) == list(range(best, best + 40))


def test_lexrank_is_pagerank(counts):
    scores = networkx.pagerank(graph(counts), alpha=0.85, tol=1e-13, max_iter=1000)
    assert rankers.lexrank(counts) == sorted(scores, key=scores.get, reverse=True)


def test_grasshopper_matches_inverting_afresh_at_each_step(counts):
    walk = networkx.google_matrix(graph(counts), alpha=0.85)
    ranked = [np.argmax(np.linalg.matrix_power(walk, 500)[0])]
    while rest := [i for i in range(len(counts)) if i not in ranked]:
        visits = np.linalg.inv(np.eye(len(rest)) - walk[np.ix_(rest, rest)]).mean(axis=0)
        ranked.append(rest[np.argmax(visits)])
    assert list(rankers.grasshopper(counts)) == ranked


def test_lsa_ignores_weak_topics_and_how_often_a_term_comes():
    # Three topics that share no term, with singular values of 2, √10 and √24.
    counts = np.zeros((14, 9))
    counts[0, :4] = 1  # the longest phrase, but 2 is under half of √24
    counts[1:6, 4:6] = 5  # length √2
    counts[6:, 6:] = 1  # length √3
    assert rankers.lsa(counts) == [*range(6, 14), *range(1, 6), 0]


def test_mmr_matches_its_definition(counts):
    vectors = weighted(counts) / np.linalg.norm(weighted(counts), axis=1, keepdims=True)
    relevance = cosine_similarity(vectors, [vectors.mean(axis=0)])[:, 0]
    similarity = cosine_similarity(vectors)
    ranked = []

    def margin(i):
        return 0.7 * relevance[i] - 0.3 * max((similarity[i, j] for j in ranked), default=0)

    while rest := [i for i in range(len(counts)) if i not in ranked]:
        ranked.append(max(rest, key=margin))
    assert list(rankers.mmr(counts)) == ranked


def test_support_sets_counts_the_sets_that_hold_each_phrase(counts):
    similarity = cosine_similarity(weighted(counts))
    votes = np.zeros(len(counts))
    for i, row in enumerate(similarity):
        others = [j for j in np.argsort(-row) if j != i and row[j] > 0]
        votes[others[:3]] += 1
    assert votes[rankers.support_sets(counts)].tolist() == sorted(votes, reverse=True)


def test_terms_tell_sounds_apart():
    pattern = [0, 0, 1, 0, 1, 1, 1, 0, 0, 1] * 2
    y = np.concatenate([tone(1, hz=[300, 4000][each])[: 10 * FRAME] for each in pattern])
    features = summarizer_of(y).snapshot().frames.features
    terms = phrases.find_terms(features, 10, 0.1, np.random.default_rng(0))
    assert (terms != terms[0]).tolist() == pattern


def test_phrases_play_in_time_order_and_the_last_ranked_is_cut():
    snapshot = summarizer_of(music(20)).snapshot()
    rng = np.random.default_rng(0)
    chosen = phrases.select(snapshot, 130, rng, rank=lambda _: [3, 1, 0, 2], vocabulary=0.1)
    assert chosen.indices.tolist() == [*range(100, 130), *range(300, 400)]


@pytest.mark.parametrize("name", RANKERS)
def test_rankers_prefer_the_theme_to_an_odd_opening(name):
    hiss = 0.1 * np.random.default_rng(0).standard_normal(100 * FRAME)
    theme = np.tile(music(6)[: 100 * FRAME], 4)
    assert min(frame_numbers(summarizer_of(np.concatenate([hiss, theme])).summary(5, name))) >= 100


@pytest.mark.parametrize("vocabulary", [0, 1.5, float("nan")])
def test_an_impossible_vocabulary_is_refused(vocabulary):
    with pytest.raises(UsageError, match="vocabulary"):
        phrase_method("lsa", vocabulary)
