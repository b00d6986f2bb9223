"""Matmul for GPUs: tiles of a and b in shared memory, and 8 × 8 sums in each thread's registers.

A block of 16 × 16 threads computes TILE × TILE outputs. It walks along the inner axis DEPTH steps
at a time. At each step a thread reads 8 + 8 values from shared memory for 64 multiply-adds.
"""

import taichi as ti

from course.ops.epilogue import Epilogue, finish_several, pick_row
from course.ops.padding import pad_zeros
from course.ops.products.tile_copies import (
    DEPTH,
    SKEW,
    THREADS,
    TILE,
    fetch_quads,
    fetch_singles,
    fill_from_quads,
    fill_from_singles,
)
from course.runtime.annotations import Matrix, QuadMatrix, Template, Vector
from course.runtime.binding import Kernel, wide_reads
from course.runtime.launch import launch, shares, stretches
from course.runtime.tensor import Tensor

SUMS = 8
# A thread's rows, or columns, are two runs of four. Shared memory gives four neighbours in one
# read, and then the reads of neighbouring threads are neighbours too.
RUNS = (0, 1, 2, 3, 64, 65, 66, 67)
LONGEST_SUM = 8192  # for one launch


@ti.func
def seat(lane: ti.i32):
    """The first of a thread's rows, and of its columns, in the tile."""
    return (lane >> 4) * 4, (lane & 15) * 4


@ti.func
def tile_corner(thread: ti.i32, out: Template):
    block, across = ti.raw_div(thread, THREADS), ti.raw_div(out.shape[1] + TILE - 1, TILE)
    return ti.raw_div(block, across) * TILE, ti.raw_mod(block, across) * TILE


@ti.func
def multiply_tiles(sums: Template, a_tile: Template, b_tile: Template, lane: ti.i32):
    y, x = seat(lane)
    for k in ti.static(range(DEPTH)):
        from_a = ti.Vector([a_tile[k, y + i] for i in ti.static(RUNS)])
        from_b = ti.Vector([b_tile[k, x + j] for j in ti.static(RUNS)])
        sums += from_a.outer_product(from_b)


@ti.func
def store_sums(
    sums: Template, out: Template, thread: ti.i32, bias: Vector, residual: Vector, relu: ti.i32
):
    top, left = tile_corner(thread, out)
    y, x = seat(thread & (THREADS - 1))
    columns = left + x + ti.Vector(RUNS)
    inside = ti.min(columns, out.shape[1] - 1)
    for i in range(SUMS):
        row = top + y + (i >> 2) * (TILE // 2) + (i & 3)  # RUNS[i]
        if row < out.shape[0]:
            done, indices = pick_row(sums, i), row * out.shape[1] + inside
            finish_several(done, inside, indices, bias, residual, relu)
            for j in ti.static(range(SUMS)):
                if columns[j] < out.shape[1]:
                    out[row, columns[j]] = done[j]


@ti.func
def sum_tiles(
    a: Template,
    b: Template,
    out: Template,
    thread: ti.i32,
    start: ti.i32,
    stop: ti.i32,
    fetch: Template,
    fill: Template,
    prefetch: Template,
):
    """This thread's 8 × 8 sums over the inner axis from start to stop."""
    lane = thread & (THREADS - 1)
    top, left = tile_corner(thread, out)
    a_tile = ti.simt.block.SharedArray((DEPTH, TILE + SKEW), ti.f32)
    b_tile = ti.simt.block.SharedArray((DEPTH, TILE), ti.f32)
    sums = ti.Matrix.zero(ti.f32, SUMS, SUMS)
    from_a, from_b = fetch(a, b, top, left, start, lane)
    for step in range(start // DEPTH, stop // DEPTH):
        ahead = ti.min((step + 1) * DEPTH, stop - DEPTH)
        fill(a_tile, b_tile, from_a, from_b, lane)
        ti.simt.block.sync()
        if ti.static(prefetch):  # the next tiles arrive while we multiply these
            from_a, from_b = fetch(a, b, top, left, ahead, lane)
        multiply_tiles(sums, a_tile, b_tile, lane)
        ti.simt.block.sync()
        if ti.static(not prefetch):
            from_a, from_b = fetch(a, b, top, left, ahead, lane)
    return sums


@ti.kernel
def by_singles(
    a: Matrix,
    b: Matrix,
    out: Matrix,
    first: ti.i32,
    last: ti.i32,
    start: ti.i32,
    stop: ti.i32,
    bias: Vector,
    residual: Vector,
    relu: ti.i32,
    prefetch: Template,
):
    ti.loop_config(block_dim=THREADS)
    for thread in range(first, last):
        sums = sum_tiles(a, b, out, thread, start, stop, fetch_singles, fill_from_singles, prefetch)
        store_sums(sums, out, thread, bias, residual, relu)


@wide_reads
@ti.kernel
def by_quads(
    a: QuadMatrix,
    b: QuadMatrix,
    out: Matrix,
    first: ti.i32,
    last: ti.i32,
    start: ti.i32,
    stop: ti.i32,
    bias: Vector,
    residual: Vector,
    relu: ti.i32,
    prefetch: Template,
):
    ti.loop_config(block_dim=THREADS)
    for thread in range(first, last):
        sums = sum_tiles(a, b, out, thread, start, stop, fetch_quads, fill_from_quads, prefetch)
        store_sums(sums, out, thread, bias, residual, relu)


def register_tile(a: Tensor, b: Tensor, out: Tensor, epilogue: Epilogue) -> None:
    """Each thread keeps 8 × 8 sums in registers, and so reads shared memory 8 times less often."""
    _launch(by_singles, *_in_whole_steps(a, b), out, epilogue, prefetch=False)


def prefetched(a: Tensor, b: Tensor, out: Tensor, epilogue: Epilogue) -> None:
    """Asks for the next tiles before it multiplies these, and so does not wait for them."""
    _launch(by_singles, *_in_whole_steps(a, b), out, epilogue, prefetch=True)


def vectorised(a: Tensor, b: Tensor, out: Tensor, epilogue: Epilogue) -> None:
    """Prefetches four floats with one read. Taichi's Vulkan compiler splits that read again."""
    a, b = _in_whole_steps(a, b, right=-b.shape[1] % 4)
    quads = a.reshape(len(a), -1, 4), b.reshape(len(b), -1, 4)
    _launch(by_quads, *quads, out, epilogue, prefetch=True)


def _in_whole_steps(a: Tensor, b: Tensor, right: int = 0) -> tuple[Tensor, Tensor]:
    extra = -a.shape[1] % DEPTH
    return pad_zeros(a, right=extra), pad_zeros(b, bottom=extra, right=right)


def _launch(
    kernel: Kernel, a: Tensor, b: Tensor, out: Tensor, epilogue: Epilogue, prefetch: bool
) -> None:
    threads = -(-out.shape[0] // TILE) * -(-out.shape[1] // TILE) * THREADS
    for start, stop in stretches(len(b), LONGEST_SUM):
        ending = epilogue.for_stretch(out, start == 0, stop == len(b)).arguments(out)
        for first, last in shares(threads, stop - start + 2 * SUMS):
            launch(kernel, a, b, out, first, last, start, stop, *ending, prefetch)
