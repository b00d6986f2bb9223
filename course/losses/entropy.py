"""Cross-entropy of logits: −log softmax(logits)[target], and its gradient."""

import math
from typing import Any

import taichi as ti

from course.losses import summed
from course.losses.arguments import batch
from course.losses.results import store_gradient, store_loss
from course.losses.versions import RUNGS, fastest
from course.ops import sum as add_up
from course.runtime.annotations import AnyVector, Array, Vector
from course.runtime.arguments import Input, deliver, floats, output
from course.runtime.binding import Kernel
from course.runtime.dtypes import fill, store_float, zeros
from course.runtime.ladder import ladder
from course.runtime.launch import launch
from course.runtime.swapping import swapped
from course.runtime.tensor import Tensor, empty

REDUCTIONS = ("mean", "sum", "none")


@ladder(*RUNGS)
def cross_entropy(
    logits: Input,
    targets: Input,
    reduction: str = "mean",
    *,
    out: Tensor | Array | None = None,
    version: str | None = None,
) -> Any:
    """The float32 loss of logits [rows, classes] against the right class of each row.

    reduction: "mean" or "sum" over the rows, or "none" for the loss of each.

    A logit of −inf masks its class, and the loss is +inf if that is the target. A row with NaN or
    +inf, or with every class masked, has the loss NaN; so has the mean of no rows.
    """
    scores, wanted = batch(logits, targets)
    rows, classes = scores.shape
    scale = _scale(reduction, rows)
    rung = cross_entropy.rung(fastest(classes) if version is None else version)
    result = output(out, (rows,) if reduction == "none" else (), apart_from=(logits, targets))
    student = swapped("cross_entropy") if version is None else None
    if rows == 0:
        fill(result, math.nan if reduction == "mean" else 0)
    elif reduction != "none" and version is None and not student and summed.suits(rows, classes):
        summed.total_loss(scores, wanted, result, scale)
    else:
        losses = result if reduction == "none" else empty((rows,))
        if student:
            _run_swapped(student, scores, wanted, losses, scale)
        else:
            rung.run(scores, wanted, losses, scale, store_loss)
        if reduction != "none":
            add_up(losses, out=result)
    return deliver(result, logits, targets, out=out)


@ladder(*RUNGS)
def cross_entropy_grad(
    logits: Input,
    targets: Input,
    reduction: str = "mean",
    *,
    out: Tensor | Array | None = None,
    version: str | None = None,
) -> Any:
    """The gradient of `cross_entropy` by the logits: softmax − one-hot, over rows for "mean".

    It is in float16 or bfloat16 if the logits are, and otherwise in float32. A row whose loss is
    NaN has NaN throughout.
    """
    scores, wanted = batch(logits, targets)
    rows, classes = scores.shape
    scale = _scale(reduction, rows)
    rung = cross_entropy_grad.rung(fastest(classes) if version is None else version)
    result = output(out, scores.shape, scores.dtype, apart_from=(logits, targets))
    if rows and version is None and (kernel := swapped("cross_entropy_grad")):
        _run_swapped(kernel, scores, wanted, result, scale)
    elif rows:
        rung.run(scores, wanted, result, scale, store_gradient)
    return deliver(result, logits, targets, out=out)


def _scale(reduction: str, rows: int) -> float:
    if not isinstance(reduction, str) or reduction not in REDUCTIONS:
        raise ValueError(f"reduction is {reduction!r}, but must be 'mean', 'sum' or 'none'")
    return 1 / max(rows, 1) if reduction == "mean" else 1.0


@ti.kernel
def _store_scaled(x: Vector, scale: ti.f32, out: AnyVector):
    for i in x:
        store_float(out, i, scale * x[i])


def _run_swapped(
    kernel: Kernel, logits: Tensor, targets: Tensor, out: Tensor, scale: float
) -> None:
    """A student's kernel sees float32 alone, and knows nothing of the reduction."""
    unscaled = zeros(out.shape)
    launch(kernel, floats(logits, "logits"), targets, unscaled)
    launch(_store_scaled, unscaled.reshape(-1), scale, out.reshape(-1))
