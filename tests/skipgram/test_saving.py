from pathlib import Path

import numpy as np
import pytest

from course.data.saved import read_model, write_model
from course.skipgram import Word2Vec, WordVectors
from tests.compare import assert_close
from tests.skipgram.texts import assert_topics_found, topics

VERSION_1 = Path(__file__).with_name("word2vec_version_1.npz")


@pytest.mark.parametrize("options", [{}, {"hs": 1, "negative": 0, "version": "serial"}], ids=str)
def test_a_model_comes_back_whole(cpu, tmp_path, options):
    text = [*topics(30), ["naïve", "New York", "\ud800", ""] * 5]
    model = Word2Vec(np.int64(13), sample=0, alpha=np.float32(0.0625), **options).fit(text)
    model.window = 99  # what is saved is how it was trained
    model.save(tmp_path / "model")
    loaded = Word2Vec.load(tmp_path / "model")
    assert loaded.vectors.words == model.vectors.words
    assert (loaded.vector_size, loaded.window, loaded.alpha) == (13, 5, 0.0625)
    assert (loaded.hs, loaded.negative, loaded.version) == (model.hs, model.negative, model.version)
    np.testing.assert_array_equal(loaded.vectors.matrix, model.vectors.matrix)
    for name in "counts_", "syn1_", "syn1neg_":
        np.testing.assert_array_equal(getattr(loaded, name), getattr(model, name), strict=True)
    assert_close(loaded.infer_vector("a1 a2"), model.infer_vector("a1 a2"))


def test_a_file_of_version_1_opens_whole(cpu):
    model = Word2Vec.load(VERSION_1)
    assert repr(model) == (
        "Word2Vec(vector_size=8, window=3, negative=4, hs=True, min_count=2, sample=0.5, "
        "epochs=2, alpha=0.05, seed=7, version='serial')"
    )
    with np.load(VERSION_1) as file:
        np.testing.assert_array_equal(model.vectors.matrix, file["syn0"])
        for name in "counts", "syn1", "syn1neg":
            np.testing.assert_array_equal(getattr(model, f"{name}_"), file[name])
    assert_topics_found(model.vectors)
    assert model.vectors.most_similar(model.infer_vector("c1 c2 c3"))[0][0].startswith("c")


@pytest.mark.parametrize(
    "change",
    [
        {"words": ["a"] * 24},
        {"words": list(range(24))},
        {"words": []},
        {"vector_size": 9},
        {"window": 0},
        {"negative": -1},
        {"hs": False},
        {"version": ["serial"]},
        {"counts": np.zeros(24, np.int64)},
        {"counts": np.full(24, 2**62)},
        {"syn0": np.full((24, 8), np.nan, np.float32)},
        {"syn1": np.full((23, 8), np.inf, np.float32)},
    ],
    ids=lambda change: next(iter(change)),
)
def test_entries_that_do_not_add_up(tmp_path, change):
    saved = read_model(VERSION_1, "Word2Vec")
    (saved.arrays if change.keys() <= saved.arrays.keys() else saved.settings).update(change)
    write_model(tmp_path / "model", "Word2Vec", saved.settings, saved.arrays)
    with pytest.raises(ValueError, match="model is damaged"):
        Word2Vec.load(tmp_path / "model")


def test_each_loader_names_the_other_for_its_file(tmp_path):
    Word2Vec.load(VERSION_1).vectors.save(tmp_path / "vectors")
    with pytest.raises(ValueError, match="not a saved Kernel Course model"):
        Word2Vec.load(tmp_path / "vectors")
    with pytest.raises(ValueError, match=r"Word2Vec\.load"):
        WordVectors.load(VERSION_1)


def test_a_failed_save_leaves_the_earlier_file(tmp_path, monkeypatch):
    def full_disk(*_arguments, **_options):
        raise OSError("No space left on device")

    (path := tmp_path / "model").write_bytes(b"earlier")
    with pytest.raises(ValueError, match="not fitted"):
        Word2Vec().save(path)
    monkeypatch.setattr(np.lib.format, "write_array", full_disk)
    with pytest.raises(OSError, match="No space"):
        Word2Vec.load(VERSION_1).save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"earlier"]
