"""Lesson 3, Races and reductions."""

from course.exercises.arguments import Array, Cases, Rng, floats, zeros
from course.exercises.definition import exercise


def sum_cases(rng: Rng) -> Cases:
    for n in (7, 1, 64, int(rng.integers(515, 600))):
        yield floats(rng, n), zeros(1)


@exercise(
    sum_cases,
    name="sum",
    large=lambda rng: [(floats(rng, 5003) + 1, zeros(1))],
    atol=1e-3,  # float32 rounds differently in each order of adding
    hints=[
        "Every thread wants to add its element to the same address, `out[0]`.",
        "`out[0] = out[0] + x[i]` is a read, then a write. Another thread can come between them.",
        "`out[0] += x[i]` is atomic: one step that no other thread can interrupt.",
    ],
)
def total(x: Array, out: Array) -> None:
    out[0] = x.sum()
