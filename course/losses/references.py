"""What the losses compute, in NumPy and float64."""

import numpy as np
import numpy.typing as npt

from course.runtime.annotations import Array


def log_softmax(logits: npt.ArrayLike) -> Array:
    x = np.asarray(logits).astype(np.float64)
    with np.errstate(invalid="ignore"):  # inf − inf is NaN, and is meant to be
        shifted = x - x.max(axis=1, keepdims=True)
    result: Array = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return result


def one_hot(targets: npt.ArrayLike, classes: int) -> Array:
    mask: Array = np.asarray(targets)[:, None] == np.arange(classes)
    return mask


def cross_entropy(logits: Array, targets: Array, reduction: str = "mean") -> Array:
    losses = -log_softmax(logits)[one_hot(targets, logits.shape[1])]
    if reduction == "none":
        return losses
    return np.asarray(losses.mean() if reduction == "mean" else losses.sum())


def cross_entropy_grad(logits: Array, targets: Array, reduction: str = "mean") -> Array:
    gradient: Array = np.exp(log_softmax(logits)) - one_hot(targets, logits.shape[1])
    return gradient / len(logits) if reduction == "mean" else gradient


def count_correct(logits: Array, targets: Array) -> int:
    x, is_target = logits.astype(np.float64), one_hot(targets, logits.shape[1])
    chosen = x[is_target]
    return int((((chosen[:, None] > x) | is_target).all(axis=1) & ~np.isnan(chosen)).sum())
