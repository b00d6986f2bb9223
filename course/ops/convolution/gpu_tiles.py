"""Convolution for GPUs: image and weights in shared memory, 4 × 16 sums in each thread's registers.

A block takes one panel of filters and a run of output pixels. Think of the padded images as laid
end to end: all that those pixels see is then one run too, the block's patch. The block copies the
patch for a few channels at a time, zeros included, so the inner loop has no test for an edge.
"""

import taichi as ti

from course.ops.convolution.geometry import Layout, LayoutStruct, Window, WindowStruct
from course.ops.convolution.packing import FILTERS
from course.ops.epilogue import Epilogue, finish_several, pick_row
from course.runtime.annotations import Matrix, Template, Vector
from course.runtime.launch import MOST_STEPS, launch, shares, stretches
from course.runtime.tensor import MOST_ELEMENTS, Tensor

THREADS, PIXELS = 128, 4
CHANNELS = 8  # at a time, if they fit
PATCH_ROOM, TAP_ROOM = 6656, 81  # together, under 32 KB


@ti.func
def counting(length: Template):
    return ti.Vector([i for i in ti.static(range(length))])  # noqa: C416


@ti.func
def corner(pixel: ti.i32, n: LayoutStruct, w: WindowStruct) -> ti.i32:
    """Where an output pixel's window starts, in the padded images laid end to end."""
    line, column = ti.raw_div(pixel, n.out_width), ti.raw_mod(pixel, n.out_width)
    image, row = ti.raw_div(line, n.out_height), ti.raw_mod(line, n.out_height)
    padded_row = image * (w.top + n.height + w.bottom) + row * w.stride_y
    return padded_row * (w.left + n.width + w.right) + column * w.stride_x


@ti.func
def load_patch(
    patch: Template,
    x: Vector,
    origin: ti.i32,
    span: ti.i32,
    channel: ti.i32,
    count: ti.i32,
    lane: ti.i32,
    n: LayoutStruct,
    w: WindowStruct,
):
    """Copy `span` places from `origin` on, for `count` channels from `channel` on."""
    height, width = w.top + n.height + w.bottom, w.left + n.width + w.right
    for turn in range((span - lane + THREADS - 1) // THREADS):
        place = turn * THREADS + lane
        line, j = ti.raw_div(origin + place, width), ti.raw_mod(origin + place, width) - w.left
        image, i = ti.raw_div(line, height), ti.raw_mod(line, height) - w.top
        which = ti.min(counting(CHANNELS), count - 1)
        values = ti.Vector.zero(ti.f32, CHANNELS)
        if 0 <= i < n.height and 0 <= j < n.width:
            planes = image * n.groups * n.group_inputs + channel + which
            at = (planes * n.height + i) * n.width + j
            values = ti.Vector([x[at[c]] for c in ti.static(range(CHANNELS))])
        for c in ti.static(range(CHANNELS)):
            patch[which[c] * span + place] = values[c]


@ti.func
def multiply_patch(
    sums: Template,
    patch: Template,
    weights: Template,
    corners: Template,
    span: ti.i32,
    count: ti.i32,
    n: LayoutStruct,
    w: WindowStruct,
):
    taps, width = n.filter_height * n.filter_width, w.left + n.width + w.right
    for u in range(n.filter_height):
        for v in range(n.filter_width):
            at = corners + u * w.dilation_y * width + v * w.dilation_x
            for c in range(count):
                k = c * taps + u * n.filter_width + v
                seen = ti.Vector([patch[at[p] + c * span] for p in ti.static(range(PIXELS))])
                strip = ti.Vector([weights[k * FILTERS + f] for f in ti.static(range(FILTERS))])
                sums += seen.outer_product(strip)


@ti.kernel
def shared_patch(
    x: Vector,
    panels: Matrix,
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
        block, lane = ti.raw_div(thread, THREADS), thread & (THREADS - 1)
        run, panel = ti.raw_div(block, panels.shape[0]), ti.raw_mod(block, panels.shape[0])
        group_panels = ti.raw_div(panels.shape[0], n.groups)
        group = ti.raw_div(panel, group_panels)
        plane, taps = n.out_height * n.out_width, n.filter_height * n.filter_width

        first_pixel = run * PIXELS * THREADS
        last_pixel = ti.min(first_pixel + PIXELS * THREADS, n.images * plane) - 1
        pixels = ti.min(first_pixel + counting(PIXELS) * THREADS + lane, last_pixel)
        origin = corner(first_pixel, n, w)
        corners = ti.Vector([corner(pixels[p], n, w) for p in ti.static(range(PIXELS))]) - origin
        reach = (n.filter_height - 1) * w.dilation_y * (w.left + n.width + w.right)
        span = corner(last_pixel, n, w) - origin + reach + (n.filter_width - 1) * w.dilation_x + 1
        batch = ti.min(CHANNELS, ti.raw_div(PATCH_ROOM, span), ti.raw_div(TAP_ROOM, taps))

        patch = ti.simt.block.SharedArray((PATCH_ROOM,), ti.f32)
        weights = ti.simt.block.SharedArray((TAP_ROOM * FILTERS,), ti.f32)
        sums = ti.Matrix.zero(ti.f32, PIXELS, FILTERS)
        for step in range(ti.raw_div(stop - start + batch - 1, batch)):
            channel = start + step * batch
            count = ti.min(batch, stop - channel)
            load_patch(patch, x, origin, span, group * n.group_inputs + channel, count, lane, n, w)
            for turn in range((count * taps * FILTERS - lane + THREADS - 1) // THREADS):
                item = turn * THREADS + lane
                weights[item] = panels[panel, channel * taps * FILTERS + item]
            ti.simt.block.sync()
            multiply_patch(sums, patch, weights, corners, span, count, n, w)
            ti.simt.block.sync()

        # Filters that only fill up a panel repeat its last one, so they store the same value again.
        filters = (panel - group * group_panels) * FILTERS + counting(FILTERS)
        outputs = group * n.group_outputs + ti.min(filters, n.group_outputs - 1)
        for p in range(PIXELS):
            pixel = first_pixel + p * THREADS + lane
            if pixel <= last_pixel:
                planes = ti.raw_div(pixel, plane) * n.groups * n.group_outputs + outputs
                indices = planes * plane + ti.raw_mod(pixel, plane)
                done = pick_row(sums, p)
                finish_several(done, outputs, indices, bias, residual, relu)
                for f in ti.static(range(FILTERS)):
                    out[indices[f]] = done[f]


def fits(n: Layout, w: Window) -> bool:
    """Whether one channel of every block's patch, and of its filters, fits in shared memory."""
    height, width = w.top + n.height + w.bottom, w.left + n.width + w.right
    moves = min(PIXELS * THREADS, n.images * n.out_height * n.out_width) - 1
    new_rows = -(-moves // n.out_width)
    new_images = min(-(-new_rows // n.out_height), n.images - 1)
    longest_span = (
        moves * w.stride_x
        + new_rows * max(0, w.stride_y * width - n.out_width * w.stride_x)
        + new_images * max(0, height - n.out_height * w.stride_y) * width
        + (n.filter_height - 1) * w.dilation_y * width
        + (n.filter_width - 1) * w.dilation_x
        + 1
    )
    return (
        longest_span <= PATCH_ROOM
        and n.filter_height * n.filter_width <= TAP_ROOM
        and n.images * height * width <= MOST_ELEMENTS
    )


def convolve(
    x: Tensor, panels: Tensor, out: Tensor, n: Layout, w: Window, epilogue: Epilogue
) -> None:
    runs = -(-n.images * n.out_height * n.out_width // (THREADS * PIXELS))
    arrays = x.reshape(-1), panels.reshape(len(panels), -1), out.reshape(-1)
    channel_steps = PATCH_ROOM // THREADS + 5 * n.filter_height * n.filter_width + 8  # at most
    for start, stop in stretches(n.group_inputs, MOST_STEPS // 2 // channel_steps):
        ending = epilogue.for_stretch(out, start == 0, stop == n.group_inputs).arguments(out)
        for first, last in shares(runs * len(panels) * THREADS, (stop - start) * channel_steps):
            launch(shared_patch, *arrays, first, last, start, stop, n, w, *ending)
