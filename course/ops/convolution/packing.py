"""Reorder filters into the order in which the tuned kernels read them."""

import taichi as ti

from course.runtime.annotations import Images
from course.runtime.launch import launch
from course.runtime.tensor import Tensor, empty


@ti.kernel
def _pack(filters: Images, packed: Images, group_panels: ti.i32):
    for panel, step, c, f in packed:
        taps = filters.shape[3]
        output = panel % group_panels * packed.shape[3] + f
        channel = step // taps * packed.shape[2] + c
        value = 0.0
        if output < filters.shape[1] and channel < filters.shape[2]:
            value = filters[panel // group_panels, output, channel, step % taps]
        packed[panel, step, c, f] = value


def pack(weight: Tensor, groups: int, channels: int, filters: int) -> Tensor:
    """[panel, slice, channel, filter], filled up with zeros.

    A panel is `filters` filters of one group. A slice is one tap over `channels` input channels.
    """
    grouped = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1)
    _, outputs, inputs, taps = grouped.shape
    group_panels = -(-outputs // filters)
    packed = empty((groups * group_panels, -(-inputs // channels) * taps, channels, filters))
    launch(_pack, grouped, packed, group_panels)
    return packed
