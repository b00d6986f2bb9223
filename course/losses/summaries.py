"""Boil a stretch of a row down to the two numbers that softmax needs.

They are the largest logit, `top`, and `total` = Σ exp(logit − top). Every exponent is at most 0,
so nothing overflows. `top` travels as its rank, which also tells whether the row held a NaN.
"""

import taichi as ti

from course.losses.reading import logit
from course.ops.exponential import builtin_exp, polynomial_exp
from course.ops.ranks import INFINITY, nearest_finite, rank
from course.ops.subgroup import HALVINGS, WHOLE_WARP, subgroup_sum
from course.runtime.annotations import Template
from course.runtime.backend import current

LOADS = 8  # that a GPU thread has in flight at once
ABREAST = 4  # rows that fill a CPU's vector register


@ti.func
def in_two_passes(logits: Template, row: ti.i32, start: ti.i32, stop: ti.i32, exp: Template):
    """One thread finds the top, then adds up."""
    best = -INFINITY
    for column in range(start, stop):
        best = ti.max(best, rank(logit(logits, row, column)))
    top = nearest_finite(best)
    total = 0.0
    for column in range(start, stop):
        total += exp(logit(logits, row, column) - top)
    return best, total


@ti.func
def abreast(logits: Template, rows: Template):
    """The same two passes for several rows in step, which the compiler turns into vectors."""
    each = ti.static(range(ABREAST))
    best, total = ti.Vector([-INFINITY] * ABREAST), ti.Vector([0.0] * ABREAST)
    for column in range(logits.shape[1]):
        best = ti.max(best, ti.Vector([rank(logit(logits, rows[i], column)) for i in each]))
    top = ti.Vector([nearest_finite(best[i]) for i in each])
    for column in range(logits.shape[1]):
        total += ti.Vector([polynomial_exp(logit(logits, rows[i], column) - top[i]) for i in each])
    return best, total


@ti.func
def rescaled(total: ti.f32, old: ti.i32, new: ti.i32) -> ti.f32:
    """A total that was measured from one top, measured from a higher one."""
    return total * builtin_exp(nearest_finite(old) - nearest_finite(new))


@ti.func
def subgroup_best(ranked: ti.i32) -> ti.i32:
    """Every thread of the subgroup gets the highest of their ranks."""
    best = ranked
    if ti.static(current().name == "vulkan"):
        best = ti.simt.subgroup.reduce_max(best)
    else:
        for ahead in ti.static(HALVINGS):
            best = ti.max(best, ti.simt.warp.shfl_down_i32(ti.u32(WHOLE_WARP), best, ahead))
        best = ti.simt.warp.shfl_sync_i32(ti.u32(WHOLE_WARP), best, 0)
    return best


@ti.func
def in_one_pass(
    logits: Template, row: ti.i32, start: ti.i32, stop: ti.i32, lane: ti.i32, lanes: ti.i32
):
    """The lanes of a subgroup read side by side, and rescale their totals as the top rises."""
    best, total = -INFINITY, 0.0
    each = ti.static(range(LOADS))
    offset = start
    while offset < stop:
        columns = ti.Vector([offset + i * lanes + lane for i in each])
        values = ti.Vector([logit(logits, row, ti.min(columns[i], stop - 1)) for i in each])
        earlier = best
        for i in ti.static(each):
            best = ti.max(best, rank(values[i]))
        top = nearest_finite(best)
        total = rescaled(total, earlier, best)
        for i in ti.static(each):
            total += ti.select(columns[i] < stop, builtin_exp(values[i] - top), 0.0)
        offset += lanes * LOADS
    overall = subgroup_best(best)
    return overall, subgroup_sum(rescaled(total, best, overall))


@ti.func
def summarise(
    logits: Template, row: ti.i32, start: ti.i32, stop: ti.i32, lane: ti.i32, lanes: ti.i32
):
    """The way that suits this backend. On the CPU a subgroup is one thread."""
    if ti.static(current().is_gpu):
        return in_one_pass(logits, row, start, stop, lane, lanes)
    else:
        return in_two_passes(logits, row, start, stop, polynomial_exp)
