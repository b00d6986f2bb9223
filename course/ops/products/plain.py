"""The first three matmul kernels: one thread computes one output."""

import taichi as ti

from course.runtime.annotations import Matrix

TILE = 16


@ti.kernel
def naive(a: Matrix, b: Matrix, out: Matrix):
    """Neighbouring threads take neighbouring rows, so their addresses lie far apart."""
    for column, row in ti.ndrange(out.shape[1], out.shape[0]):
        total = 0.0
        for k in range(a.shape[1]):
            total += a[row, k] * b[k, column]
        out[row, column] = total


@ti.kernel
def coalesced(a: Matrix, b: Matrix, out: Matrix):
    """Neighbouring threads take neighbouring columns: one fetch from b serves them all."""
    for row, column in out:
        total = 0.0
        for k in range(a.shape[1]):
            total += a[row, k] * b[k, column]
        out[row, column] = total


@ti.kernel
def shared_tile(a: Matrix, b: Matrix, out: Matrix):
    """A block copies a tile of a and of b to shared memory, and uses each value TILE times."""
    across, down = (out.shape[1] + TILE - 1) // TILE, (out.shape[0] + TILE - 1) // TILE
    ti.loop_config(block_dim=TILE * TILE)
    for thread in range(down * across * TILE * TILE):
        rows, inner, columns = a.shape[0], a.shape[1], b.shape[1]
        block = thread // (TILE * TILE)
        y, x = thread // TILE & (TILE - 1), thread & (TILE - 1)  # unlike %, & lets reads be joined
        row, column = block // across * TILE + y, block % across * TILE + x
        a_tile = ti.simt.block.SharedArray((TILE, TILE), ti.f32)
        b_tile = ti.simt.block.SharedArray((TILE, TILE), ti.f32)
        total = 0.0
        for step in range((inner + TILE - 1) // TILE):
            start = step * TILE
            # With no branch around them, both reads are on their way at once.
            from_a = a[ti.min(row, rows - 1), ti.min(start + x, inner - 1)]
            from_b = b[ti.min(start + y, inner - 1), ti.min(column, columns - 1)]
            a_tile[y, x] = ti.select(start + x < inner, from_a, 0.0)  # zeros past the edge
            b_tile[y, x] = ti.select(start + y < inner, from_b, 0.0)
            ti.simt.block.sync()  # the tiles are full
            for k in ti.static(range(TILE)):
                total += a_tile[y, k] * b_tile[k, x]
            ti.simt.block.sync()  # every thread is done with them
        if row < rows and column < columns:
            out[row, column] = total
