"""Operators that normalise."""

import math
from collections.abc import Sequence

from course.inference.builder import Value
from course.inference.limits import UnsupportedError
from course.inference.operators.table import Node, operator
from course.inference.operators.windows import pool

EPSILON = 1e-5


def per_channel(vector: Value, x: Value) -> Value:
    """A vector shaped so that it broadcasts along axis 1 of x."""
    if vector.shape != x.shape[1:2]:
        raise ValueError(f"a parameter has shape {vector.shape}, but must have {x.shape[1:2]}")
    return vector.floats().reshape(*vector.shape, *(1,) * (x.ndim - 2))


def standardise(node: Node, x: Value, axes: Sequence[int]) -> tuple[Value, Value, Value]:
    """x with mean 0 and variance 1, then its mean and its standard deviation."""
    mean = x.floats().reduce("mean", axes)
    centred = x - mean
    variance = (centred * centred).reduce("mean", axes)
    deviation = (variance + node.get("epsilon", EPSILON)).apply("sqrt")
    return centred / deviation, mean, deviation


@operator("BatchNormalization")
def batch_norm(node: Node, x: Value, scale: Value, bias: Value, mean: Value, var: Value) -> Value:
    if node.get("training_mode", 0) or node.wants(1):
        if node.builder.is_constant(x.name):  # not training: it standardises a layer's weights
            standard, _, _ = standardise(node, x, [0, *range(2, x.ndim)])
            return standard.apply("mul_add", per_channel(scale, x), per_channel(bias, x))
        raise UnsupportedError("training mode is not supported; export the model for inference")
    parameters = [scale, bias, mean, var]
    if node.get("spatial", 1) or scale.ndim == 1:
        parameters = [per_channel(parameter, x) for parameter in parameters]
    elif any(parameter.shape != x.shape[1:] for parameter in parameters):
        raise ValueError(f"with spatial=0 the parameters must have the shape {x.shape[1:]}")
    return x.floats().emit("batch_norm", x.shape, *parameters, epsilon=node.get("epsilon", EPSILON))


@operator("LayerNormalization")
def layer_norm(node: Node, x: Value, scale: Value, bias: Value | None = None) -> list[Value]:
    standard, mean, deviation = standardise(node, x, range(x.axis(node.get("axis", -1)), x.ndim))
    result = standard.apply("mul_add", scale, bias) if bias else standard * scale
    return [result, mean, x.like(1) / deviation] if node.wants(1) else [result]


@operator("RMSNormalization")
def rms_norm(node: Node, x: Value, scale: Value) -> Value:
    power = (x.floats() * x).reduce("mean", range(x.axis(node.get("axis", -1)), x.ndim))
    return x / power.apply("add", node.get("epsilon", EPSILON)).apply("sqrt") * scale


@operator("InstanceNormalization")
def instance_norm(node: Node, x: Value, scale: Value, bias: Value) -> Value:
    standard, _, _ = standardise(node, x, range(2, x.ndim))
    return standard.apply("mul_add", per_channel(scale, x), per_channel(bias, x))


@operator("GroupNormalization")
def group_norm(node: Node, x: Value, scale: Value, bias: Value) -> Value:
    groups = node.get("num_groups")
    grouped = x.reshape(x.shape[0], groups, math.prod(x.shape[1:]) // groups)
    standard, _, _ = standardise(node, grouped, [2])
    if node.opset >= 21:  # before then, each group had one scale
        standard = standard.reshape(*x.shape)
    scaled = standard.apply("mul_add", per_channel(scale, standard), per_channel(bias, standard))
    return scaled.reshape(*x.shape)


@operator("LpNormalization")
def unit_length(node: Node, x: Value) -> Value:
    axes = [node.get("axis", -1)]
    if node.choice("p", 2, 1) == 1:
        length = x.floats().apply("abs").reduce("sum", axes)
    else:
        length = (x.floats() * x).reduce("sum", axes).apply("sqrt")
    return x / length.apply("equal", 0).apply("where", x.like(1), length)


@operator("LRN")
def local_response_norm(node: Node, x: Value) -> Value:
    """An average over neighbouring channels: a pooling whose window is one column."""
    size = node.get("size")
    squares = (x * x).reshape(*x.shape[:2], math.prod(x.shape[2:]))
    padding = ((size - 1) // 2, 0, size // 2, 0)
    window = {"size": (size, 1), "stride": (1, 1), "padding": padding, "dilation": (1, 1)}
    energy = pool(squares, "average", **window, count_padding=True).reshape(*x.shape)
    damping = energy.apply("mul_add", node.get("alpha", 1e-4), node.get("bias", 1.0))
    return x / damping.apply("pow", node.get("beta", 0.75))


@operator("Softmax", "LogSoftmax")
def softmax(node: Node, x: Value) -> Value:
    normalise = _log_softmax if node.operator == "LogSoftmax" else _softmax
    axis = x.floats().axis(node.get("axis", -1 if node.opset >= 13 else 1))
    if node.opset >= 13 or axis == x.ndim - 1:
        return normalise(x, axis)
    rows = x.reshape(*x.shape[:axis], math.prod(x.shape[axis:]))  # all the later axes, as one
    return normalise(rows, axis).reshape(*x.shape)


def _softmax(x: Value, axis: int) -> Value:
    return x.emit("softmax", x.shape, axis=axis)


def _log_softmax(x: Value, axis: int) -> Value:
    """The maximum's 1 is kept out of the sum, where it would round a tiny remainder away."""
    shifted = x - x.reduce("max", [axis])
    is_peak = shifted.apply("equal", 0)
    others = is_peak.apply("where", x.like(0), shifted.apply("exp")).reduce("sum", [axis])
    ties = is_peak.convert(x.dtype).reduce("sum", [axis]) - 1
    return shifted - (others + ties).apply("log1p")
