"""Lesson 4, The matmul ladder."""

from course.exercises.arguments import Array, Cases, Rng, floats, zeros
from course.exercises.definition import exercise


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
