from pathlib import Path

import pytest

import course
from course.cli.main import main
from course.paths import expanded
from course.skipgram import WordVectors


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    assert expanded("~/a.csv") == expanded(Path("~/a.csv")) == tmp_path / "a.csv"


def test_a_name_may_start_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("~old.csv").write_text("x,y\n1.5,a\n")
    assert course.data.read_table("~old.csv", "y").features.tolist() == [[1.5]]
    WordVectors(["a"], [[2.0]]).save("~old.txt")
    assert WordVectors.load("~old.txt")["a"].tolist() == [2.0]


@pytest.mark.parametrize(
    "words", [["classify"], ["onnx", "read"], ["word2vec", "--backend=cpu", "~missing.txt"]]
)
def test_a_missing_one_is_one_line(cpu, tmp_path, monkeypatch, capsys, words):
    monkeypatch.chdir(tmp_path)
    assert main([*words, "~missing.onnx"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "~missing" in line
