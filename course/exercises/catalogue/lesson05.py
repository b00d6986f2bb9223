"""Lesson 5, Logistic regression: from one sigmoid to a whole step of gradient descent."""

import numpy as np

from course.exercises.arguments import Array, Cases, Rng, floats, zeros
from course.exercises.definition import exercise

STRETCH = 8  # samples for each thread of the tiled gradient
EPSILON = 1e-5


def log_sigmoid(z: Array) -> Array:
    return np.asarray(-np.logaddexp(0, -z))


def mean_gradient(x: Array, y: Array, weights: Array, bias: Array) -> tuple[Array, float]:
    residuals = np.exp(log_sigmoid(x @ weights + bias)) - y
    return residuals @ x / len(x), residuals.mean()


def problems(rng: Rng) -> Cases:
    """x, y, weights and bias: to read, the smallest, a wide one, and a ragged, tall one."""
    for samples, features in [(3, 2), (1, 1), (2, 5), (8 * int(rng.integers(33, 37)) + 3, 3)]:
        y = rng.permutation(np.arange(samples) % 2).astype(np.float32)
        bias = np.array([rng.choice([-0.75, 0.5, 1.25])], np.float32)
        yield floats(rng, samples, features), y, floats(rng, features, scale=0.6), bias


def stable_sigmoid_cases(rng: Rng) -> Cases:
    for z in [-200, -2, 0, 2, 200], [-1e4, -90, -20, 20, 90, 1e4], floats(rng, 300, scale=8):
        yield np.array(z, np.float32), zeros(len(z)), zeros(len(z))


@exercise(
    stable_sigmoid_cases,
    hints=[
        "`ti.exp` overflows above about 88, but is safe for any argument that is not positive.",
        "Work out `small = ti.exp(-ti.abs(z[i]))` once, and write both results in terms of it.",
        "The sigmoid is 1 or `small`, over `1 + small`. Take the logarithm of that on paper: the "
        "numerator's is `ti.min(z[i], 0.0)`.",
    ],
)
def stable_sigmoid(z: Array, p: Array, log_p: Array) -> None:
    log_p[:] = log_sigmoid(z)
    p[:] = np.exp(log_p)


def logreg_forward_cases(rng: Rng) -> Cases:
    for x, _, weights, bias in problems(rng):
        yield x, weights, bias, zeros(len(x))


@exercise(
    logreg_forward_cases,
    at_least=lambda x, weights, bias, p: {"threads": len(x)},
    hints=[
        "Give each sample a thread. A loop inside that one is an ordinary, serial loop.",
        "Keep the logit in a variable that is made inside the parallel loop, starting at the bias.",
        "Add `x[i, j] * weights[j]` for each `j` in `range(x.shape[1])`, then apply `sigmoid`.",
    ],
)
def logreg_forward(x: Array, weights: Array, bias: Array, p: Array) -> None:
    p[:] = np.exp(log_sigmoid(x @ weights + bias))


def gradient_cases(rng: Rng) -> Cases:
    for x, y, weights, bias in problems(rng):
        yield x, y, weights, bias, zeros(len(weights)), zeros(1)


@exercise(
    gradient_cases,
    hints=[
        "A thread needs its sample's residual, `sigmoid(logit) - y[i]`. Work that out once.",
        "All samples add to each element of the gradient, so the additions must be atomic: `+=`.",
        "With `share` as the residual divided by `x.shape[0]`, add `share * x[i, j]` to "
        "`grad_weights[j]` for each `j`, and `share` to `grad_bias[0]` once.",
    ],
)
def logreg_gradient(
    x: Array, y: Array, weights: Array, bias: Array, grad_weights: Array, grad_bias: Array
) -> None:
    grad_weights[:], grad_bias[0] = mean_gradient(x, y, weights, bias)


def logreg_step_cases(rng: Rng) -> Cases:
    for x, y, weights, bias in problems(rng):
        left_over = abs(floats(rng, len(weights) + 1)) + 1
        yield x, y, weights, bias, left_over, round(rng.uniform(0.3, 0.8), 1), 0.25


@exercise(
    logreg_step_cases,
    scratch=["gradient"],
    at_least=lambda x, *others: {"threads": len(x)},
    hints=[
        "No weight may change while a thread still needs it. Use three outermost loops in a row.",
        "`gradient` arrives full of the last step's values, so the first loop sets it to zero.",
        "The second loop is exercise 3. The third moves each weight; the bias moves once, and "
        "has no L2 term.",
    ],
)
def logreg_step(
    x: Array, y: Array, weights: Array, bias: Array, gradient: Array, rate: float, l2: float
) -> None:
    grad_weights, grad_bias = mean_gradient(x, y, weights, bias)
    weights -= rate * (grad_weights + l2 * weights)
    bias -= rate * grad_bias


def stretches(x: Array) -> int:
    return -(-len(x) // STRETCH)


@exercise(
    gradient_cases,
    at_least=lambda x, *others: {"threads": stretches(x)},
    at_most=lambda x, *others: {
        "global_atomics": (x.shape[1] + 1) * (stretches(x) + 1),
        "global_reads": 4 * (x.shape[1] + 1) * STRETCH * stretches(x),
    },
    hints=[
        "A thread works in two phases: all its residuals first, then one sum for each feature.",
        "Keep the residuals in `ti.Vector.zero(ti.f32, STRETCH)`, and index it in a loop over "
        "`ti.static(range(STRETCH))`. The last stretch is short: guard every read of `x` and `y`.",
        "For each `j`, add `shares[k] * x[first + k, j]` into a variable, and only then add that "
        "variable to `grad_weights[j]`.",
    ],
)
def logreg_tiled_gradient(
    x: Array, y: Array, weights: Array, bias: Array, grad_weights: Array, grad_bias: Array
) -> None:
    grad_weights[:], grad_bias[0] = mean_gradient(x, y, weights, bias)


def standardise_cases(rng: Rng) -> Cases:
    yield np.array([[1, 30], [2, 10], [6, 20]], np.float32), zeros(3, 2)
    for samples in 7, int(rng.integers(40, 60)):
        years = 2007 + np.arange(samples) % 3  # far from zero, with little spread
        columns = years, np.zeros(samples), 3700 + floats(rng, samples, scale=400)
        yield np.column_stack(columns).astype(np.float32), zeros(samples, 3)
    yield floats(rng, 4, 33, scale=5), zeros(4, 33)
    yield (
        np.array([[-0.003], [0.003]], np.float32),
        zeros(2, 1),
    )  # a variance no larger than epsilon


@exercise(
    standardise_cases,
    atol=2e-3,  # float32 knows the mean of the years only to about 1e-4
    at_least=lambda x, out: {"threads": x.shape[1]},
    hints=[
        "The sums run down a column, so give each feature a thread.",
        "Walk the column three times: for the mean, for the variance, and to write `out`.",
        "Subtract the mean before you square. In float32, the mean of the squares minus the square "
        "of the mean is mostly rounding error when the values are near 2008.",
    ],
)
def standardise(x: Array, out: Array) -> None:
    out[:] = (x - x.mean(axis=0)) / np.sqrt(x.var(axis=0) + EPSILON)
