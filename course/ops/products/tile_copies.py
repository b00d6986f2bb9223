"""Two ways for a block to copy the next tiles of a and b into shared memory.

Each thread moves four values of each. `fetch` brings them into registers, from the tiles that
start at k, and `fill` stores them, so that other work can come between. Past an edge of a or b,
`fetch` repeats the edge: those sums are never stored. a's tile is stored transposed.
"""

import taichi as ti

from course.runtime.annotations import Template

TILE, DEPTH, THREADS = 128, 8, 256
SKEW = 4  # a's tile is written down its columns; longer rows spread a column over the banks


@ti.func
def fetch_singles(a: Template, b: Template, top: ti.i32, left: ti.i32, k: ti.i32, lane: ti.i32):
    """In each of four turns, neighbouring threads read neighbouring floats."""
    row, column = top + (lane >> 3), ti.min(left + (lane & 127), b.shape[1] - 1)
    rows = ti.min(row + ti.Vector([0, 32, 64, 96]), a.shape[0] - 1)
    from_a = ti.Vector([a[rows[turn], k + (lane & 7)] for turn in ti.static(range(4))])
    from_b = ti.Vector([b[k + turn * 2 + (lane >> 7), column] for turn in ti.static(range(4))])
    return from_a, from_b


@ti.func
def fill_from_singles(
    a_tile: Template, b_tile: Template, from_a: Template, from_b: Template, lane: ti.i32
):
    for turn in ti.static(range(4)):
        a_tile[lane & 7, turn * 32 + (lane >> 3)] = from_a[turn]
        b_tile[turn * 2 + (lane >> 7), lane & 127] = from_b[turn]


@ti.func
def fetch_quads(a: Template, b: Template, top: ti.i32, left: ti.i32, k: ti.i32, lane: ti.i32):
    """An element of a or b is four floats, so one turn is enough."""
    row, quad = top + (lane >> 1), (left >> 2) + (lane & 31)
    from_a = a[ti.min(row, a.shape[0] - 1), (k >> 2) + (lane & 1)]
    from_b = b[k + (lane >> 5), ti.min(quad, b.shape[1] - 1)]
    return from_a, from_b


@ti.func
def fill_from_quads(
    a_tile: Template, b_tile: Template, from_a: Template, from_b: Template, lane: ti.i32
):
    for i in ti.static(range(4)):
        a_tile[(lane & 1) * 4 + i, lane >> 1] = from_a[i]
    for i in ti.static(range(4)):
        b_tile[lane >> 5, (lane & 31) * 4 + i] = from_b[i]
