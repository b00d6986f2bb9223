"""Lesson 6, Losses and metrics: judging logits, and a softmax that cannot overflow."""

from collections.abc import Iterator

import numpy as np

from course.exercises.arguments import Array, Cases, Rng, floats, integers, zeros
from course.exercises.definition import exercise

FAR = 200  # e^200 overflows a float32, and e^−200 underflows


def shapes(rng: Rng) -> list[tuple[int, int]]:
    return [(3, 4), (1, 1), (int(rng.integers(33, 40)), 7)]


def contests(rng: Rng) -> Iterator[tuple[Array, Array]]:
    """Logits and targets. The target wins, ties and loses, on both sides of zero."""
    logits = [[1, 3, 0, 2], [2, 2, 1, 0], [0, 1, 2, 2], [-3, -2, -4, -1], [0, 3, 1, 4]]
    yield np.array(logits, np.float32), np.array([1, 0, 3, 3, 1], np.int32)
    yield floats(rng, 1, 1), zeros(1, dtype=np.int32)
    rows = int(rng.integers(130, 150))
    many = integers(rng, -5, 4, rows, 5) / 4
    targets = np.where(rng.random(rows) < 0.6, many.argmax(axis=1), integers(rng, 0, 5, rows))
    yield many.astype(np.float32), targets.astype(np.int32)


def rivals(logits: Array, targets: Array) -> Array:
    """How many other classes score at least as high as the target."""
    chosen = np.take_along_axis(logits, targets[:, None], axis=1)
    count: Array = (logits >= chosen).sum(axis=1) - 1
    return count


@exercise(
    lambda rng: [(*contest, zeros(1, dtype=np.int32)) for contest in contests(rng)],
    hints=[
        "Give each row a thread. Its target's logit is `logits[row, targets[row]]`.",
        "Loop over the columns, and note whether one other than the target has a logit `>=` that.",
        "If none has, do `out[0] += 1`. Every thread shares `out[0]`, and only `+=` is atomic.",
    ],
)
def count_correct(logits: Array, targets: Array, out: Array) -> None:
    out[0] = (rivals(logits, targets) == 0).sum()


def top_k_cases(rng: Rng) -> Cases:
    for (logits, targets), k in zip(contests(rng), (2, 1, 3), strict=True):
        yield logits, targets, k, zeros(len(logits), dtype=np.int32)
    yield *next(contests(rng)), 1, zeros(5, dtype=np.int32)


@exercise(
    top_k_cases,
    at_most=lambda logits, targets, k, out: {"global_reads": 5 * logits.size + 4 * len(out)},
    hints=[
        "You need not find the k largest. Ask only where the target would come in the order.",
        "Count its rivals: the other columns whose logit is at least as large.",
        "With no rival the target is first, and with one it is second. So test `rivals < k`.",
    ],
)
def top_k_correct(logits: Array, targets: Array, k: int, out: Array) -> None:
    out[:] = rivals(logits, targets) < k


def hard_logits(rng: Rng) -> Iterator[Array]:
    """Tame rows first. Then rows that are all huge, all very negative, and far apart."""
    first, single, ragged = (floats(rng, *shape, scale=2) for shape in shapes(rng))
    first[0] = [0, 1, 2, 3]  # the maximum rises at every step
    yield first
    yield single
    yield np.array([[FAR, FAR + 1], [-FAR, -FAR - 1], [0, FAR], [FAR, 0]], np.float32)
    yield ragged + np.resize(np.array([0, FAR, -FAR], np.float32), (len(ragged), 1))


def log_sum_exp_cases(rng: Rng) -> Cases:
    for logits in hard_logits(rng):
        yield logits, zeros(len(logits))


def row_log_sum_exp(logits: Array) -> Array:
    result: Array = np.logaddexp.reduce(logits, axis=1)
    return result


@exercise(
    log_sum_exp_cases,
    hints=[
        "One thread for each row, and two loops: first the maximum `top`, then the sum.",
        "Start `top` at the row's first logit. Zero is no good when every logit is far below it.",
        "Add up `ti.exp(logits[row, column] - top)` from `0.0`, and store `top + ti.log(total)`.",
    ],
)
def log_sum_exp(logits: Array, out: Array) -> None:
    out[:] = row_log_sum_exp(logits)


@exercise(
    log_sum_exp_cases,
    at_most=lambda logits, out: {"global_reads": logits.size + len(out)},
    hints=[
        "Read each logit once, into a variable. Keep `top` and `total` up to date as you go.",
        "When the top rises by d, every term already in `total` is too large by a factor e^d.",
        "`higher = ti.max(top, x)`, then `total = total * ti.exp(top - higher) + "
        "ti.exp(x - higher)`, and only then `top = higher`.",
    ],
)
def online_log_sum_exp(logits: Array, out: Array) -> None:
    out[:] = row_log_sum_exp(logits)


def batches(rng: Rng) -> Iterator[tuple[Array, Array]]:
    for logits in hard_logits(rng):
        rows, classes = logits.shape
        yield logits, np.arange(rows, dtype=np.int32) % classes  # some are FAR below the top


@exercise(
    lambda rng: [(logits, targets, zeros(len(logits))) for logits, targets in batches(rng)],
    atol=1e-4,
    hints=[
        "The loss is the row's log-sum-exp, less one logit. `softmax_parts` does most of the work.",
        "Never form the probability: it can round to 0, and then its logarithm is infinite.",
        "Store `ti.log(total) + (top - logits[row, targets[row]])`, and do not divide by the rows.",
    ],
)
def cross_entropy(logits: Array, targets: Array, out: Array) -> None:
    out[:] = row_log_sum_exp(logits) - logits[np.arange(len(logits)), targets]


@exercise(
    lambda rng: [(logits, targets, zeros(*logits.shape)) for logits, targets in batches(rng)],
    at_most=lambda logits, targets, out: {"global_reads": 7 * logits.size + 4 * len(out)},
    hints=[
        "A row's elements share one `top` and one `total`, so let one thread do the whole row.",
        "Each column's probability is `ti.exp(logits[row, column] - top) / total`.",
        "Store the probabilities in a loop. Then subtract 1 from `out[row, targets[row]]`, once.",
    ],
)
def cross_entropy_grad(logits: Array, targets: Array, out: Array) -> None:
    out[:] = np.exp(logits - row_log_sum_exp(logits)[:, None])
    out[np.arange(len(logits)), targets] -= 1
