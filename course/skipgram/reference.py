"""What `update` computes, in plain float64 NumPy."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from course.runtime.annotations import Array

MULTIPLIER, INCREMENT = 25214903917, 11
EDGE = 6  # the sigmoid table spans scores from −6 to 6


def draws(seed: int, neg_table: Array, words: int) -> Iterator[int]:
    """The noise words that a seed gives, for ever."""
    state = seed
    while True:
        state = (MULTIPLIER * state + INCREMENT) % 2**64
        signed = state - 2**64 if state >= 2**63 else state
        row = int(neg_table[abs(signed >> 16) % len(neg_table)])
        yield row if 0 <= row < words else state % (words - 1) + 1


def sigmoid(score: float, exp_table: Array | None, on_path: bool) -> float | None:
    """The predicted chance, or None if the visit is skipped."""
    if on_path and not -EDGE <= score < EDGE:
        return None
    if abs(score) > EDGE:
        return float(score > 0)
    if exp_table is None:
        return float(1 / (1 + np.exp(-score)))
    slot = int((score + EDGE) * len(exp_table) / (2 * EDGE))
    return float(exp_table[slot]) if slot < len(exp_table) else None


def reference(
    syn0: Array,
    *,
    target: Any,
    alpha: Any,
    exp_table: Array | None = None,
    syn1: Any = None,
    indices: Any = (),
    codes: Any = (),
    syn1neg: Any = None,
    neg_table: Any = None,
    ng_starter: Any = 0,
    ns_rounds: int = 0,
    random_value: Any = 0,
    inference_vector: Array | None = None,
    iterations: int = 1,
    min_learning_rate: float = 1e-4,
    precise: bool = False,
) -> None:
    """`update` with one worker, in place on float64 arrays, and without its checks."""
    frozen, batch = inference_vector is not None, np.size(target)
    passes = iterations if frozen or np.ndim(target) == 0 else 1
    alphas, positives = np.broadcast_to(alpha, batch), np.broadcast_to(ng_starter, batch)
    seeds = np.broadcast_to(np.array(random_value, object), batch)
    noise = [draws(int(seed), neg_table, len(syn0)) for seed in seeds]
    paths = np.reshape(indices, (batch, -1)), np.reshape(codes, (batch, -1))

    for remaining in range(passes, 0, -1):
        error = np.zeros(syn0.shape[1])
        for n, word in enumerate(np.atleast_1d(target)):
            v = syn0[word] if inference_vector is None else inference_vector
            path = zip(paths[0][n], paths[1][n], strict=True)
            visits = [(syn1[i], 1 - c, True) for i, c in path if c >= 0 and 0 <= i < len(syn1)]
            if ns_rounds:
                negatives = [next(noise[n]) for _ in range(ns_rounds)]
                visits += [(syn1neg[positives[n]], 1, False)]
                visits += [(syn1neg[row], 0, False) for row in negatives if row != positives[n]]
            for u, label, on_path in visits:
                chance = sigmoid(v @ u, None if precise else exp_table, on_path)
                if chance is not None:
                    gain = (label - chance) * alphas[n]
                    error += gain * u
                    u += 0 if frozen else gain * v
            if not frozen or n == batch - 1:
                v += error
                error[:] = 0
        alphas = min_learning_rate + (alphas - min_learning_rate) / remaining
