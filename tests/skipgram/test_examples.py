"""Subsampling, windows, negatives and paths, as the device makes them."""

import itertools
from collections import Counter

import numpy as np
import pytest

import course
from course.skipgram import huffman_paths
from course.skipgram.examples import Sampler
from course.skipgram.objective import Objective
from course.skipgram.subsampling import keep_chances, subsample
from tests.skipgram.texts import glosses


def draw(text, counts, *, window=5, sharing=1, negative=5, hs=False, workers=1, cuts=()):
    """Every example of a text that is not empty, as NumPy arrays."""
    text = course.tensor(text, np.int32)
    objective = Objective(np.asarray(counts), negative, hs)
    sampler = Sampler(objective, window, sharing, len(text) * 2 * window + workers)
    edges = [0, *cuts, sampler.span(text, workers)]
    rounds = [
        [array.numpy() for array in sampler.draw(text, workers, start, stop, (1, 2 + start))]
        for start, stop in itertools.pairwise(edges)
    ]
    inputs, outputs, signs = map(np.concatenate, zip(*rounds, strict=True))
    return [array[inputs[:, 0] >= 0] for array in (inputs, outputs, signs)]


def contexts(inputs, outputs, _signs):
    found = {}
    for row, centre in zip(inputs.tolist(), outputs[:, 0].tolist(), strict=True):
        found.setdefault(centre, []).extend(word for word in row if word >= 0)
    return {centre: sorted(words) for centre, words in found.items()}


def test_the_chance_of_survival_is_gensims():
    gensim = pytest.importorskip("gensim")
    corpus = glosses(2000)
    peer = gensim.models.Word2Vec(min_count=5, sample=1e-3)
    peer.build_vocab(list(corpus.sentences()))
    counts = corpus.counts[corpus.counts >= 5]
    assert sorted(corpus.words[: len(counts)]) == sorted(peer.wv.index_to_key)
    expected = [peer.wv.get_vecattr(w, "sample_int") / 2**32 for w in corpus.words[: len(counts)]]
    np.testing.assert_allclose(keep_chances(counts, 1e-3), expected, rtol=1e-6)


def test_subsampling_real_text(backend):
    corpus = glosses(5000)
    counts = corpus.counts[corpus.counts >= 5]
    chances, tokens = keep_chances(counts, 1e-3), course.tensor(corpus.tokens)
    kept = subsample(tokens, course.tensor(chances), 7).numpy()

    remaining = iter(corpus.tokens.tolist())
    assert all(token in remaining for token in kept.tolist()), "the order has changed"
    assert (kept == -1).sum() == 5000
    survivors = np.bincount(kept[kept >= 0])
    assert len(survivors) == len(counts)
    assert (
        abs(survivors - counts * chances) <= 4 * np.sqrt(counts * chances * (1 - chances))
    ).all()
    assert not np.array_equal(subsample(tokens, course.tensor(chances), 8), kept)


@pytest.mark.parametrize(("window", "sharing"), [(1, 2), (4, 1), (4, 8), (13, 10)])
def test_a_window_has_one_reach_and_stays_in_its_sentence(backend, window, sharing):
    text = np.arange(700)
    text[[3, 5, 6, 300, 320]] = -1  # word 4 is alone in its sentence
    found = contexts(*draw(text, [1] * 700, window=window, sharing=sharing, workers=3, cuts=[10]))
    sentence = np.cumsum(text < 0)
    assert set(found) == set(text[text >= 0]) - {4}
    for centre, words in found.items():
        reach = max(abs(word - centre) for word in words)
        near = (abs(text - centre) <= reach) & (sentence == sentence[centre]) & (text >= 0)
        assert reach <= window
        assert words == [word for word in text[near] if word != centre]


def test_every_reach_is_as_likely(backend):
    found = contexts(*draw(np.arange(5010), [1] * 5010, sharing=10))
    sizes = Counter(len(found[centre]) for centre in range(5, 5005))
    assert sorted(sizes) == [2, 4, 6, 8, 10]
    assert all(abs(count - 1000) < 120 for count in sizes.values())


def test_noise_follows_the_counts_to_the_power_of_three_quarters(backend):
    _, outputs, signs = draw(np.full(3000, 1), [10_000, 256, 81, 16, 1], window=1, negative=7)
    assert (outputs[:, 0] == 1).all() and (signs[:, 0] == 1).all()
    assert (signs[:, 1:8] <= 0).all() and not signs[:, 8:].any()
    drawn = np.bincount(np.where(signs == 0, 1, outputs)[:, 1:8].ravel())  # 1 was dropped
    expected = np.array([1000, 64, 27, 8, 1]) / 1100 * drawn.sum()
    assert (abs(drawn - expected) < 4 * np.sqrt(expected)).all()
    assert not (outputs[signs < 0] == 1).any()


def test_each_pair_has_negatives_of_its_own(backend):
    _, outputs, _ = draw(np.arange(200), [1] * 1000)
    assert len(np.unique(outputs, axis=0)) == len(outputs) > 1000


@pytest.mark.parametrize("negative", [0, 2])
def test_the_centre_word_supplies_the_path(backend, negative):
    counts = 2 ** np.arange(9)[::-1]
    _, outputs, signs = draw(np.arange(9), counts, window=1, sharing=2, negative=negative, hs=True)
    first_column, first_row = (3, 9) if negative else (0, 0)
    for word, (path, code) in enumerate(zip(*huffman_paths(counts), strict=True)):
        rows, answers = outputs[word, first_column:], signs[word, first_column:]
        assert (rows[answers != 0] - first_row).tolist() == path[path >= 0].tolist()
        assert answers[answers != 0].tolist() == (1 - 2 * code[path >= 0]).tolist()
