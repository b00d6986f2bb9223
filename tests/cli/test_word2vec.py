import gzip

import numpy as np
import pytest

from course.cli.main import main
from course.skipgram import Word2Vec, WordVectors, training
from tests.skipgram.texts import assert_topics_found, glosses, topics

SMALL = ["--vector-size", "13", "--sample", "0", "--epochs", "2", "--alpha", "0.05"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    prose = "\r\n".join(", ".join(sentence).title() + "." for sentence in topics())
    (tmp_path / "text.gz").write_bytes(gzip.compress(prose.encode()))
    (tmp_path / "out").write_text("earlier")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_it_trains_on_the_named_backend(backend, folder, capsys):
    assert main(["word2vec", "text.gz", "out", *SMALL, "--backend", backend.name]) == 0
    assert_topics_found(WordVectors.load("out"))
    out, err = capsys.readouterr()
    assert "read 3,000 words, 24 different" in out and f"on {backend}" in out
    assert "wrote 24 vectors of 13 dimensions to out" in out
    assert "WordSim" not in out and not err


@pytest.mark.parametrize("name", [["out", "--binary"], ["out.bin"], ["OUT.BIN.gz"]], ids=str)
def test_every_flag_reaches_the_model_and_gensim_opens_the_result(cpu, folder, name):
    keyed = pytest.importorskip("gensim").models.KeyedVectors
    flags = [
        "--window=2",
        "--negative=3",
        "--min-count=120",
        "--seed=4",
        "--hs",
        "--version=serial",
    ]
    assert main(["word2vec", "text.gz", *name, *SMALL, *flags]) == 0
    model = Word2Vec(13, 2, 3, True, 120, 0, 2, 0.05, 4, version="serial").fit(topics())
    opened = keyed.load_word2vec_format(name[0], binary=True)
    assert opened.index_to_key == model.vectors.words and len(opened) < 24
    np.testing.assert_array_equal(opened.vectors, model.vectors.matrix)


def test_english_gets_a_score(cpu, folder, capsys):
    (folder / "text").write_text("\n".join(map(" ".join, glosses(1500).sentences())), "utf-16")
    assert main(["word2vec", "text", "out", *SMALL, "--min-count=2", "--encoding=utf-16"]) == 0
    score = WordVectors.load("out").score_similarity()
    assert f"WordSim-353: {score} pairs" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ("missing out", "missing"),
        (". out", "directory"),
        ("empty out", "empty has no words"),
        ("latin out", "--encoding"),
        ("text.gz out --min-count 9999", "min_count is 9999"),
        ("text.gz out --vector-size 0", "vector_size was 0"),
        ("text.gz out --alpha 1e9", "diverged"),
        ("text.gz text.gz", "which is the corpus"),
        ("text.gz .", "is a folder"),
        ("text.gz nowhere/out", "there is no folder nowhere"),
        ("text.gz out.zip", "would be a zip"),
    ],
)
def test_bad_input_is_one_line_and_loses_nothing(cpu, folder, capsys, arguments, says):
    (folder / "empty").touch()
    (folder / "latin").write_bytes("café au lait".encode("cp1252"))
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert main(["word2vec", *arguments.split()]) == 1
    out, err = capsys.readouterr()
    assert says in err and err.count("\n") == 1 and not out
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_an_interrupt_leaves_the_earlier_file(cpu, folder, monkeypatch):
    rounds = iter(range(10**6))

    def sync():
        if next(rounds) == 5:
            raise KeyboardInterrupt

    monkeypatch.setattr(training, "sync", sync)
    assert main(["word2vec", "text.gz", "out", *SMALL]) == 130
    assert (folder / "out").read_text() == "earlier"
