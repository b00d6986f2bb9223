"""Matrix products: out[i, j] = a[i, 0] · b[0, j] + ... + a[i, n - 1] · b[n - 1, j]."""

import inspect
from typing import Any

import numpy as np

from course.ops.epilogue import Epilogue
from course.ops.products import cpu_blocks, gpu_tiles, plain
from course.ops.products.tile_copies import TILE
from course.runtime.annotations import Array
from course.runtime.arguments import Input, deliver, floats, output
from course.runtime.backend import current
from course.runtime.binding import Kernel
from course.runtime.dtypes import fill
from course.runtime.ladder import CPU, GPUS, Rung, ladder
from course.runtime.launch import is_short_enough, launch, refuse_long_threads
from course.runtime.swapping import swapped
from course.runtime.tensor import Tensor

FEWEST_TILES = 16  # fewer large tiles than this leave most of a GPU idle


def reference(a: Array, b: Array, bias: Array | None = None, relu: bool = False) -> Array:
    out = np.asarray(a, np.float64) @ np.asarray(b, np.float64) + (0 if bias is None else bias)
    return np.maximum(out, 0) if relu else out


def _plain_rung(kernel: Kernel, tile: int = 1, **where: Any) -> Rung:
    def run(a: Tensor, b: Tensor, out: Tensor, epilogue: Epilogue) -> None:
        rows, columns = (-(-size // tile) * tile for size in out.shape)
        refuse_long_threads(kernel.__name__, rows * columns, -(-len(b) // tile))
        launch(kernel, a, b, out)
        epilogue.apply(out, channels=out.shape[1], plane=1)

    run.__doc__ = inspect.getdoc(kernel)
    return Rung(kernel.__name__, run, **where)


RUNGS = (
    _plain_rung(plain.naive),
    _plain_rung(plain.coalesced),
    _plain_rung(plain.shared_tile, plain.TILE, backends=GPUS),
    Rung("register_tile", gpu_tiles.register_tile, GPUS),
    Rung("prefetched", gpu_tiles.prefetched, GPUS),
    Rung("vectorised", gpu_tiles.vectorised, GPUS),
    Rung("register_block", cpu_blocks.multiply, CPU),
)


@ladder(*RUNGS)
def matmul(
    a: Input, b: Input, out: Tensor | Array | None = None, version: str | None = None
) -> Any:
    """The product of an m × n and an n × p matrix, in float32."""
    left, right = floats(a, "a", ndim=2), floats(b, "b", ndim=2)
    if left.shape[1] != len(right):
        raise ValueError(
            f"b has shape {right.shape}, but must have {left.shape[1]} rows, "
            f"as a has shape {left.shape}"
        )
    return deliver(product(left, right, out, version, Epilogue()), a, b, out=out)


@ladder(*RUNGS)
def linear(
    x: Input,
    weight: Input,
    bias: Input | None = None,
    relu: bool = False,
    out: Tensor | Array | None = None,
    version: str | None = None,
) -> Any:
    """x · weight + bias, then ReLU if asked for. The tuned versions do it in one kernel."""
    left, right = floats(x, "x", ndim=2), floats(weight, "weight", ndim=2)
    offsets = None if bias is None else floats(bias, "bias", ndim=1)
    if left.shape[1] != len(right):
        raise ValueError(f"x has shape {left.shape}, but must have weight's {len(right)} columns")
    if offsets is not None and offsets.shape != right.shape[1:]:
        raise ValueError(f"bias has shape {offsets.shape}, but must have {right.shape[1:]}")
    result = product(left, right, out, version, Epilogue(offsets, relu=bool(relu)))
    return deliver(result, x, weight, bias, out=out)


def product(
    a: Tensor, b: Tensor, out: Tensor | Array | None, version: str | None, epilogue: Epilogue
) -> Tensor:
    """The op itself, on float32 Tensors whose shapes fit."""
    (rows, inner), columns = a.shape, b.shape[1]
    rung = matmul.rung(_fastest(rows, inner, columns) if version is None else version)
    result = output(out, (rows, columns), apart_from=(a, b, epilogue.bias))
    student = swapped("matmul") if version is None else None
    if a.size and b.size and not student:
        rung.run(a, b, result, epilogue)
        return result
    fill(result, 0)
    if a.size and b.size and student:
        launch(student, a, b, result)
    epilogue.apply(result, channels=columns, plane=1)
    return result


def _fastest(rows: int, inner: int, columns: int) -> str:
    if not current().is_gpu:
        narrow = min(rows, columns) == 1 or rows * inner * columns <= 4096  # not worth packing b
        return "coalesced" if narrow and inner <= 4096 else "register_block"
    thin = min(rows, columns) < plain.TILE
    if thin and inner <= gpu_tiles.LONGEST_SUM and is_short_enough(rows * columns, inner):
        return "coalesced"
    if rows * columns < FEWEST_TILES * TILE**2 and inner <= gpu_tiles.LONGEST_SUM:
        return "shared_tile"
    return "vectorised" if current().name == "cuda" else "prefetched"
