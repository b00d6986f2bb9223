"""The checks on `update`'s arguments, all made before any table changes."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from course.runtime.annotations import Array
from course.runtime.arguments import check_indices, numeric
from course.runtime.dtypes import require_dtype
from course.runtime.tensor import FLOATS, Tensor
from course.skipgram.pair_kernels import SKIP

MOST_COLUMNS = 200_000
MOST_DRAWS = 50_000


def given(value: Any) -> bool:
    """As in the original, an empty array stands for none."""
    return value is not None and bool(value.size if hasattr(value, "size") else np.size(value))


def check_tables(tables: Mapping[str, Any], changed: list[str]) -> None:
    """The weight tables and the inference vector, by name. Those in `changed` are written to."""
    syn0 = tables["syn0"]
    for name, table in tables.items():
        if not isinstance(table, Tensor | np.ndarray):
            raise TypeError(f"{name} is a {type(table).__name__}, but must be an array or a Tensor")
        if table.dtype not in FLOATS:
            raise TypeError(f"{name} has dtype {table.dtype}, but must hold floats")
        if table.dtype != syn0.dtype:
            raise TypeError(f"{name} has dtype {table.dtype}, but must have syn0's, {syn0.dtype}")
        numeric(table, name, ndim=1 if name == "inference_vector" else 2)
        if table.shape[-1] != syn0.shape[1]:
            raise ValueError(
                f"{name} has shape {table.shape}, but syn0's rows have {syn0.shape[1]}"
            )
        if name in changed and isinstance(table, np.ndarray) and not table.flags.writeable:
            raise ValueError(f"{name} is read-only, but is updated in place")
    require_dtype(syn0.dtype)
    if not 1 <= syn0.shape[1] <= MOST_COLUMNS:
        raise ValueError(
            f"syn0 has shape {syn0.shape}, but must have 1 to {MOST_COLUMNS:,} columns"
        )
    if "syn1neg" in tables and len(tables["syn1neg"]) < len(syn0):
        raise ValueError(f"syn1neg has {len(tables['syn1neg'])} rows, but must have {len(syn0)}")
    for first, second in itertools.combinations([name for name in changed if name in tables], 2):
        if _overlap(tables[first], tables[second]):
            raise ValueError(f"{first} and {second} share memory, but must be separate tables")


def _overlap(a: Tensor | Array, b: Tensor | Array) -> bool:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return bool(np.shares_memory(a, b))
    return isinstance(a, Tensor) and a.shares_memory(b)


@dataclass(frozen=True)
class Pairs:
    """A batch, on the host. Each pair's `rows` are its path, its positive and room for draws."""

    single: bool
    targets: Array
    rows: Array
    labels: Array
    path_length: int
    alphas: Array
    seeds: Array


def gather_pairs(
    tables: Mapping[str, Any],
    target: Any,
    alpha: Any,
    indices: Any,
    codes: Any,
    ng_starter: Any,
    ns_rounds: int,
    random_value: Any,
) -> Pairs:
    """Scalars make one pair. In a batch, a scalar stands for every pair."""
    words = len(tables["syn0"])
    if target is None and "inference_vector" in tables:
        target = np.zeros(np.shape(indices)[:-1] if given(indices) else (), np.int32)
    shape = np.shape(_integers(target, "target"))
    if shape == () and ns_rounds and ng_starter is not None:
        shape = np.shape(_integers(ng_starter, "ng_starter"))
    if len(shape) > 1:
        raise ValueError(
            f"target or ng_starter has shape {shape}, but must be a number or a vector"
        )
    targets = _for_each_pair(_integers(target, "target"), "target", shape)
    check_indices(targets, "target", words)

    rows, labels = _paths(tables, indices, codes, shape)
    path_length = rows.shape[1]
    if ns_rounds > MOST_DRAWS:
        raise ValueError(f"ns_rounds is {ns_rounds:,}, but must be at most {MOST_DRAWS:,}")
    if ns_rounds:
        if "syn1neg" not in tables or ng_starter is None:
            raise ValueError(f"ns_rounds is {ns_rounds}, which needs syn1neg and ng_starter")
        positives = _for_each_pair(_integers(ng_starter, "ng_starter"), "ng_starter", shape)
        check_indices(positives, "ng_starter", words)
        rows, labels = (np.pad(array, [(0, 0), (0, 1 + ns_rounds)]) for array in (rows, labels))
        rows[:, path_length], labels[:, path_length] = positives, 1

    alphas = _for_each_pair(np.asarray(numeric(alpha, "alpha"), np.float64), "alpha", shape)
    if not (abs(alphas) <= np.finfo(np.float32).max).all():
        raise ValueError(f"alpha is {alpha!r:.40}, but must be finite")
    seeds = _for_each_pair(_seeds(random_value), "random_value", shape)
    return Pairs(shape == (), targets, rows, labels, path_length, alphas, seeds)


def _integers(value: Any, name: str) -> Array:
    array = np.asarray(numeric(value, name))
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{name} has dtype {array.dtype}, but must hold integers")
    return array if array.size else array.astype(np.int32)


def _for_each_pair(array: Array, name: str, shape: tuple[int, ...]) -> Array:
    if array.shape not in ((), shape):
        batch = f" or have shape {shape}, as the batch has" if shape else ", for a single pair"
        raise ValueError(f"{name} has shape {array.shape}, but must be one number{batch}")
    return np.broadcast_to(array, shape).reshape(-1)


def _paths(
    tables: Mapping[str, Any], indices: Any, codes: Any, shape: tuple[int, ...]
) -> tuple[Array, Array]:
    """A place with a negative code, or an index outside syn1, is padding."""
    indices = _integers(() if indices is None else indices, "indices")
    codes = _integers(() if codes is None else codes, "codes")
    pairs = shape[0] if shape else 1
    if not indices.size and not codes.size:
        return np.empty((pairs, 0), np.int32), np.empty((pairs, 0), np.int32)
    if "syn1" not in tables:
        raise ValueError("indices and codes are a path through syn1, which is missing")
    if indices.shape != codes.shape or indices.shape[:-1] != shape or not indices.ndim:
        raise ValueError(
            f"indices and codes have shapes {indices.shape} and {codes.shape}, but both must "
            f"have shape ({''.join(f'{size}, ' for size in shape)}path length)"
        )
    if codes.max() > 1:
        raise ValueError(f"codes holds {codes.max()}, but must hold 0, 1, or -1 for padding")
    real = (codes >= 0) & (indices >= 0) & (indices < len(tables["syn1"]))
    rows = np.where(real, indices.astype(np.int32), SKIP)
    return rows.reshape(pairs, -1), (codes == 0).astype(np.int32).reshape(pairs, -1)


def _seeds(random_value: Any) -> Array:
    """A seed's 64 bits, whether they were written as signed or as unsigned."""
    if isinstance(random_value, Tensor | np.ndarray):
        return _integers(random_value, "random_value").astype(np.uint64)
    seeds = np.array(random_value, object)
    if not all(isinstance(seed, Integral) and -(2**63) <= int(seed) < 2**64 for seed in seeds.flat):
        raise ValueError(f"random_value is {random_value!r:.40}, but must hold 64-bit integers")
    return np.array([int(seed) % 2**64 for seed in seeds.flat], np.uint64).reshape(seeds.shape)
