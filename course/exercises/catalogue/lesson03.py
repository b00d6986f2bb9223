"""Lesson 3, Races and reductions: many threads, one answer."""

import math

import numpy as np

from course.exercises.arguments import Array, Cases, Rng, floats, integers, zeros
from course.exercises.definition import exercise

STRETCH = 16  # elements for one thread
BLOCK = 16  # threads


def sum_cases(rng: Rng) -> Cases:
    for n in (7, 1, 64, int(rng.integers(515, 600))):
        yield floats(rng, n), zeros(1)


@exercise(
    sum_cases,
    name="sum",
    large=lambda rng: [(floats(rng, 5003) + 1, zeros(1))],
    atol=1e-3,  # float32 rounds differently in each order of adding
    hints=[
        "Every thread wants to add its element to the same address, `out[0]`.",
        "`out[0] = out[0] + x[i]` is a read, then a write. Another thread can come between them.",
        "`out[0] += x[i]` is atomic: one step that no other thread can interrupt.",
    ],
)
def total(x: Array, out: Array) -> None:
    out[0] = x.sum()


def histogram_cases(rng: Rng) -> Cases:
    yield np.array([2, 0, 2, 3, 2, 0], np.int32), zeros(4, dtype=np.int32)
    yield np.array([1], np.int32), zeros(3, dtype=np.int32)
    yield integers(rng, 0, 10, int(rng.integers(257, 300))), zeros(10, dtype=np.int32)


@exercise(
    histogram_cases,
    at_least=lambda labels, counts: {"threads": labels.size},
    hints=[
        "Give each label a thread. The label's value says which counter it adds to.",
        "An element of one array can be the index into another: `counts[labels[i]]`.",
        "Two threads may hold the same label, so the update must be atomic: `+= 1`.",
    ],
)
def histogram(labels: Array, counts: Array) -> None:
    counts[:] = np.bincount(labels, minlength=len(counts))


def ragged_sum_cases(rng: Rng) -> Cases:
    """Less than one block, one element, whole blocks, and a ragged last one. No value is 0."""
    for n in (13, 1, 2 * BLOCK, BLOCK * int(rng.integers(9, 12)) + 5):
        yield abs(floats(rng, n)) + 0.25, zeros(1)


def one_atomic_in(share: int, x: Array) -> dict[str, float]:
    return dict.fromkeys(["global_atomics", "atomic_collisions"], x.size // share + 1)


@exercise(
    ragged_sum_cases,
    at_least=lambda x, out: {"threads": x.size // STRETCH},
    at_most=lambda x, out: one_atomic_in(STRETCH, x),
    hints=[
        "Start a thread for every `STRETCH` elements, rounding up, as at lesson 2's ragged edge.",
        "Make `total = 0.0` inside the parallel loop, so that each thread has its own.",
        "Add the thread's elements to `total`, and after that loop do one `out[0] += total`.",
    ],
)
def stretch_sum(x: Array, out: Array) -> None:
    out[0] = x.sum()


def block_scan_cases(rng: Rng) -> Cases:
    for blocks in (1, int(rng.integers(3, 6))):
        yield floats(rng, blocks * BLOCK), zeros(blocks * BLOCK)


@exercise(
    block_scan_cases,
    at_least=lambda x, out: {"shared_reads": x.size, "barriers": 1},
    hints=[
        "In one round, thread 2 reads `sums[1]` while thread 1 replaces it. Which must be first?",
        "Split the line in two: read the neighbour into a variable, and write `sums[lane]` later.",
        "Each round is: read, `sync()`, write, `sync()`. Neither `sync()` may be inside the `if`.",
    ],
)
def block_scan(x: Array, out: Array) -> None:
    out[:] = x.reshape(-1, BLOCK).cumsum(axis=1).ravel()


@exercise(
    ragged_sum_cases,
    at_least=lambda x, out: {"shared_reads": 1, "barriers": math.log2(BLOCK)},
    at_most=lambda x, out: one_atomic_in(BLOCK, x),
    hints=[
        "Round the loop up to whole blocks. A thread past the end of `x` stores 0, and carries on.",
        "For `half` in 8, 4, 2, 1: the threads with `lane < half` add `partial[lane + half]` to "
        "`partial[lane]`.",
        "Every thread calls `sync()` after the first store and after each round. Then lane 0 "
        "alone does `out[0] += partial[0]`.",
    ],
)
def tree_sum(x: Array, out: Array) -> None:
    out[0] = x.sum()


def first_argmax_cases(rng: Rng) -> Cases:
    for values in ([1, 7, -2, 7, 3, 7], [-3], [-5, -4, -1, -2]):
        yield np.array(values, np.float32), zeros(1, dtype=np.int32)
    x = floats(rng, int(rng.integers(300, 330)))
    x[[int(rng.integers(130, 200)), 250, -1]] = x.max() + 1
    yield x, zeros(1, dtype=np.int32)


@exercise(
    first_argmax_cases,
    at_least=lambda x, out: {"threads": x.size},
    hints=[
        "No thread can know that it holds the maximum until all have finished. Use two loops.",
        "Above the first loop, start `largest` at `x[0]`, not 0. In it, use `ti.atomic_max`.",
        "Start `first` at `x.shape[0]`. In the second loop, each thread whose value equals "
        "`largest` calls `ti.atomic_min(first, i)`. Store `first` after the loop.",
    ],
)
def first_argmax(x: Array, out: Array) -> None:
    out[0] = x.argmax()
