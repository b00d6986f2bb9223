"""Convolution for GPUs: a tile of weights in shared memory, PIXELS × FILTERS sums in registers.

A block takes FILTERS filters and a run of output pixels. Neighbouring threads take neighbouring
pixels, so their reads of the image coalesce, and the cache serves the overlap between windows.

The sum is cut into slices. A slice is one tap of the filters over CHANNELS input channels, so
whether a pixel's tap falls on the padding is worked out once a slice, not once a value.
"""

import taichi as ti

from course.ops.convolution import packing
from course.ops.convolution.geometry import Layout, LayoutStruct, Window, WindowStruct
from course.ops.epilogue import Epilogue, finish
from course.runtime.annotations import Matrix, Template, Vector
from course.runtime.launch import launch, shares, stretches
from course.runtime.tensor import Tensor

THREADS, PIXELS, FILTERS, CHANNELS = 128, 4, 16, 8
SLICE = CHANNELS * FILTERS
TILE_SLICES = 9  # in shared memory at a time
MOST_SLICES = 4096  # for one launch
UNROLL = True


def pack(weight: Tensor, groups: int) -> Tensor:
    packed = packing.pack(weight, groups, CHANNELS, FILTERS)
    return packed.reshape(len(packed), -1)


@ti.func
def multiply_channel(
    x: Template,
    tile: Template,
    sums: Template,
    at: Template,
    inside: Template,
    shift: ti.i32,
    weights: ti.i32,
):
    seen = ti.Vector(
        [ti.select(inside[p], x[at[p] + shift], 0.0) for p in ti.static(range(PIXELS))]
    )
    sums += seen.outer_product(ti.Vector([tile[weights + f] for f in ti.static(range(FILTERS))]))


@ti.kernel
def shared_weights(
    x: Vector,
    packed: Matrix,
    out: Vector,
    first: ti.i32,
    last: ti.i32,
    start: ti.i32,
    stop: ti.i32,
    n: LayoutStruct,
    w: WindowStruct,
    bias: Vector,
    residual: Vector,
    relu: ti.i32,
):
    ti.loop_config(block_dim=THREADS)
    for thread in range(first, last):
        block, lane = thread // THREADS, thread & (THREADS - 1)
        panel, group_panels = block % packed.shape[0], packed.shape[0] // n.groups
        group, first_output = panel // group_panels, panel % group_panels * FILTERS
        plane, out_plane = n.height * n.width, n.out_height * n.out_width

        pixel = block // packed.shape[0] * PIXELS * THREADS + lane
        pixel_of = ti.Vector([pixel + p * THREADS for p in ti.static(range(PIXELS))])
        image = ti.min(ti.raw_div(pixel_of, out_plane), n.images - 1)
        place = ti.raw_mod(pixel_of, out_plane)
        top = ti.raw_div(place, n.out_width) * w.stride_y - w.top
        left = ti.raw_mod(place, n.out_width) * w.stride_x - w.left
        origin = (image * n.groups + group) * n.group_inputs * plane

        tile = ti.simt.block.SharedArray((TILE_SLICES * SLICE,), ti.f32)
        sums = ti.Matrix.zero(ti.f32, PIXELS, FILTERS)
        taps = n.filter_height * n.filter_width
        channel, u, v = (
            start // taps * CHANNELS,
            start % taps // n.filter_width,
            start % n.filter_width,
        )
        for step in range((stop - start + TILE_SLICES - 1) // TILE_SLICES):
            done = start + step * TILE_SLICES
            slices = ti.min(TILE_SLICES, stop - done)
            for turn in range((slices * SLICE - lane + THREADS - 1) // THREADS):
                item = turn * THREADS + lane
                tile[item] = packed[panel, done * SLICE + item]
            ti.simt.block.sync()
            for s in range(slices):
                i, j = top + u * w.dilation_y, left + v * w.dilation_x
                inside = (i >= 0) & (i < n.height) & (j >= 0) & (j < n.width)
                at = origin + ti.select(inside, i * n.width + j, 0)
                if ti.static(UNROLL):
                    for c in ti.static(range(CHANNELS)):
                        shift = ti.min(channel + c, n.group_inputs - 1) * plane
                        multiply_channel(x, tile, sums, at, inside, shift, s * SLICE + c * FILTERS)
                else:
                    for c in range(ti.min(CHANNELS, n.group_inputs - channel)):
                        multiply_channel(
                            x,
                            tile,
                            sums,
                            at,
                            inside,
                            (channel + c) * plane,
                            s * SLICE + c * FILTERS,
                        )
                v += 1
                if v == n.filter_width:
                    u, v = u + 1, 0
                if u == n.filter_height:
                    channel, u = channel + CHANNELS, 0
            ti.simt.block.sync()

        first_channel = group * n.group_outputs + first_output
        target = (image * n.groups * n.group_outputs + first_channel) * out_plane + place
        for f in ti.static(range(FILTERS)):
            if first_output + f < n.group_outputs:
                for p in ti.static(range(PIXELS)):
                    if pixel_of[p] < n.images * out_plane:
                        index = target[p] + f * out_plane
                        out[index] = finish(
                            sums[p, f], first_channel + f, index, bias, residual, relu
                        )


def convolve(
    x: Tensor, packed: Tensor, out: Tensor, layout: Layout, window: Window, epilogue: Epilogue
) -> None:
    pixels = layout.images * layout.out_height * layout.out_width
    threads = -(-pixels // (THREADS * PIXELS)) * len(packed) * THREADS
    slices = packed.shape[1] // SLICE
    arrays = x.reshape(-1), packed, out.reshape(-1)
    for start, stop in stretches(slices, MOST_SLICES):
        ending = epilogue.for_stretch(out, start == 0, stop == slices).arguments(out)
        for first, last in shares(threads, (stop - start) * (CHANNELS + 4) + FILTERS * 2):
            launch(shared_weights, *arrays, first, last, start, stop, layout, window, *ending)
