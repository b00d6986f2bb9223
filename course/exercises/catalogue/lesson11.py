"""Lesson 11, Skip-gram: from a text to word vectors, with threads that share their weights."""

import itertools

import numpy as np

from course.exercises.arguments import Array, Cases, Rng, floats, integers, zeros
from course.exercises.definition import exercise

NONE = -1  # the end of a sentence, a dropped draw, or the end of a path


def sigmoid(score: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-score)))


def labels_of(outputs: Array) -> Array:
    """Column 0 holds the centre word, and the rest hold noise."""
    return np.asarray(np.arange(outputs.shape[1]) == 0)


def with_drops(rng: Rng, outputs: Array) -> Array:
    """Drop some noise words, among them one that has others after it."""
    dropped = ~labels_of(outputs) & (rng.random(outputs.shape) < 0.15)
    dropped[-1, 1:2] = True
    return np.where(dropped, NONE, outputs).astype(np.int32)


def context_words_cases(rng: Rng) -> Cases:
    def case(text: Array, reach: Array, window: int) -> tuple[Array, ...]:
        return text, reach, *np.full((2, len(text), window), NONE, np.int32)

    yield case(np.array([4, 0, 2, NONE, 3, 1], np.int32), np.array([2, 1, 2, 2, 2, 2], np.int32), 2)
    yield case(integers(rng, 0, 9, 1), np.array([3], np.int32), 3)
    text = integers(rng, 0, 20, int(rng.integers(130, 150)))
    text[rng.choice(len(text), 15)] = NONE
    yield case(text, integers(rng, 1, 6, len(text)), 5)


@exercise(
    context_words_cases,
    hints=[
        "Start a thread for each position `i`. It walks outwards twice: left, and then right.",
        "`for d in range(1, reach[i] + 1):` visits the distances. Distance `d` has column `d - 1`.",
        "`break` when the position leaves the text, and then when it holds -1. Test in that order. "
        "A position that itself holds -1 has no context at all.",
    ],
)
def context_words(text: Array, reach: Array, left: Array, right: Array) -> None:
    for i in np.flatnonzero(text != NONE):
        for side, outwards in (left, text[:i][::-1]), (right, text[i + 1 :]):
            words = list(itertools.takewhile(lambda word: word != NONE, outwards[: reach[i]]))
            side[i, : len(words)] = words


def draw_noise_cases(rng: Rng) -> Cases:
    for pairs, draws, words, entries in [(2, 3, 5, 7), (1, 1, 1, 1), (131, 5, 9, 43)]:
        seeds = integers(rng, 0, 100 if pairs < 3 else 2**64, pairs, dtype=np.uint64)
        table = np.sort(integers(rng, 0, words, entries))
        yield integers(rng, 0, words, pairs), seeds, table, zeros(pairs, 1 + draws, dtype=np.int32)


@exercise(
    draw_noise_cases,
    hints=[
        "Give each pair a thread, with `state = seeds[n]` in a variable. Step it before each draw.",
        "A bare number must fit in 32 bits, so write `ti.u64(25214903917)`. The product wraps "
        "round by itself, and that is the mod 2⁶⁴.",
        "The slot is `(state >> 16) % ti.cast(table.shape[0], ti.u64)`. Only then is it small "
        "enough to cast to `ti.i32`, as an index must be.",
    ],
)
def draw_noise(centres: Array, seeds: Array, table: Array, outputs: Array) -> None:
    outputs[:, 0] = centres
    for n, state in enumerate(seeds.tolist()):
        for j in range(1, outputs.shape[1]):
            state = (25214903917 * state + 11) % 2**64
            word = table[(state >> 16) % len(table)]
            outputs[n, j] = word if word != centres[n] else NONE


def negative_sampling_cases(rng: Rng) -> Cases:
    for pairs, columns, words, size in [(2, 3, 4, 2), (1, 1, 1, 1), (23, 6, 11, 7)]:
        syn0, syn1neg = floats(rng, 2, words, size)
        outputs = with_drops(rng, integers(rng, 0, words, pairs, columns))
        yield syn0, syn1neg, integers(rng, 0, words, pairs), outputs, 0.25, zeros(pairs, columns)


@exercise(
    negative_sampling_cases,
    hints=[
        "`for n, j in outputs:` gives each question a thread. Skip it if `outputs[n, j]` is -1.",
        "The score is the dot product of `syn0[inputs[n], :]` and `syn1neg[outputs[n, j], :]`.",
        "The label is 1 if `j == 0`, else 0. Store `(label - sigmoid(score)) * alpha`.",
    ],
)
def negative_sampling(
    syn0: Array, syn1neg: Array, inputs: Array, outputs: Array, alpha: float, gains: Array
) -> None:
    scores = np.einsum("nk,njk->nj", syn0[inputs], syn1neg[outputs])
    gains[:] = np.where(outputs == NONE, 0, (labels_of(outputs) - sigmoid(scores)) * alpha)


def hierarchical_softmax_cases(rng: Rng) -> Cases:
    nodes = np.array([[1, NONE], [1, 0], [1, 0]], np.int32)
    codes = np.array([[1, NONE], [0, 1], [0, 0]], np.int32)
    yield floats(rng, 2), floats(rng, 2, 2), nodes, codes, zeros(3)
    words = int(rng.integers(130, 140))
    nodes, codes = integers(rng, 0, 9, words, 4), integers(rng, 0, 2, words, 4)
    ended = np.arange(4) >= integers(rng, 1, 5, words, 1)
    nodes[ended] = codes[ended] = NONE
    yield floats(rng, 5, scale=0.5), floats(rng, 9, 5), nodes, codes, zeros(words)


@exercise(
    hierarchical_softmax_cases,
    hints=[
        "Give each word a thread, which starts from a chance of `1.0` and walks down its path.",
        "A path ends where `nodes[w, depth]` is -1. Each node needs a score of its own, from 0.0.",
        "Multiply by `sigmoid(score)` where the code is 0, and by `sigmoid(-score)` where it is 1.",
    ],
)
def hierarchical_softmax(v: Array, syn1: Array, nodes: Array, codes: Array, out: Array) -> None:
    turns = sigmoid((1 - 2 * codes) * (syn1[nodes] @ v))
    out[:] = np.where(nodes == NONE, 1, turns).prod(axis=1)


def move_outputs_cases(rng: Rng) -> Cases:
    crowded = np.array([[0, 2], [2, 1], [2, NONE]], np.int32)
    ragged = with_drops(rng, integers(rng, 0, 9, int(rng.integers(20, 26)), 4))
    for outputs, words, size in [(crowded, 3, 2), (ragged, 9, 7)]:
        syn0, syn1neg = floats(rng, 2, words, size)
        inputs = integers(rng, 0, words, len(outputs))
        yield syn0, syn1neg, inputs, outputs, floats(rng, *outputs.shape)


@exercise(
    move_outputs_cases,
    at_least=lambda syn0, syn1neg, inputs, outputs, gains: {"threads": len(inputs) * syn0.shape[1]},
    hints=[
        "`for n, k in ti.ndrange(inputs.shape[0], syn0.shape[1]):` starts the threads.",
        "Each loops over its pair's questions, and skips a row of -1 whatever its gain.",
        "Other pairs may have the same row, so add with `syn1neg[row, k] += ...`, which is atomic.",
    ],
)
def move_outputs(syn0: Array, syn1neg: Array, inputs: Array, outputs: Array, gains: Array) -> None:
    n, j = np.nonzero(outputs != NONE)
    np.add.at(syn1neg, outputs[n, j], gains[n, j, None] * syn0[inputs[n]])


def skipgram_step_cases(rng: Rng) -> Cases:
    """No two pairs share a row, so every order of the threads gives the same result."""
    for pairs, columns, size in [(1, 1, 2), (2, 3, 2), (int(rng.integers(9, 14)), 6, 13)]:
        words = pairs * columns + 1
        syn0, syn1neg = floats(rng, 2, words, size, scale=size**-0.25)
        inputs = rng.permutation(words)[:pairs].astype(np.int32)
        outputs = rng.permutation(words)[1:].reshape(pairs, columns)
        outputs[0, -1] = outputs[0, min(2, columns - 1)]  # but one pair may draw a word twice
        yield syn0, syn1neg, inputs, with_drops(rng, outputs), 0.5


@exercise(
    skipgram_step_cases,
    allow_races=True,
    at_least=lambda syn0, syn1neg, inputs, outputs, alpha: {"threads": len(inputs)},
    hints=[
        "Give each pair a thread. It takes its questions in order, and skips those of -1.",
        "A question needs two loops over `k`: one for the score, then one to move the two rows.",
        "Read `v = syn0[word, k]` and `u = syn1neg[row, k]` before you change either. Then add "
        "`gain * u` to the first and `gain * v` to the second.",
    ],
)
def skipgram_step(syn0: Array, syn1neg: Array, inputs: Array, outputs: Array, alpha: float) -> None:
    for n, j in np.argwhere(outputs != NONE):
        v, u = syn0[inputs[n]], syn1neg[outputs[n, j]]
        gain = ((j == 0) - sigmoid(v @ u)) * alpha
        v[:], u[:] = v + gain * u, u + gain * v


def infer_step_cases(rng: Rng) -> Cases:
    for pairs, columns, words, size in [(2, 2, 3, 2), (int(rng.integers(20, 26)), 6, 11, 7)]:
        outputs = with_drops(rng, integers(rng, 0, words, pairs, columns))
        yield floats(rng, size), floats(rng, words, size), outputs, 0.25, floats(rng, size)


@exercise(
    infer_step_cases,
    scratch=["error"],
    at_least=lambda vector, syn1neg, outputs, alpha, error: {"threads": len(outputs)},
    hints=[
        "No thread may change `vector` while another still needs it for a score.",
        "One parallel loop ends before the next begins. Use three: clear, gather, apply.",
        "In the second, each question adds `gain * syn1neg[row, k]` to `error[k]`, atomically.",
    ],
)
def infer_step(vector: Array, syn1neg: Array, outputs: Array, alpha: float, error: Array) -> None:
    gains = (labels_of(outputs) - sigmoid(syn1neg[outputs] @ vector)) * alpha
    vector += np.einsum("nj,njk->k", gains * (outputs != NONE), syn1neg[outputs])
