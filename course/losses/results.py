"""From a row's summary to its loss or its gradient.

The two that store take the same arguments, so that one kernel serves for either. `share` says which
columns are the calling thread's: (start, stop, stride).
"""

import taichi as ti

from course.losses.reading import logit, target_of
from course.ops.exponential import builtin_exp, polynomial_exp
from course.ops.ranks import INFINITY, NAN, nearest_finite, rank, replace_if
from course.runtime.annotations import Template
from course.runtime.backend import current
from course.runtime.dtypes import store_float

GROUP = 4  # columns that are all loaded before any is stored, so that the loads overlap


@ti.func
def has_no_softmax(best: ti.i32):
    """Whether the row holds NaN or +inf, or every class is masked."""
    return ti.abs(best) >= INFINITY


@ti.func
def row_loss(logits: Template, targets: Template, row, best, total, scale) -> ti.f32:
    """log(total) + (top − the target's logit)."""
    chosen = logit(logits, row, target_of(logits, targets, row))
    # abs keeps the optimiser from adding the top to the logarithm, which would round it away.
    loss = scale * (ti.log(total) + ti.abs(nearest_finite(best) - chosen))
    loss = replace_if(rank(chosen) == -INFINITY, INFINITY, loss)
    return replace_if(has_no_softmax(best), NAN, loss)


@ti.func
def store_loss(logits: Template, targets: Template, out: Template, row, share, best, total, scale):
    if share[0] == 0:
        out[row] = row_loss(logits, targets, row, best, total, scale)


@ti.func
def store_gradient(
    logits: Template, targets: Template, out: Template, row, share, best, total, scale
):
    """out[row] = softmax − one-hot."""
    exp = ti.static(builtin_exp if current().is_gpu else polynomial_exp)
    start, stop, stride = share
    top, target = nearest_finite(best), target_of(logits, targets, row)
    steps = (stop - start + stride - 1) // stride
    each = ti.static(range(GROUP))
    for group in range((steps + GROUP - 1) // GROUP):
        columns = ti.Vector([start + ti.min(group * GROUP + i, steps - 1) * stride for i in each])
        softmax = ti.Vector([exp(logit(logits, row, columns[i]) - top) for i in each]) / total
        slopes = scale * (softmax - ti.select(columns == target, 1.0, 0.0))
        for i in ti.static(each):
            store_float(out, (row, columns[i]), replace_if(has_no_softmax(best), NAN, slopes[i]))
