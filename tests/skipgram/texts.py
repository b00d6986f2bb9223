"""Small corpora."""

import functools
import itertools
import lzma

import numpy as np

from course.data import bundled, read_corpus


@functools.cache
def glosses(count):
    """The first entries of the bundled WordNet."""
    with lzma.open(bundled("wordnet.txt.xz"), "rt", encoding="utf-8") as file:
        return read_corpus(line.split() for line in itertools.islice(file, count))


@functools.cache
def glosses_about(words):
    """The entries that mention one of these."""
    with lzma.open(bundled("wordnet.txt.xz"), "rt", encoding="utf-8") as file:
        return read_corpus(entry for entry in map(str.split, file) if not words.isdisjoint(entry))


def topics(sentences=300):
    """Each sentence draws on one of four topics: the words a0 to a5, b0 to b5, and so on."""
    rng = np.random.default_rng(0)
    chosen = rng.choice(list("abcd"), sentences)
    return [[f"{topic}{n}" for n in rng.integers(0, 6, 10)] for topic in chosen]


def assert_topics_found(vectors):
    assert len(vectors) == 24
    for word in vectors:
        nearest = vectors.most_similar(word, topn=6)
        assert [other[0] for other, _ in nearest[:5]] == [word[0]] * 5
        assert nearest[4][1] > nearest[5][1] + 0.2
