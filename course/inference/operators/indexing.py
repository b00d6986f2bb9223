"""Operators that cut, join, pad and pick."""

import itertools
from typing import Any

import numpy as np

from course.inference.builder import Value
from course.inference.limits import check_shape, check_table
from course.inference.operators.table import Node, operator
from course.runtime.annotations import Array


@operator("Concat")
def concat(node: Node, first: Value, *others: Value) -> Value:
    return first.concat(others, node.get("axis"))


@operator("Split")
def split(node: Node, x: Value, sizes: Value | None = None) -> list[Value]:
    axis, parts = x.axis(node.get("axis", 0)), len(node.source.outputs)
    length, even = x.shape[axis], -(-x.shape[axis] // parts)
    lengths = node.setting("split", sizes, None) or [even] * (parts - 1) + [
        length - even * (parts - 1)
    ]
    if sum(lengths) != length or min(lengths) < 0 or len(lengths) != parts:
        raise ValueError(f"an axis of {length} cannot be split into {parts} parts of {lengths}")
    edges = itertools.pairwise([0, *itertools.accumulate(lengths)])
    return [x.slice({axis: slice(*edge)}) for edge in edges]


@operator("Slice")
def cut(
    node: Node, x: Value, starts: Any = None, ends: Any = None, axes: Any = None, steps: Any = None
) -> Value:
    starts, ends = node.setting("starts", starts), node.setting("ends", ends)
    axes = node.setting("axes", axes, range(len(starts)))
    steps = node.setting("steps", steps, [1] * len(starts))
    cuts = {}
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Python takes a start before the axis to mean an empty slice when it steps backwards.
        cuts[axis] = slice(max(start, -x.shape[x.axis(axis)]), end, step)
    return x.slice(cuts)


@operator("Pad")
def pad(node: Node, x: Value, pads: Any = None, value: Any = None, axes: Any = None) -> Value:
    mode = node.choice("mode", "constant", "reflect", "edge", "wrap")
    padded = [x.axis(axis) for axis in node.setting("axes", axes, range(x.ndim))]
    widths = np.zeros((2, x.ndim), np.int64)
    widths[:, padded] = np.reshape(node.setting("pads", pads), (2, len(padded)))
    if mode == "constant":
        filler = np.ravel(node.setting("value", value, 0) or 0)[0].item()
        return x.pad(widths[0].tolist(), widths[1].tolist(), filler)
    check_shape((widths.sum(axis=0) + x.shape).tolist())
    for axis, (before, after) in enumerate(widths.T.tolist()):
        if before or after:
            check_table(before + x.shape[axis] + after)
            kept = np.arange(max(-before, 0), x.shape[axis] + min(after, 0))
            x = x.gather(np.pad(kept, (max(before, 0), max(after, 0)), mode), axis)
    return x


@operator("Gather")
def gather(node: Node, x: Value, indices: Value) -> Value:
    return x.gather(indices, node.get("axis", 0))


# The next four need constant indices. They do their work on the elements' positions, on the host.


@operator("GatherElements")
def gather_elements(node: Node, x: Value, indices: Value) -> Value:
    index = list(np.indices(indices.shape, sparse=True))
    index[x.axis(node.get("axis", 0))] = indices.constant()
    return x.reshape(x.size).gather(_positions(x)[tuple(index)], 0)


@operator("GatherND")
def gather_nd(node: Node, x: Value, indices: Value) -> Value:
    batch = np.indices(indices.shape[:-1], sparse=True)[: node.get("batch_dims", 0)]
    index = (*batch, *np.moveaxis(indices.constant(), -1, 0))
    return x.reshape(x.size).gather(_positions(x)[index], 0)


@operator("ScatterND")
def scatter_nd(node: Node, x: Value, indices: Value, updates: Value) -> Value:
    node.choice("reduction", "none")
    sources = _positions(x)
    sources[tuple(np.moveaxis(indices.constant(), -1, 0))] = x.size + _positions(updates)
    return x.reshape(x.size).concat([updates.reshape(updates.size)], 0).gather(sources, 0)


@operator("ScatterElements")
def scatter_elements(node: Node, x: Value, indices: Value, updates: Value) -> Value:
    node.choice("reduction", "none")
    sources, index = _positions(x), list(np.indices(indices.shape, sparse=True))
    index[x.axis(node.get("axis", 0))] = indices.constant()
    sources[tuple(index)] = x.size + _positions(updates)
    return x.reshape(x.size).concat([updates.reshape(updates.size)], 0).gather(sources, 0)


@operator("Trilu")
def triangle(node: Node, x: Value, diagonal: Value | None = None) -> Value:
    (offset,) = node.setting("k", diagonal, [0])
    check_table(*x.shape[-2:])
    keep = np.triu if node.get("upper", 1) else np.tril
    mask = node.builder.literal(keep(np.ones(x.shape[-2:], bool), offset))
    return mask.apply("where", x, x.like(0))


def _positions(x: Value) -> Array:
    check_table(*x.shape)
    return np.arange(x.size, dtype=np.int32).reshape(x.shape)
