"""The arithmetic of the training kernels, against a plain loop."""

import numpy as np
import pytest

import course
from course.runtime.launch import MOST_STEPS
from course.skipgram import step_cpu, step_gpu
from course.skipgram.examples import Examples
from course.skipgram.settings import LIMITS
from course.skipgram.training import MOST_SHARING
from tests.compare import assert_close, normal

ALPHA = 0.1


def plain_loop(syn0, syn1, inputs, outputs, signs):
    syn0, syn1 = syn0.astype(np.float64), syn1.astype(np.float64)
    for words, rows, answers in zip(inputs, outputs, signs, strict=True):
        for first in range(0, len(rows), 6):
            for word in words[words >= 0]:
                error = 0
                for row, sign in zip(rows[first:][:6], answers[first:][:6], strict=True):
                    if sign:
                        gain = ((sign > 0) - 1 / (1 + np.exp(-syn0[word] @ syn1[row]))) * ALPHA
                        error = error + gain * syn1[row]
                        syn1[row] += gain * syn0[word]
                syn0[word] += error
    return syn0, syn1


def run(backend, syn0, syn1, examples, workers, atomic):
    kernels, size = step_gpu if backend.is_gpu else step_cpu, syn0.shape[1]
    padding = [(0, 0), (0, kernels.padded_width(size) - size)]
    tables = [course.tensor(np.pad(table, padding)) for table in (syn0, syn1)]
    on_device = Examples(*(course.tensor(array, np.int32) for array in examples))
    kernels.step(*tables, on_device, ALPHA, workers, atomic)
    assert not any(table.numpy()[:, size:].any() for table in tables)
    return [table.numpy()[:, :size] for table in tables]


def examples_for(workers, each=8):
    """Each worker has 20 rows of its own, which its examples use again and again."""
    rng, count = np.random.default_rng(0), workers * each
    own = 20 * (np.arange(count) // each)[:, None]
    inputs = own + rng.integers(0, 20, (count, 4))
    inputs[np.arange(4) >= rng.integers(0, 5, (count, 1))] = -1
    outputs = own + rng.permuted(np.tile(np.arange(20), (count, 1)), axis=1)[:, :12]
    signs = rng.integers(-1, 2, (count, 12))
    signs[::3, 6:] = 0
    return inputs, outputs, signs


@pytest.mark.parametrize(
    ("size", "atomic"),
    [
        (13, False),
        (13, True),
        (100, True),
        *[pytest.param(size, True, marks=pytest.mark.slow) for size in (1, 300, 2047)],
    ],
)
def test_a_step_is_the_plain_loop(backend, size, atomic):
    tables, examples = normal(2, 60, size) / size**0.25, examples_for(workers=3)
    actual = run(backend, *tables, examples, 3, atomic)
    for table, expected in zip(actual, plain_loop(*tables, *examples), strict=True):
        assert_close(table, expected)


def test_atomic_adds_lose_no_update(backend):
    """The inputs are so small that every gain is α/2, whatever the order."""
    count = 64 * 100
    syn0, syn1 = np.full((count, 13), 2.0**-15, np.float32), np.zeros((6, 13), np.float32)
    examples = np.arange(count)[:, None], np.tile(np.arange(6), (count, 1)), np.ones((count, 6))
    _, syn1 = run(backend, syn0, syn1, examples, 64, atomic=True)
    assert_close(syn1, np.full((6, 13), count * ALPHA / 2 * 2.0**-15), tolerance=1e-4)


def test_the_largest_example_fits_one_launch(backend):
    deepest_path = 48  # of a Huffman tree over 2³² words
    questions = 1 + LIMITS["negative"] + deepest_path
    assert step_gpu.loop_steps(LIMITS["vector_size"], MOST_SHARING, questions) <= MOST_STEPS
