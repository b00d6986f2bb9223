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
    rows, inner, columns = a.shape[0], a.shape[1], b.shape[1]
    across, down = (columns + TILE - 1) // TILE, (rows + TILE - 1) // TILE
    ti.loop_config(block_dim=TILE * TILE)
    for thread in range(down * across * TILE * TILE):
        block, y, x = thread // (TILE * TILE), thread // TILE % TILE, thread % TILE
        row, column = block // across * TILE + y, block % across * TILE + x
        a_tile = ti.simt.block.SharedArray((TILE, TILE), ti.f32)
        b_tile = ti.simt.block.SharedArray((TILE, TILE), ti.f32)
        total = 0.0
        for step in range((inner + TILE - 1) // TILE):
            start = step * TILE
            from_a, from_b = 0.0, 0.0  # past the edge, a tile holds zeros
            if row < rows and start + x < inner:
                from_a = a[row, start + x]
            if start + y < inner and column < columns:
                from_b = b[start + y, column]
            a_tile[y, x] = from_a
            b_tile[y, x] = from_b
            ti.simt.block.sync()  # the tiles are full
            for k in ti.static(range(TILE)):
                total += a_tile[y, k] * b_tile[k, x]
            ti.simt.block.sync()  # every thread is done with them
        if row < rows and column < columns:
            out[row, column] = total
