"""The digits on which the widgets of lessons 7 and 8 train, unless they are given other data."""

import functools

import numpy as np

from course.data import bundled, read_table
from course.runtime.annotations import Array

TRAINING = 1347  # three quarters of them; the rest are held out


@functools.cache
def shuffled_digits() -> tuple[Array, Array]:
    table = read_table(bundled("digits.csv"), "digit")
    order = np.random.default_rng(0).permutation(len(table.labels))
    return table.features[order], table.labels[order]
