import numpy as np
import pytest

import course
from course.skipgram import Word2Vec, WordVectors
from tests.compare import assert_close, normal
from tests.skipgram.texts import topics

pytest.importorskip("ipywidgets")

WORDS = ["king", "man", "woman", "queen", "x-ray", "Paris", "$a^$", *map(str, range(5))]
VECTORS = WordVectors(WORDS, normal(12, 4))


def test_the_map_is_the_principal_plane_of_the_unit_vectors():
    decomposition = pytest.importorskip("sklearn.decomposition")
    units = VECTORS.matrix / np.linalg.norm(VECTORS.matrix, axis=1, keepdims=True)
    places = np.array([*course.widgets.WordMap(VECTORS).places.values()])
    assert_close(abs(places), abs(decomposition.PCA(2).fit_transform(units)), 1e-4)


@pytest.mark.parametrize(
    ("query", "positive", "negative"),
    [
        ("king - man + woman", ["king", "woman"], ["man"]),
        (" King−man+WOMAN ", ["king", "woman"], ["man"]),
        ("king -man woman", ["king", "woman"], ["man"]),
        ("x-ray - Paris", ["x-ray"], ["Paris"]),
        ("$a^$", ["$a^$"], []),
    ],
)
def test_a_query_is_answered_as_gensim_answers_it(query, positive, negative):
    peer = pytest.importorskip("gensim").models.KeyedVectors(4)
    peer.add_vectors(WORDS, VECTORS.matrix)
    word_map = course.widgets.WordMap(VECTORS)
    word_map.set(query=query)
    expected = peer.most_similar(positive, negative, topn=8)
    assert [word for word, _ in word_map.neighbours] == [word for word, _ in expected]


def test_an_unknown_word_gets_a_suggestion_and_no_stale_neighbours():
    word_map = course.widgets.WordMap(VECTORS)
    word_map.set(query="quen")
    assert "did you mean 'queen'" in word_map.caption and word_map.neighbours == []


def test_it_follows_training_and_replays_it(cpu):
    stages = Word2Vec(13, sample=0, epochs=1).fit_in_stages(topics(), 4)
    word_map = course.widgets.WordMap(next(stages), {"a": "a0 a1", "b": ["b0", "b1"]})
    pictures = set()

    def watched():
        for vectors in stages:
            pictures.add(word_map.png)
            yield vectors

    def gap():
        return np.linalg.norm(word_map.places["a0"] - word_map.places["b0"])

    word_map.follow(watched())
    assert len(pictures) == 3 and word_map.state["stage"] == 4
    assert {word[0] for word, _ in word_map.neighbours[:5]} == {"a"}
    last = gap()
    word_map.set(stage=1)
    assert gap() != last
    assert word_map.neighbours == word_map.stages[0].most_similar("a0", topn=8)


def test_one_word_of_one_dimension():
    assert course.widgets.WordMap(WordVectors(["a"], [[2.0]])).places["a"].tolist() == [0, 0]


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="must be a WordVectors"):
        course.widgets.WordMap(Word2Vec())
    with pytest.raises(ValueError, match="'kink' is not in the vocabulary"):
        course.widgets.WordMap(VECTORS, ["kink"])
    with pytest.raises(ValueError, match="1 to 100"):
        course.widgets.WordMap(VECTORS, [])
    with pytest.raises(ValueError, match="as wide as"):
        course.widgets.WordMap(VECTORS).follow([WordVectors(WORDS, normal(12, 5))])
