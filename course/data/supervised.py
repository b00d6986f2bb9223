"""What every classifier does with its arguments before it launches a kernel."""

import math
import numbers
import os
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from course.data.tables import frame_features, frame_table, is_frame, read_table

T = TypeVar("T")


class NotFittedError(ValueError, AttributeError):
    """A model was used before `fit`. As an AttributeError, it lets `hasattr` answer False."""


def fitted(state: T | None, model: object) -> T:
    """Return what a model has learned, which is None until it has been fitted."""
    if state is None:
        raise NotFittedError(f"this {type(model).__name__} is not fitted: call fit(X, y) first")
    return state


def from_table(
    X: Any, y: Any, names: Sequence[str] | None = None
) -> tuple[Any, Any, list[str] | None]:
    """Turn a DataFrame or a CSV file into features, labels and the features' names.

    For a file, y names a column; for a DataFrame it may. `names` are the columns that a model
    was fitted on. Arrays and Tensors come back as they are, without names.
    """
    if is_frame(X):
        if not isinstance(y, str) and hasattr(y, "iloc") and len(y) == len(X):
            _check_same_order(X.index, y.index)
        table = frame_table(X, y, names)
    elif isinstance(X, str | os.PathLike):
        if not isinstance(y, str):
            raise TypeError(f"y was a {type(y).__name__}; when X is a file it must name a column")
        table = read_table(X, y, features=names)
    else:
        return X, y, None
    return table.features, table.labels, table.feature_names


def _check_same_order(rows: Any, label_rows: Any) -> None:
    if not rows.equals(label_rows) and set(rows) == set(label_rows):
        raise ValueError("X and y have the same rows in different orders: pass y.loc[X.index]")


def as_features(
    X: Any, width: int | None = None, names: Sequence[str] | None = None
) -> NDArray[np.float32]:
    """Return X as a finite float32 matrix with one row for each sample.

    A fitted model passes its `width`, and the `names` by which to pick a DataFrame's columns.
    """
    try:
        array = frame_features(X, names) if is_frame(X) else np.asarray(X)
        if array.dtype.kind in "cmMSU":
            raise TypeError(f"it holds {array.dtype}")
        with np.errstate(over="ignore"):
            features = np.asarray(array, np.float32, order="C")
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"X must be a table of numbers: {error}") from error
    check_feature_shape(features.shape, width)
    if not np.isfinite(features).all():
        row, column = np.argwhere(~np.isfinite(features))[0]
        raise ValueError(f"X[{row}, {column}] is {array[row, column]}; X must be finite in float32")
    return features


def check_feature_shape(shape: tuple[int, ...], width: int | None = None) -> None:
    if len(shape) != 2 or shape[1] == 0:
        raise ValueError(f"X has shape {shape}; it must be samples × features")
    if width is not None and shape[1] != width:
        raise ValueError(f"X has {shape[1]} features; the model was fitted on {width}")


def check_count(name: str, value: Any, least: int = 1) -> int:
    """Return a setting that must be a whole number."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} was {value!r}; it must be an integer")
    if int(value) < least:
        raise ValueError(f"{name} was {value}; it must be at least {least}")
    return int(value)


def check_rate(name: str, value: Any, *, zero: bool = False) -> float:
    """Return a setting that must be a finite number above zero, or with `zero`, not below it."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} was {value!r}; it must be a number")
    rate = float(value)
    if not math.isfinite(rate) or rate < 0 or (rate == 0 and not zero):
        bound = "at least" if zero else "above"
        raise ValueError(f"{name} was {value}; it must be finite and {bound} 0")
    return rate
