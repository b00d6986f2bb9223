"""The Huffman tree of hierarchical softmax, in which common words have short paths."""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from course.runtime.annotations import Array


class Paths(NamedTuple):
    """For each word, the inner nodes from the root down and the turn taken at each; then −1s."""

    indices: Array
    codes: Array


def huffman_paths(counts: npt.ArrayLike) -> Paths:
    """The path of each word, as word2vec.c builds it. The root is inner node len(counts) − 2."""
    weights = np.asarray(counts)
    if weights.ndim != 1 or weights.dtype.kind not in "iuf" or not weights.size:
        raise ValueError(f"counts is {counts!r:.40}, but must be a list of numbers")
    if not (np.isfinite(weights) & (weights > 0)).all():
        raise ValueError("counts must all be finite and above 0")
    words = len(weights)
    parents, turns = _merge(weights)
    root = 2 * words - 2

    levels = [np.arange(words)]  # every word climbs at once, and waits at the root
    while (levels[-1] != root).any():
        levels.append(parents[levels[-1]])
    lengths = sum(level != root for level in levels)
    indices, codes = np.full((2, words, len(levels) - 1), -1, np.int32)
    for height, nodes in enumerate(levels[:-1]):
        (climbing,) = np.nonzero(nodes != root)
        depth = np.asarray(lengths)[climbing] - 1 - height
        indices[climbing, depth] = parents[nodes[climbing]] - words
        codes[climbing, depth] = turns[nodes[climbing]]
    return Paths(indices, codes)


def _merge(counts: Array) -> tuple[Array, Array]:
    """Join the two lightest nodes until one is left. Returns each node's parent and turn.

    Inner nodes come out in rising order of weight, so two queues do the work of a heap.
    """
    words = len(counts)
    weights = counts.tolist()
    leaves = np.argsort(-counts.astype(np.float64), kind="stable").tolist()  # the lightest last
    inner = words
    parents = np.full(2 * words - 1, 2 * words - 2, np.int32)
    turns = np.zeros(2 * words - 1, np.int32)
    for parent in range(words, 2 * words - 1):
        weights.append(0)
        for turn in (0, 1):
            if leaves and (inner == parent or weights[leaves[-1]] < weights[inner]):
                child = leaves.pop()
            else:
                child, inner = inner, inner + 1
            parents[child], turns[child] = parent, turn
            weights[parent] += weights[child]
    return parents, turns
