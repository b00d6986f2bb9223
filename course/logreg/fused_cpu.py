"""The gradient in one pass on a CPU: a few samples are used twice while they are in the cache.

Features come in octets, which the CPU multiplies in one or two instructions.
"""

import taichi as ti

from course.logreg.definition import hinge, sigmoid
from course.logreg.partials import rows_for
from course.runtime.annotations import Matrix, OctetMatrix, Octets, Template, Vector
from course.runtime.binding import simd
from course.runtime.launch import launch
from course.runtime.tensor import Tensor, empty

OCTET = 8
GROUP = 4  # samples that share each load of a weight, and each store of a gradient
SAMPLES_PER_THREAD = 32


@ti.func
def _dots(x: Template, weights: Template, samples: Template):
    sums = [ti.Vector.zero(ti.f32, OCTET) for _ in ti.static(range(GROUP))]
    for octet in range(x.shape[1]):
        for k in ti.static(range(GROUP)):
            sums[k] += x[samples[k], octet] * weights[octet]
    return ti.Vector([sums[k].sum() for k in ti.static(range(GROUP))])


@ti.func
def _accumulate(x: Template, samples: Template, residuals: Template, partials: Template, row):
    for octet in range(x.shape[1]):
        total = partials[row, octet]
        for k in ti.static(range(GROUP)):
            total += residuals[k] * x[samples[k], octet]
        partials[row, octet] = total


@simd
@ti.kernel
def _one_pass(x: OctetMatrix, y: Vector, weights: Octets, bias: Vector, partials: OctetMatrix):
    ti.loop_config(block_dim=1)
    for row in range(partials.shape[0]):
        count, octets = x.shape
        length = (count + partials.shape[0] - 1) // partials.shape[0]
        start, stop = row * length, ti.min((row + 1) * length, count)
        for octet in range(octets):
            partials[row, octet] = ti.Vector.zero(ti.f32, OCTET)

        grad_bias, loss = ti.f64(0.0), ti.f64(0.0)
        for group in range((stop - start + GROUP - 1) // GROUP):
            first = start + group * GROUP
            samples = [ti.min(first + k, stop - 1) for k in ti.static(range(GROUP))]
            logits = _dots(x, weights, samples) + bias[0]
            residuals = ti.Vector.zero(ti.f32, GROUP)
            product = 1.0  # log a + log b = log ab, so the group needs only one logarithm
            for k in ti.static(range(GROUP)):
                if first + k < stop:
                    residuals[k] = sigmoid(logits[k]) - y[first + k]
                    loss += hinge(logits[k], y[first + k])
                    product *= 1 + ti.exp(-ti.abs(logits[k]))
            loss += ti.log(product)
            grad_bias += residuals.sum()
            _accumulate(x, samples, residuals, partials, row)

        partials[row, octets] = ti.Vector([0, 0, 0, 0, 0, 0, ti.f32(grad_bias), ti.f32(loss)])
        for octet in range(octets + 1):
            partials[row, octet] = partials[row, octet] / count


@ti.kernel
def _pad(x: Matrix, out: Matrix):
    for sample, feature in out:
        out[sample, feature] = 0.0
        if feature < x.shape[1]:
            out[sample, feature] = x[sample, feature]


def padded_width(features: int) -> int:
    return -(-features // OCTET) * OCTET


def pad(x: Tensor) -> Tensor:
    """Return x with columns of zeros up to a whole octet: x itself, if it needs none."""
    samples, features = x.shape
    if features == padded_width(features):
        return x
    out = empty((samples, padded_width(features)))
    launch(_pad, x, out)
    return out


def gradient(x: Tensor, y: Tensor, weights: Tensor, bias: Tensor) -> Tensor:
    """Return the partials. x and the weights are padded."""
    samples, width = x.shape
    partials = empty((rows_for(samples, SAMPLES_PER_THREAD), width // OCTET + 1, OCTET))
    launch(_one_pass, x.reshape(samples, -1, OCTET), y, weights.reshape(-1, OCTET), bias, partials)
    return partials.reshape(len(partials), -1)
