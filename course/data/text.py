"""Turning text into numbers, a chunk at a time: four bytes for each word, and a vocabulary."""

import array
import io
import itertools
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TypeAlias

import numpy as np
from numpy.typing import NDArray

from course.data.unpacking import decoding, unpacked
from course.paths import expanded

Source: TypeAlias = str | os.PathLike[str] | Iterable[Iterable[str]]

BREAK = -1  # the token that ends a sentence
FULL_STOP = "\0"  # stands for a break among words, none of which can hold it
CHUNK = 1 << 14  # characters or tokens at a time: so few that their words stay in the cache
LONGEST_RUN = 1 << 18  # of characters without a space
MOST_TOKENS = 2**32
MOST_WORDS = 2**25  # different ones

APOSTROPHES = "'’‘ʼ´`"  # as keyboards and word processors type them
LINE_ENDS = "\n\v\f\x85\u2028\u2029"
QUOTATION_MARK = re.compile(r"'(?:(?![^\s'])|(?<![^\s']'))")  # an apostrophe not inside a word


@dataclass(frozen=True, eq=False, repr=False)
class Corpus:
    """A text as numbers. Read it once, and train on it many times.

    `words` are in falling order of their `counts`, so that the rare ones can be cut off anywhere.
    Each of the `tokens` is an index into `words`, or -1 for the end of a sentence.
    """

    words: list[str]
    counts: NDArray[np.int64]
    tokens: NDArray[np.int32]

    def __len__(self) -> int:
        """The number of words in the text, counting repeats."""
        return int(self.counts.sum())

    def __repr__(self) -> str:
        return f"Corpus({len(self):,} words, {len(self.words):,} different)"

    def sentences(self) -> Iterator[list[str]]:
        """The text again, as lists of words."""
        for is_word, run in itertools.groupby(self.tokens.data, lambda token: token != BREAK):
            if is_word:
                yield [self.words[token] for token in run]


def read_corpus(source: Source, *, encoding: str = "utf-8") -> Corpus:
    """Read a text file, perhaps compressed, or any iterable of lists of words.

    A file is cut into words by `tokenise`, and each line is a sentence. Lists are not changed.
    """
    if isinstance(source, str | os.PathLike):
        return _number(_file_chunks(expanded(source), encoding), str(source))
    if not isinstance(source, Iterable):
        raise TypeError(f"the corpus is {source!r}, but must be a path or lists of words")
    return _number(_list_chunks(source), "the corpus")


def tokenise(text: str) -> list[str]:
    """The words of a text, in lower case: runs of letters, digits and `_`, in any script."""
    return _without_punctuation(text).split()


class _Spelling(dict[int, str]):
    """For `str.translate`: what each character becomes, worked out when it is first met."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category, plain = unicodedata.category(character), unicodedata.normalize("NFKC", character)
        if category in ("Cf", "Me") or "VARIATION SELECTOR" in unicodedata.name(character, ""):
            self[code] = ""  # a soft hyphen, a byte-order mark, or what makes a sign an emoji
        elif category[0] not in "LMN":  # letters, their accents and vowel marks, and numbers
            self[code] = " "
        else:  # a ligature or a fraction is spelled out, and that may bring in punctuation
            self[code] = character if plain == character else plain.translate(self)
        return self[code]


_SPELLING = _Spelling(
    {ord("_"): "_", ord("\u200b"): " "}
    | dict.fromkeys(map(ord, APOSTROPHES), "'")
    | dict.fromkeys(map(ord, LINE_ENDS), "\n")
)


def _without_punctuation(text: str) -> str:
    letters = text.translate(_SPELLING).lower().replace("İ".lower(), "i")  # which keeps a dot
    return QUOTATION_MARK.sub(" ", unicodedata.normalize("NFC", letters))


def _file_chunks(path: Path, encoding: str) -> Iterator[list[str]]:
    with decoding(path, encoding), unpacked(path) as files:
        for open_file in files:
            with open_file() as raw, io.TextIOWrapper(raw, encoding) as file:
                for text in _whole_words(file, path):
                    yield _without_punctuation(text).replace("\n", f" {FULL_STOP} ").split()


def _whole_words(file: IO[str], path: Path) -> Iterator[str]:
    """Pieces of the text that end between words, however long its lines are."""
    rest = ""
    while text := file.read(CHUNK):
        if "\0" in text:
            raise UnicodeError
        cut = max(map(text.rfind, " \t\n,。")) + 1
        if not cut and len(rest) + len(text) > LONGEST_RUN + CHUNK:
            raise ValueError(f"{path} has over {LONGEST_RUN:,} characters in a row without a space")
        yield rest + text[:cut] if cut else ""
        rest = text[cut:] if cut else rest + text
    yield rest + "\n"


def _list_chunks(sentences: Iterable[Iterable[str]]) -> Iterator[list[str]]:
    chunk: list[str] = []
    for index, sentence in enumerate(sentences):
        if isinstance(sentence, str | bytes) or not isinstance(sentence, Iterable):
            raise TypeError(
                f"sentence {index} is {sentence!r:.40}, but must be a list of words; "
                "course.data.tokenise cuts a string into one"
            )
        words = list(sentence)
        try:
            if FULL_STOP in "".join(words):
                raise ValueError(f"sentence {index} has a word with a NUL character in it")
        except TypeError:
            raise TypeError(f"sentence {index} is {words!r:.40}, but must hold strings") from None
        chunk += [*words, FULL_STOP]
        if len(chunk) >= CHUNK:
            yield chunk
            chunk = []
    yield chunk


def _number(chunks: Iterable[list[str]], name: str) -> Corpus:
    """Number the words as they first appear. Blank lines leave no trace."""
    numbers = defaultdict(itertools.count().__next__, {FULL_STOP: BREAK})
    tokens = array.array("i")  # grows in place, where joining NumPy arrays would double it
    for chunk in chunks:
        ids = np.fromiter(map(numbers.__getitem__, chunk), np.int32, len(chunk))
        before = np.append(tokens[-1] if tokens else BREAK, ids)[:-1]
        tokens.frombytes(ids[(ids != BREAK) | (before != BREAK)].tobytes())
        if len(tokens) > MOST_TOKENS or len(numbers) > MOST_WORDS:
            raise ValueError(
                f"{name} is too large: the limits are {MOST_TOKENS:,} words, of which "
                f"{MOST_WORDS:,} different"
            )
    if not tokens:
        raise ValueError(f"{name} has no words in it")
    return _by_frequency([*map(str, numbers)][1:], np.frombuffer(tokens, np.int32))


def _by_frequency(words: list[str], tokens: NDArray[np.int32]) -> Corpus:
    """Renumber in place, the commonest word first. A break, being -1, uses a spare last entry."""
    pieces = [tokens[start : start + CHUNK] for start in range(0, len(tokens), CHUNK)]
    counts = np.zeros(len(words) + 1, np.int64)
    for piece in pieces:
        np.add.at(counts, piece, 1)
    order = np.argsort(-counts[:-1], kind="stable")
    ranks = np.append(np.argsort(order), BREAK)
    for piece in pieces:
        piece[:] = ranks[piece]
    return Corpus([words[index] for index in order], counts[order], tokens)
