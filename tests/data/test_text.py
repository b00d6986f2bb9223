import bz2
import collections
import gzip
import lzma
import tracemalloc
import unicodedata
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from course.data import bundled, read_corpus, text, tokenise

PROSE = "The café’s owner said: “Don't go!”\nΤο σπίτι, the HOUSE — 2 doors.\n"
SENTENCES = [
    ["the", "café's", "owner", "said", "don't", "go"],
    ["το", "σπίτι", "the", "house", "2", "doors"],
]


def sentences(path, content, **options):
    path.write_bytes(content)
    return list(read_corpus(path, **options).sentences())


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("Hello, World... (again)", "hello world again"),
        ("'Tis the dogs' bone, isn't it? 'Yes.'", "tis the dogs bone isn't it yes"),
        ("well-known and/or new_york", "well known and or new_york"),
        ("Привет, МИР! مرحبا، بالعالم", "привет мир مرحبا بالعالم"),
        ("हिन्दी भाषा। 你好，世界。", "हिन्दी भाषा 你好 世界"),
        (
            "ﬁne ＷＩＤＥ hy\u00adphen no\u00a0break zero\u200bwidth",
            "fine wide hyphen no break zero width",
        ),
        ("cafe\u0301 CAFÉ", "café café"),
        ("I ❤️ it 👍🏽 1️⃣", "i it 1"),
        ("İstanbul ISTANBUL", "istanbul istanbul"),
        ("donʼt don´t don`t don‘t", "don't don't don't don't"),
        ("½ cup", "1 2 cup"),
        (" \t…—", ""),
    ],
)
def test_tokenise(typed, words):
    assert tokenise(typed) == words.split()


@given(st.text())
def test_a_word_is_its_own_only_token(typed):
    for word in tokenise(typed):
        assert tokenise(word) == [word]


@pytest.mark.parametrize(
    "saved",
    [
        PROSE,
        PROSE.rstrip(),
        "\ufeff" + PROSE,
        PROSE.replace("\n", "\r\n"),
        PROSE.replace("\n", "\r"),
        PROSE.replace("\n", "\u2028"),
        "\n\n" + PROSE.replace("\n", " \n\t\n***\n"),
        PROSE.replace(" ", "\u00a0"),
        PROSE + "\x1a",
        unicodedata.normalize("NFD", PROSE),
    ],
    ids=ascii,
)
def test_prose_as_editors_save_it(tmp_path, saved):
    assert sentences(tmp_path / "a.txt", saved.encode()) == SENTENCES


@pytest.mark.parametrize(
    ("name", "pack"), [("a.gz", gzip.compress), ("a.XZ", lzma.compress), ("a.bz2", bz2.compress)]
)
def test_compressed_files(tmp_path, name, pack):
    packed = pack(PROSE.encode())
    assert sentences(tmp_path / name, packed) == SENTENCES
    for broken in packed[:-9], PROSE.encode():
        with pytest.raises(ValueError, match=f"{name} is cut short, or cannot be unpacked"):
            sentences(tmp_path / name, broken)


def test_a_zip_is_read_file_by_file_without_what_a_mac_adds(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("book/", "")
        for number, line in enumerate(PROSE.splitlines()):
            archive.writestr(f"book/{number}.txt", line)
        archive.writestr("__MACOSX/book/._0.txt", b"\0\5\x16\7")
    assert list(read_corpus(tmp_path / "a.zip").sentences()) == SENTENCES


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_must_be_named(tmp_path, encoding):
    content = "Café au lait".encode(encoding)
    with pytest.raises(ValueError, match=r"a\.txt is not utf-8 text.*encoding="):
        sentences(tmp_path / "a.txt", content)
    assert sentences(tmp_path / "a.txt", content, encoding=encoding) == [["café", "au", "lait"]]


@pytest.mark.parametrize("encoding", ["klingon", "rot13"])
def test_an_unknown_encoding(tmp_path, encoding):
    with pytest.raises(ValueError, match=f"encoding is '{encoding}'"):
        sentences(tmp_path / "a.txt", b"a", encoding=encoding)


@given(st.text("ab'’é\u0301\u00ad ,\r\n", min_size=1).map(lambda tail: "a " + tail))
def test_where_the_chunks_end_changes_nothing(tmp_path, monkeypatch, typed):
    typed = " ".join(typed[start : start + 5] for start in range(0, len(typed), 5))
    monkeypatch.setattr(text, "CHUNK", 7)
    expected = [words for line in typed.splitlines() if (words := tokenise(line))]
    assert sentences(tmp_path / "a.txt", typed.encode()) == expected


def test_real_text_is_counted_as_a_counter_counts_it(tmp_path):
    with lzma.open(bundled("wordnet.txt.xz"), "rt") as file:
        lines = file.readlines(700_000)
    (tmp_path / "a.txt").write_text("".join(lines))
    corpus, expected = read_corpus(tmp_path / "a.txt"), collections.Counter("".join(lines).split())
    assert list(zip(corpus.words, corpus.counts, strict=True)) == expected.most_common()
    assert list(corpus.sentences()) == [line.split() for line in lines]
    assert len(corpus) == expected.total()


@pytest.mark.slow
def test_one_line_of_100_megabytes(tmp_path):
    (tmp_path / "text8").write_text(" anarchism began as a way" * 4_000_000)
    corpus = read_corpus(tmp_path / "text8")
    assert corpus.words == ["anarchism", "began", "as", "a", "way"]
    assert (
        corpus.tokens.size == 20_000_001 and (corpus.tokens[:-1].reshape(-1, 5) == range(5)).all()
    )


def test_one_long_line_takes_about_four_bytes_a_word(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "CHUNK", 4096)  # or a chunk's own words would outweigh a short text
    repeats = 80_000
    (tmp_path / "text8").write_text(" anarchism began as a way" * repeats)
    tracemalloc.start()
    try:
        corpus = read_corpus(tmp_path / "text8")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert corpus.counts.tolist() == [repeats] * 5 and len(corpus.tokens) == 5 * repeats + 1
    assert peak < 5 * len(corpus)


def test_lists_are_taken_as_they_are():
    given = [["New York", "IS"], [], ("big", "IS"), np.array(["!"])]
    corpus = read_corpus(iter(given))
    assert corpus.words == ["IS", "New York", "big", "!"]
    assert {type(word) for word in corpus.words} == {str}
    assert corpus.tokens.tolist() == [1, 0, -1, 2, 0, -1, 3, -1]


@pytest.mark.parametrize(
    ("source", "error", "says"),
    [
        ([], ValueError, "no words"),
        ([[], []], ValueError, "no words"),
        (["a sentence"], TypeError, "sentence 0 .* must be a list of words"),
        ([["a"], None], TypeError, "sentence 1 is None"),
        ([["a", 1]], TypeError, "must hold strings"),
        ([["a\0"]], ValueError, "NUL"),
        (5, TypeError, "a path or lists of words"),
        ("no such file.txt", FileNotFoundError, "no such file.txt"),
        ("a long text in place of a path " * 20, OSError, "a long text"),
    ],
)
def test_bad_sources(source, error, says):
    with pytest.raises(error, match=says):
        read_corpus(source)


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("a.txt", b"", "no words"),
        ("a.txt", b"\xef\xbb\xbf... !\r\n", "no words"),
        ("a.txt", b"x" * 2**19, "without a space"),
        ("a.docx", b"PK\3\4\x14\0", "plain text"),
        ("a.tar.gz", b"", "tar archive"),
        ("a.zip", b"PK", "cannot be unpacked"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files(tmp_path, name, content, says):
    with pytest.raises(ValueError, match=says):
        sentences(tmp_path / name, content)


@pytest.mark.parametrize("limit", ["MOST_TOKENS", "MOST_WORDS"])
def test_an_endless_text_is_refused_at_the_limit(monkeypatch, limit):
    monkeypatch.setattr(text, limit, 1000)
    with pytest.raises(ValueError, match=r"too large.*1,000"):
        read_corpus([str(n)] * 100 for n in range(10**12))
