"""Matmul for GPUs: tiles of a and b in shared memory, and 8 × 8 sums in each thread's registers.

A block of 16 × 16 threads computes TILE × TILE outputs. It walks along the inner axis DEPTH steps
at a time. At each step a thread reads 8 + 8 values from shared memory for 64 multiply-adds.
"""

import taichi as ti

from course.ops.epilogue import Epilogue, finish
from course.ops.padding import pad_zeros
from course.runtime.annotations import Matrix, QuadMatrix, Template, Vector
from course.runtime.binding import Kernel
from course.runtime.launch import launch, shares, stretches
from course.runtime.tensor import Tensor

TILE, DEPTH, THREADS, SUMS = 128, 8, 256, 8
SKEW = 4  # a's tile is written down its columns; longer rows spread a column over the banks
LONGEST_SUM = 8192  # for one launch
UNROLL = True


@ti.func
def place(lane: ti.i32, index: Template) -> ti.i32:
    """Where in the tile a thread's index-th row or column lies: in two runs of four.

    Shared memory gives four neighbours in one read, and then the threads' reads are neighbours too.
    """
    return index // 4 * (TILE // 2) + lane * 4 + index % 4


@ti.func
def multiply_step(a_tile: Template, b_tile: Template, sums: Template, k: ti.i32, lane: ti.i32):
    from_a = ti.Vector([a_tile[k, place(lane >> 4, i)] for i in ti.static(range(SUMS))])
    from_b = ti.Vector([b_tile[k, place(lane & 15, i)] for i in ti.static(range(SUMS))])
    sums += from_a.outer_product(from_b)


@ti.func
def multiply_tiles(a_tile: Template, b_tile: Template, sums: Template, lane: ti.i32):
    if ti.static(UNROLL):
        for k in ti.static(range(DEPTH)):
            multiply_step(a_tile, b_tile, sums, k, lane)
    else:
        for k in range(DEPTH):
            multiply_step(a_tile, b_tile, sums, k, lane)


@ti.func
def store_sums(
    sums: Template,
    out: Template,
    top: ti.i32,
    left: ti.i32,
    lane: ti.i32,
    bias: Vector,
    residual: Vector,
    relu: ti.i32,
):
    for i in ti.static(range(SUMS)):
        row = top + place(lane >> 4, i)
        done = sums[i, :]
        for j in range(SUMS):
            column = left + place(lane & 15, j)
            if row < out.shape[0] and column < out.shape[1]:
                index = row * out.shape[1] + column
                out[row, column] = finish(pick(done, j), column, index, bias, residual, relu)


@ti.func
def pick(values: Template, index: ti.i32) -> ti.f32:
    """values[index], for an index known only at run time, without leaving the registers."""
    chosen = values[0]
    for i in ti.static(range(1, values.n)):
        chosen = ti.select(index == i, values[i], chosen)
    return chosen


@ti.kernel
def register_tile(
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
):
    ti.loop_config(block_dim=THREADS)
    for thread in range(first, last):
        block, lane = thread // THREADS, thread & (THREADS - 1)
        across = (out.shape[1] + TILE - 1) // TILE
        top, left = block // across * TILE, block % across * TILE
        a_tile = ti.simt.block.SharedArray((DEPTH, TILE + SKEW), ti.f32)
        b_tile = ti.simt.block.SharedArray((DEPTH, TILE), ti.f32)
        sums = ti.Matrix.zero(ti.f32, SUMS, SUMS)
        column = ti.min(left + lane % TILE, b.shape[1] - 1)  # sums past the edge are not stored
        for step in range(start // DEPTH, stop // DEPTH):
            for turn in ti.static(range(TILE * DEPTH // THREADS)):
                item = turn * THREADS + lane
                row = ti.min(top + item // DEPTH, a.shape[0] - 1)
                a_tile[item % DEPTH, item // DEPTH] = a[row, step * DEPTH + item % DEPTH]
                b_tile[item // TILE, item % TILE] = b[step * DEPTH + item // TILE, column]
            ti.simt.block.sync()
            multiply_tiles(a_tile, b_tile, sums, lane)
            ti.simt.block.sync()
        store_sums(sums, out, top, left, lane, bias, residual, relu)


@ti.kernel
def vectorised(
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
):
    ti.loop_config(block_dim=THREADS)
    for thread in range(first, last):
        block, lane = thread // THREADS, thread & (THREADS - 1)
        across = (out.shape[1] + TILE - 1) // TILE
        top, left = block // across * TILE, block % across * TILE
        a_tile = ti.simt.block.SharedArray((DEPTH, TILE + SKEW), ti.f32)
        b_tile = ti.simt.block.SharedArray((DEPTH, TILE), ti.f32)
        sums = ti.Matrix.zero(ti.f32, SUMS, SUMS)
        # Each thread carries one quad of a and one of b into every pair of tiles.
        a_row, a_quad, b_row, b_quad = lane >> 1, lane & 1, lane >> 5, lane & 31
        row = ti.min(top + a_row, a.shape[0] - 1)
        quad = ti.min(left // 4 + b_quad, b.shape[1] - 1)
        next_a, next_b = a[row, start // 4 + a_quad], b[start + b_row, quad]
        for step in range(start // DEPTH, stop // DEPTH):
            for i in ti.static(range(4)):
                a_tile[a_quad * 4 + i, a_row] = next_a[i]
                b_tile[b_row, b_quad * 4 + i] = next_b[i]
            ti.simt.block.sync()
            k = ti.min((step + 1) * DEPTH, stop - DEPTH)  # these reads overlap the arithmetic
            next_a, next_b = a[row, (k >> 2) + a_quad], b[k + b_row, quad]
            multiply_tiles(a_tile, b_tile, sums, lane)
            ti.simt.block.sync()
        store_sums(sums, out, top, left, lane, bias, residual, relu)


def multiply(a: Tensor, b: Tensor, out: Tensor, epilogue: Epilogue) -> None:
    """Each thread keeps 8 × 8 sums in registers, and so reads shared memory 8 times less often."""
    extra = -a.shape[1] % DEPTH
    _launch(register_tile, pad_zeros(a, right=extra), pad_zeros(b, bottom=extra), out, epilogue)


def multiply_vectorised(a: Tensor, b: Tensor, out: Tensor, epilogue: Epilogue) -> None:
    """Fetches four floats at a time, and fetches the next tiles while it multiplies these."""
    extra = -a.shape[1] % DEPTH
    a, b = pad_zeros(a, right=extra), pad_zeros(b, bottom=extra, right=-b.shape[1] % 4)
    _launch(vectorised, a.reshape(len(a), -1, 4), b.reshape(len(b), -1, 4), out, epilogue)


def _launch(kernel: Kernel, a: Tensor, b: Tensor, out: Tensor, epilogue: Epilogue) -> None:
    threads = -(-out.shape[0] // TILE) * -(-out.shape[1] // TILE) * THREADS
    for start, stop in stretches(len(b), LONGEST_SUM):
        ending = epilogue.for_stretch(out, start == 0, stop == len(b)).arguments(out)
        steps = (stop - start) // DEPTH * (DEPTH + 2) + SUMS * (SUMS + 1)
        for first, last in shares(threads, steps):
            launch(kernel, a, b, out, first, last, start, stop, *ending)
