"""Matmul for GPUs: tiles of a and b in shared memory, and 8 × 8 sums in each thread's registers.

A block of 16 × 16 threads computes TILE × TILE outputs. It walks along the inner axis DEPTH steps
at a time. At each step a thread reads 8 + 8 values from shared memory for 64 multiply-adds.
"""

import taichi as ti

from course.ops.epilogue import Epilogue, finish_several, pick_row
from course.ops.padding import pad_zeros
from course.runtime.annotations import Matrix, QuadMatrix, Template, Vector
from course.runtime.binding import Kernel
from course.runtime.launch import launch, shares, stretches
from course.runtime.tensor import Tensor

TILE, DEPTH, THREADS, SUMS = 128, 16, 256, 8
SKEW = 4  # a's tile is written down its columns; longer rows spread a column over the banks
UNROLLED = 2  # steps; more gains little, and takes seconds to compile
LONGEST_SUM = 8192  # for one launch
WARP = 1


@ti.func
def seat(lane: ti.i32):
    """A thread's row and column in the block. A warp sits 4 × 8, and so shares most reads."""
    if ti.static(WARP):
        return (lane >> 6) * 4 + (lane >> 4 & 1) * 2 + (lane & 1), (lane >> 5 & 1) * 8 + (
            lane >> 1 & 7
        )
    else:
        return lane >> 4, lane & 15


@ti.func
def places(position: ti.i32):
    """The rows or the columns of the tile that a seat computes: two runs of four.

    Shared memory gives four neighbours in one read, and then the threads' reads are neighbours too.
    """
    return position * 4 + ti.Vector([i // 4 * (TILE // 2) + i % 4 for i in ti.static(range(SUMS))])


@ti.func
def multiply_tiles(sums: Template, a_tile: Template, b_tile: Template, lane: ti.i32):
    y, x = seat(lane)
    rows, columns = places(y), places(x)
    for turn in range(DEPTH // UNROLLED):
        for step in ti.static(range(UNROLLED)):
            k = turn * UNROLLED + step
            from_a = ti.Vector([a_tile[k, rows[i]] for i in ti.static(range(SUMS))])
            from_b = ti.Vector([b_tile[k, columns[i]] for i in ti.static(range(SUMS))])
            sums += from_a.outer_product(from_b)


@ti.func
def tile_corner(thread: ti.i32, out: Template):
    block, across = ti.raw_div(thread, THREADS), ti.raw_div(out.shape[1] + TILE - 1, TILE)
    return ti.raw_div(block, across) * TILE, ti.raw_mod(block, across) * TILE


@ti.func
def store_sums(
    sums: Template, out: Template, thread: ti.i32, bias: Vector, residual: Vector, relu: ti.i32
):
    top, left = tile_corner(thread, out)
    y, x = seat(thread & (THREADS - 1))
    columns = left + places(x)
    inside = ti.min(columns, out.shape[1] - 1)
    for i in range(SUMS):
        row = top + y * 4 + (i >> 2) * (TILE // 2) + (i & 3)
        if row < out.shape[0]:
            done, indices = pick_row(sums, i), row * out.shape[1] + inside
            finish_several(done, inside, indices, bias, residual, relu)
            for j in ti.static(range(SUMS)):
                if columns[j] < out.shape[1]:
                    out[row, columns[j]] = done[j]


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
        lane = thread & (THREADS - 1)
        top, left = tile_corner(thread, out)
        a_tile = ti.simt.block.SharedArray((DEPTH, TILE + SKEW), ti.f32)
        b_tile = ti.simt.block.SharedArray((DEPTH, TILE), ti.f32)
        sums = ti.Matrix.zero(ti.f32, SUMS, SUMS)
        for step in range(start // DEPTH, stop // DEPTH):
            for turn in ti.static(range(TILE * DEPTH // THREADS)):
                item = turn * THREADS + lane
                i, k = ti.raw_div(item, DEPTH), item & (DEPTH - 1)
                a_tile[k, i] = a[ti.min(top + i, a.shape[0] - 1), step * DEPTH + k]
                k, j = ti.raw_div(item, TILE), item & (TILE - 1)
                b_tile[k, j] = b[step * DEPTH + k, ti.min(left + j, b.shape[1] - 1)]
            ti.simt.block.sync()
            multiply_tiles(sums, a_tile, b_tile, lane)
            ti.simt.block.sync()
        store_sums(sums, out, thread, bias, residual, relu)


@ti.func
def fetch_quads(
    from_a: Template,
    from_b: Template,
    a: Template,
    b: Template,
    top: ti.i32,
    left: ti.i32,
    k: ti.i32,
    lane: ti.i32,
):
    """This thread's share of the tiles that start at k. Sums past an edge are never stored."""
    row, quad = top + (lane >> 1), (left >> 2) + (lane & 31)
    for turn in ti.static(range(DEPTH // 8)):
        from_a[turn, :] = a[ti.min(row, a.shape[0] - 1), (k >> 2) + turn * 2 + (lane & 1)]
        from_b[turn, :] = b[k + turn * 8 + (lane >> 5), ti.min(quad, b.shape[1] - 1)]


@ti.func
def fill_tiles(
    a_tile: Template, b_tile: Template, from_a: Template, from_b: Template, lane: ti.i32
):
    for turn, i in ti.static(ti.ndrange(DEPTH // 8, 4)):
        a_tile[turn * 8 + (lane & 1) * 4 + i, lane >> 1] = from_a[turn, i]
    for turn, i in ti.static(ti.ndrange(DEPTH // 8, 4)):
        b_tile[turn * 8 + (lane >> 5), (lane & 31) * 4 + i] = from_b[turn, i]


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
        lane = thread & (THREADS - 1)
        top, left = tile_corner(thread, out)
        a_tile = ti.simt.block.SharedArray((DEPTH, TILE + SKEW), ti.f32)
        b_tile = ti.simt.block.SharedArray((DEPTH, TILE), ti.f32)
        sums = ti.Matrix.zero(ti.f32, SUMS, SUMS)
        next_a, next_b = (
            ti.Matrix.zero(ti.f32, DEPTH // 8, 4),
            ti.Matrix.zero(ti.f32, DEPTH // 8, 4),
        )
        fetch_quads(next_a, next_b, a, b, top, left, start, lane)
        for step in range(start // DEPTH, stop // DEPTH):
            fill_tiles(a_tile, b_tile, next_a, next_b, lane)
            ti.simt.block.sync()
            ahead = ti.min((step + 1) * DEPTH, stop - DEPTH)
            fetch_quads(next_a, next_b, a, b, top, left, ahead, lane)  # arrives as we multiply
            multiply_tiles(sums, a_tile, b_tile, lane)
            ti.simt.block.sync()
        store_sums(sums, out, thread, bias, residual, relu)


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
        for first, last in shares(threads, stop - start + 2 * SUMS):
            launch(kernel, a, b, out, first, last, start, stop, *ending)
