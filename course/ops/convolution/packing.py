"""Reorder filters into the order in which the tuned kernels read them."""

import taichi as ti

from course.runtime.annotations import Floats3
from course.runtime.launch import launch
from course.runtime.tensor import Tensor, empty

FILTERS = 16  # in a panel


@ti.kernel
def _pack(filters: Floats3, panels: Floats3, group_panels: ti.i32):
    for panel, k, f in panels:
        output = ti.min(panel % group_panels * FILTERS + f, filters.shape[1] - 1)
        panels[panel, k, f] = filters[panel // group_panels, output, k]


def pack(weight: Tensor, groups: int) -> Tensor:
    """[panel, (channel, tap), filter]. A group's last filter is repeated to fill its last panel."""
    grouped = weight.reshape(groups, len(weight) // groups, -1)
    group_panels = -(-grouped.shape[1] // FILTERS)
    panels = empty((groups * group_panels, grouped.shape[2], FILTERS))
    launch(_pack, grouped, panels, group_panels)
    return panels
