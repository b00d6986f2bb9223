"""Help the CPU's compiler to read neighbouring floats with one instruction.

An index is an int32, and for all that the compiler knows, i + 1 might wrap round to the far end of
memory. So it widens every index by itself, and never joins x[i] with x[i + 1].
"""

import taichi as ti

from course.runtime.annotations import Template
from course.runtime.tensor import MOST_BYTES

LAST_FLOAT = MOST_BYTES // 4 - 1  # all ones in binary


@ti.func
def bounded(index: ti.i32) -> ti.i32:
    """The same index into a float32 Tensor, but the compiler can see that a sum will not wrap."""
    return index & LAST_FLOAT


@ti.func
def neighbours(x: Template, first: ti.i32, available: ti.i32, count: Template):
    """x[first], x[first + 1], ..., as a vector of `count`, with zeros after the `available`."""
    values = ti.Vector([0.0] * count)
    if available >= count:
        values = ti.Vector([x[bounded(first) + i] for i in ti.static(range(count))])
    else:
        for i in ti.static(range(count - 1)):
            if i < available:
                values[i] = x[first + i]
    return values
