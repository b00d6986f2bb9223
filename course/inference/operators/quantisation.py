"""Operators of quantised models. The integers are real, but the products are done in float32."""

from typing import Any

import numpy as np

from course.inference.builder import Value
from course.inference.files import element_dtype
from course.inference.limits import UnsupportedError
from course.inference.operators.products import matmul
from course.inference.operators.table import Node, operator
from course.inference.operators.windows import conv
from course.runtime.arguments import FLOAT32


@operator("QuantizeLinear")
def quantise(node: Node, x: Value, scale: Value, zero: Value | None = None) -> Value:
    if zero is None:
        named = node.get("output_dtype", 0)
        zero = node.builder.literal(0, element_dtype(named, "its result") if named else np.uint8)
    return _to_integers(x.convert(FLOAT32) / _spread(node, scale, x), _spread(node, zero, x))


@operator("DequantizeLinear")
def dequantise(node: Node, x: Value, scale: Value, zero: Value | None = None) -> Value:
    return _centred(x, zero and _spread(node, zero, x)) * _spread(node, scale, x)


@operator("DynamicQuantizeLinear")
def quantise_to_fit(node: Node, x: Value) -> list[Value]:
    low = x.reduce("min", range(x.ndim), keep=False).apply("min", 0)
    span = x.reduce("max", range(x.ndim), keep=False).apply("max", 0) - low
    scale = span.apply("equal", 0).apply("where", x.like(1), span / 255)
    zero = _to_integers(low.apply("neg") / scale, node.builder.literal(0, np.uint8))
    return [_to_integers(x / scale, zero), scale, zero]


@operator("MatMulInteger")
def matmul_integer(node: Node, a: Value, b: Value, a_zero: Any = None, b_zero: Any = None) -> Value:
    product = matmul(node, _centred(a, _along(a_zero, 1)), _centred(b, b_zero))
    return product.apply("round").convert(np.int32)


@operator("ConvInteger")
def conv_integer(node: Node, x: Value, w: Value, x_zero: Any = None, w_zero: Any = None) -> Value:
    result = conv(node, _centred(x, x_zero), _centred(w, _along(w_zero, w.ndim - 1)))
    return result.apply("round").convert(np.int32)


@operator("QLinearConv")
def quantised_conv(node: Node, x: Value, x_scale: Value, x_zero: Value, *rest: Value) -> Value:
    w, w_scale, w_zero, scale, zero, *bias = rest
    offsets = [each.convert(FLOAT32) for each in bias if each]
    sums: Any = conv(node, _centred(x, x_zero), _centred(w, _along(w_zero, w.ndim - 1)), *offsets)
    return _to_integers(sums * _along(x_scale * w_scale / scale, x.ndim - 2), zero)


@operator("QLinearMatMul")
def quantised_matmul(node: Node, a: Value, a_scale: Value, a_zero: Value, *rest: Value) -> Any:
    b, b_scale, b_zero, scale, zero = rest
    sums = matmul(node, _centred(a, _along(a_zero, 1)), _centred(b, b_zero))
    return _to_integers(sums * (_along(a_scale, 1) * b_scale / _along(scale, 1)), _along(zero, 1))


def _centred(x: Value, zero: Value | None) -> Value:
    return x.convert(FLOAT32) - zero.convert(FLOAT32) if zero else x.convert(FLOAT32)


def _to_integers(steps: Value, zero: Value) -> Value:
    if zero.dtype.kind not in "iu" or zero.dtype.itemsize > 2:
        raise UnsupportedError(f"quantising to {zero.dtype} is not supported")
    limits = np.iinfo(zero.dtype)
    shifted = steps.apply("round") + zero.convert(FLOAT32)
    return shifted.apply("clip", limits.min, limits.max).convert(zero.dtype)


def _along(vector: Any, later_axes: int) -> Any:
    """A vector that broadcasts along an axis that is not the last."""
    if vector is None or vector.ndim != 1 or vector.size == 1:
        return vector
    return vector.reshape(vector.size, *(1,) * later_axes)


def _spread(node: Node, parameter: Value, x: Value) -> Value:
    """A scale or a zero point, which may be for the tensor, for each channel or for each block."""
    if parameter.size == 1:
        return parameter.reshape() if parameter.ndim else parameter
    axis = x.axis(node.get("axis", 1))
    if block := node.get("block_size", 0):
        return parameter.gather(np.arange(x.shape[axis]) // block, axis)
    return parameter.reshape(parameter.size, *(1,) * (x.ndim - axis - 1))
