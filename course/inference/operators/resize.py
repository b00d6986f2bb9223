"""Resize, one axis at a time. Nearest is a gather; linear and cubic are products with weights."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from course.inference.builder import Value
from course.inference.limits import check_shape, check_table
from course.inference.operators.table import Node, operator
from course.runtime.annotations import Array

CROP = "tf_crop_and_resize"
TRANSFORMS = (
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
    "tf_half_pixel_for_nn", CROP,
)  # fmt: skip
ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}
DECIMALS = 9  # of a position: 2.9999999999999996 is meant to be 3


class Stretch(NamedTuple):
    """What happens to one axis."""

    axis: int
    old: int
    new: int
    scale: float
    start: float = 0.0  # the region that is cropped, as shares of the axis
    end: float = 1.0


@operator("Resize", "Upsample")
def resize(node: Node, x: Value, *settings: Value | None) -> Value:
    old_style = node.operator == "Upsample" or node.opset < 11
    roi, scales, sizes = (*[None] * old_style, *settings, None, None, None)[:3]
    mode = node.choice("mode", "nearest", "linear", "cubic")
    transform = (
        "asymmetric" if old_style else node.choice("coordinate_transformation_mode", *TRANSFORMS)
    )
    stretches = _stretches(node, x, roi if transform == CROP else None, scales, sizes)
    lengths = dict(enumerate(x.shape)) | {stretch.axis: stretch.new for stretch in stretches}
    check_shape([*lengths.values()])
    inside = np.ones((1,) * x.ndim, bool)
    for stretch in stretches:
        check_table(stretch.new)
        positions = _positions(stretch, transform).round(DECIMALS)
        if stretch.new == stretch.old and np.array_equal(positions, np.arange(stretch.old)):
            continue
        if mode == "nearest":
            rounding = node.choice("nearest_mode", *ROUNDINGS)
            if old_style:
                rounding = "floor" if stretch.scale >= 1 else "ceil"
            x = x.gather(ROUNDINGS[rounding](positions).clip(0, stretch.old - 1), stretch.axis)
        else:
            x = _mix(x, _weights(node, mode, stretch, positions), stretch.axis)
        if transform == CROP:
            within = (positions >= 0) & (positions <= stretch.old - 1)
            inside = inside & within.reshape(-1, *(1,) * (x.ndim - stretch.axis - 1))
    if inside.all():
        return x
    return node.builder.literal(inside).apply(
        "where", x, x.like(node.get("extrapolation_value", 0))
    )


def _stretches(node: Node, x: Value, roi: Any, scales: Any, sizes: Any) -> list[Stretch]:
    axes = [x.axis(axis) for axis in node.get("axes", range(x.ndim))]
    old = np.array([x.shape[axis] for axis in axes])
    region = np.reshape(node.setting("roi", roi, None) or np.repeat([0, 1], len(axes)), (2, -1))
    if sizes is None or not sizes.size:
        factors = np.array(node.setting("scales", scales))
        new = np.floor(old.astype(np.float32) * factors.astype(np.float32))
    else:
        new = sizes.constant()
        factors = new / old
        policy = node.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
        if policy != "stretch":
            factors[:] = factors.min() if policy == "not_larger" else factors.max()
            new = np.floor(old * factors + 0.5)
    lengths = old.tolist(), list(map(int, new))
    return [Stretch(*row) for row in zip(axes, *lengths, factors, *region, strict=True)]


def _positions(stretch: Stretch, transform: str) -> Array:
    """Where in the old axis each new element lies."""
    _, old, new, scale, start, end = stretch
    index = np.arange(new, dtype=np.float64)
    if transform == "asymmetric":
        return index / scale
    if transform == "align_corners":
        return index * (old - 1) / max(new - 1, 1)
    if transform == CROP:
        shares = index / (new - 1) if new > 1 else index + 0.5
        return (start + shares * (end - start)) * (old - 1)
    if transform == "pytorch_half_pixel" and new == 1:
        return index
    shifts = {"half_pixel_symmetric": (old - new / scale) / 2, "tf_half_pixel_for_nn": 0.5}
    return (index + 0.5) / scale - 0.5 + shifts.get(transform, 0)


def _weights(node: Node, mode: str, stretch: Stretch, positions: Array) -> Array:
    """[new, old]: the share of each old element in each new one."""
    check_table(stretch.new, stretch.old)
    widening = 1 / min(stretch.scale, 1) if node.get("antialias", 0) else 1
    radius = math.ceil(widening * (1 if mode == "linear" else 2))
    taps = np.floor(positions).astype(int)[:, None] + np.arange(1 - radius, radius + 1)
    d, a = np.abs(taps - positions[:, None]) / widening, node.get("cubic_coeff_a", -0.75)
    if mode == "linear":
        shares = np.maximum(1 - d, 0)
    else:  # Keys's cubic
        near, far = (d - 1) * ((a + 2) * d * d - d - 1), a * (d - 1) * (d - 2) ** 2
        shares = np.select([d <= 1, d < 2], [near, far])
    if node.get("exclude_outside", 0):
        shares *= (taps >= 0) & (taps < stretch.old)
    totals = shares.sum(axis=1, keepdims=True)
    matrix = np.zeros((stretch.new, stretch.old))
    cells = np.arange(stretch.new)[:, None], taps.clip(0, stretch.old - 1)
    np.add.at(matrix, cells, shares / np.where(totals == 0, 1, totals))
    return matrix


def _mix(x: Value, weights: Array, axis: int) -> Value:
    before, after = x.floats().shape[:axis], x.shape[axis + 1 :]
    if not after:
        rows = x.reshape(math.prod(before), x.shape[axis])
        return (rows @ x.like(weights.T)).reshape(*before, len(weights))
    columns = x.reshape(math.prod(before), x.shape[axis], math.prod(after))
    return (x.like(weights) @ columns).reshape(*before, len(weights), *after)
