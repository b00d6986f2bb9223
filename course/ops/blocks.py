"""Two ways for a block of threads to combine one value from each: a tree, and subgroups.

`scratch` is a SharedArray of BLOCK floats. Every thread must make the call, and each gets the
result.
"""

import taichi as ti

from course.ops.subgroup import subgroup_max, subgroup_size, subgroup_sum
from course.runtime.annotations import Template

BLOCK = 256
HALVINGS = (128, 64, 32, 16, 8, 4, 2, 1)
LOWEST = -3.4028234e38  # the start of a maximum; fast maths does not promise to keep infinities


@ti.func
def combine(a: ti.f32, b: ti.f32, how: Template) -> ti.f32:
    return a + b if ti.static(how == "sum") else ti.max(a, b)


@ti.func
def by_tree(value: ti.f32, scratch: Template, lane: ti.i32, how: Template) -> ti.f32:
    """Half of the threads fold the upper half into the lower, eight times over."""
    scratch[lane] = value
    ti.simt.block.sync()
    for half in ti.static(HALVINGS):
        if lane < half:
            scratch[lane] = combine(scratch[lane], scratch[lane + half], how)
        ti.simt.block.sync()
    result = scratch[0]
    ti.simt.block.sync()  # before anyone uses the scratch again
    return result


@ti.func
def _across_subgroup(value: ti.f32, how: Template) -> ti.f32:
    return subgroup_sum(value) if ti.static(how == "sum") else subgroup_max(value)


@ti.func
def by_subgroups(value: ti.f32, scratch: Template, lane: ti.i32, how: Template) -> ti.f32:
    """Subgroups combine in their registers, so one exchange through shared memory is enough."""
    size = subgroup_size()
    ours = _across_subgroup(value, how)
    if lane % size == 0:
        scratch[lane // size] = ours
    ti.simt.block.sync()
    result = 0.0 if ti.static(how == "sum") else LOWEST
    other = lane % size
    while other < BLOCK // size:
        result = combine(result, scratch[other], how)
        other += size
    ti.simt.block.sync()
    return _across_subgroup(result, how)
