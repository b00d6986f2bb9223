"""Lesson 4, The matmul ladder: the same product, with fewer and fewer reads."""

import math

from course.exercises.arguments import Array, Cases, Rng, floats, zeros
from course.exercises.definition import exercise

TILE = 4  # outputs along a side, for a thread or for a block
WARP = 32


def product(rng: Rng, rows: int, inner: int, columns: int) -> tuple[Array, Array, Array]:
    return floats(rng, rows, inner), floats(rng, inner, columns), zeros(rows, columns)


def matmul_cases(rng: Rng) -> Cases:
    yield product(rng, 2, 3, 4)
    yield product(rng, 1, 1, 1)
    yield product(rng, 3, int(rng.integers(17, 20)), 2)
    yield product(rng, int(rng.integers(18, 21)), 2, 17)


@exercise(
    matmul_cases,
    large=lambda rng: [product(rng, 67, 45, 33)],
    atol=1e-4,
    hints=[
        "Give each element of `out` a thread: `for i, j in out:`.",
        "`out[i, j]` is the dot product of row `i` of `a` with column `j` of `b`.",
        "Start from `total = 0.0`, and add `a[i, k] * b[k, j]` for `k in range(a.shape[1])`.",
    ],
)
def matmul(a: Array, b: Array, out: Array) -> None:
    out[:] = a @ b


def reuse_budget(a: Array, b: Array, down: int, across: int) -> dict[str, float]:
    """Tiles of down × across outputs each read a band of `a` and a band of `b`, once."""
    (rows, inner), columns = a.shape, b.shape[1]
    tiles = math.ceil(rows / down) * math.ceil(columns / across)
    reads = tiles * (down + across) * math.ceil(inner / TILE) * TILE
    outputs = rows * columns
    return {"global_reads": reads + outputs, "global_writes": outputs, "global_atomics": outputs}


def strip_cases(rng: Rng) -> Cases:
    yield product(rng, 2, 3, TILE)
    yield product(rng, 1, 1, 2 * TILE)
    yield product(rng, int(rng.integers(43, 47)), 8, 3 * TILE)


@exercise(
    strip_cases,
    atol=1e-4,
    at_least=lambda a, b, out: {"threads": out.size // TILE},
    at_most=lambda a, b, out: reuse_budget(a, b, 1, TILE),
    hints=[
        "Start the threads with `ti.ndrange(out.shape[0], out.shape[1] // TILE)`. Strip `s` "
        "begins at column `s * TILE`.",
        "Inside the loop over `k`, read `a[row, k]` into a variable once, before the static loop.",
        "For each `j` in `ti.static(range(TILE))`, add that variable times `b[k, s * TILE + j]` "
        "to `sums[j]`. Store the sums after the loop over `k`.",
    ],
)
def matmul_strip(a: Array, b: Array, out: Array) -> None:
    out[:] = a @ b


def register_block_cases(rng: Rng) -> Cases:
    yield product(rng, TILE, 2, TILE)
    yield product(rng, TILE, 1, 2 * TILE)
    yield product(rng, 3 * TILE, int(rng.integers(13, 17)), 2 * TILE)


@exercise(
    register_block_cases,
    atol=1e-4,
    large=lambda rng: [product(rng, 17 * TILE, 45, 9 * TILE)],
    at_least=lambda a, b, out: {"threads": out.size // TILE**2},
    at_most=lambda a, b, out: reuse_budget(a, b, TILE, TILE),
    hints=[
        "A thread owns the square whose corner is at `down * TILE`, `across * TILE`. Its sums are "
        "a `ti.Matrix.zero(ti.f32, TILE, TILE)`.",
        "For each `k`, first read the `TILE` values of `a` into one vector and those of `b` into "
        "another. Only then multiply.",
        "`sums[i, j] += from_a[i] * from_b[j]`, for every `i` and `j` in "
        "`ti.static(ti.ndrange(TILE, TILE))`.",
    ],
)
def matmul_register_block(a: Array, b: Array, out: Array) -> None:
    out[:] = a @ b


def uses_tiles(*case: Array) -> dict[str, float]:
    return {"shared_reads": case[-1].size, "barriers": 1}


def shared_tile_cases(rng: Rng) -> Cases:
    yield product(rng, TILE, TILE, TILE)
    yield product(rng, 2 * TILE, TILE * int(rng.integers(3, 5)), 3 * TILE)


@exercise(
    shared_tile_cases,
    atol=1e-4,
    at_least=uses_tiles,
    at_most=lambda a, b, out: reuse_budget(a, b, TILE, TILE),
    hints=[
        "There are `a.shape[1] // TILE` steps. In each, a thread copies one value into each tile.",
        "`a_tile[y, x]` comes from `a[row, step * TILE + x]`, and `b_tile[y, x]` from "
        "`b[step * TILE + y, column]`.",
        "Then `sync()`, add `a_tile[y, k] * b_tile[k, x]` for each `k` below `TILE`, and `sync()` "
        "again before the next step overwrites the tiles.",
    ],
)
def matmul_shared_tile(a: Array, b: Array, out: Array) -> None:
    out[:] = a @ b


def ragged_tile_cases(rng: Rng) -> Cases:
    yield product(rng, 2, 3, 5)
    yield product(rng, 1, 1, 1)
    yield product(rng, TILE, 2 * TILE, TILE)
    yield product(rng, 2 * TILE + 1, 2 * TILE + int(rng.integers(1, TILE)), 2 * TILE - 1)


@exercise(
    ragged_tile_cases,
    atol=1e-4,
    at_least=uses_tiles,
    at_most=lambda a, b, out: reuse_budget(a, b, TILE, TILE),
    hints=[
        "Round all three counts up: tiles down, tiles across, and steps.",
        "A thread outside `out` must still load and still `sync()`: its neighbours need its slots. "
        "Where the value to load does not exist, store `0.0`.",
        "Each load has its own guard, on both of its own indices. The final store has a third.",
    ],
)
def matmul_ragged_tile(a: Array, b: Array, out: Array) -> None:
    out[:] = a @ b


def transpose_tile_cases(rng: Rng) -> Cases:
    yield floats(rng, WARP, WARP), zeros(WARP, WARP)
    yield floats(rng, WARP, 2 * WARP), zeros(2 * WARP, WARP)


@exercise(
    transpose_tile_cases,
    at_least=uses_tiles,
    at_most=lambda x, out: {"transactions": 2 * x.size // WARP, "bank_conflicts": 0},
    hints=[
        "In both `x` and `out`, `lane` must be in the last index. Only the tile is read sideways.",
        "Fill `tile[i, lane]` from `x[top + i, left + lane]`. After a `sync()`, write "
        "`tile[lane, i]` to `out[left + i, top + lane]`.",
        "With rows of 32, a whole column of the tile is in one bank. Make the rows one longer.",
    ],
)
def transpose_tile(x: Array, out: Array) -> None:
    out[:] = x.T
