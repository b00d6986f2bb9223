"""Arrays for an exercise's cases."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
Rng: TypeAlias = np.random.Generator
Case: TypeAlias = tuple[Any, ...]  # every argument of one launch, in order
Cases: TypeAlias = Iterable[Case]


def floats(rng: Rng, *shape: int, scale: float = 1.0, dtype: DTypeLike = np.float32) -> Array:
    """Normal values of both signs, with two decimals so that a student can redo a sum by hand."""
    return np.asarray(rng.normal(0, scale, shape).round(2), dtype)


def integers(rng: Rng, low: int, high: int, *shape: int, dtype: DTypeLike = np.int32) -> Array:
    """Whole numbers from `low` up to, but without, `high`."""
    return np.asarray(rng.integers(low, high, shape, dtype=np.dtype(dtype)))


def zeros(*shape: int, dtype: DTypeLike = np.float32) -> Array:
    """An output, as a kernel first sees it."""
    return np.zeros(shape, dtype)
