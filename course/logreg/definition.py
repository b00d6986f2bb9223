"""The model's maths: in NumPy for all samples at once, and in Taichi for one.

A sample's logit is z = x·w + b, and sigmoid(z) is the probability that its label y is 1.
"""

import numpy as np
import taichi as ti

from course.runtime.annotations import Array


def reference(x: Array, y: Array, weights: Array, bias: float) -> tuple[float, Array, float]:
    """Return the mean loss, and its gradients with respect to the weights and the bias."""
    x = x.astype(np.float64)
    logits = x @ weights + bias
    losses = np.logaddexp(0, logits) - y * logits
    residuals = np.exp(-np.logaddexp(0, -logits)) - y
    return losses.mean(), residuals @ x / len(x), residuals.mean()


@ti.func
def sigmoid(z: ti.f32) -> ti.f32:
    """1 / (1 + e^-z), arranged so that the exponential never overflows."""
    small = ti.exp(-ti.abs(z))
    return ti.select(z > 0, 1.0, small) / (1 + small)


@ti.func
def sample_loss(z: ti.f32, y: ti.f32) -> ti.f32:
    """-log(probability of the label), which stays finite where the probability rounds to 0."""
    hinge = ti.max(z * (1 - 2 * y), 0.0)  # how far the logit is on the wrong side of zero
    return hinge + ti.log(1 + ti.exp(-ti.abs(z)))
