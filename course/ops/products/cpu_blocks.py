"""Matmul for the CPU: a block of outputs stays in SIMD registers while the sum runs."""

from typing import TYPE_CHECKING, Any, TypeAlias

import taichi as ti

from course.ops.epilogue import Epilogue, finish
from course.runtime.annotations import Floats3, Matrix, Vector
from course.runtime.binding import long_tasks, simd
from course.runtime.launch import launch
from course.runtime.tensor import Tensor, empty

# 6 × 16 sums fill twelve of AVX2's sixteen registers, which leaves four for the operands.
ROWS, WIDTH = 6, 16
BLOCKS_A_TASK = 8  # a task's rows of a stay in the cache while it visits every panel

Strip = ti.types.vector(WIDTH, ti.f32)
if TYPE_CHECKING:
    Panels: TypeAlias = Any
else:
    Panels = ti.types.ndarray(Strip, 2)


@ti.kernel
def pack_panels(b: Matrix, panels: Floats3):
    """Cut b into panels of WIDTH columns, each of which is then read from start to end."""
    for panel, k in ti.ndrange(panels.shape[0], panels.shape[1]):
        for lane in range(WIDTH):
            column = ti.min(panel * WIDTH + lane, b.shape[1] - 1)
            panels[panel, k, lane] = b[k, column]


@long_tasks
@simd
@ti.kernel
def register_block(
    a: Vector, panels: Panels, out: Matrix, bias: Vector, residual: Vector, relu: ti.i32
):
    rows, columns, inner = out.shape[0], out.shape[1], panels.shape[1]
    task_rows = ROWS * BLOCKS_A_TASK
    ti.loop_config(block_dim=1)
    for task, panel in ti.ndrange((rows + task_rows - 1) // task_rows, panels.shape[0]):
        height = ti.min(task_rows, rows - task * task_rows)
        for block in range((height + ROWS - 1) // ROWS):
            top = task * task_rows + block * ROWS
            starts = [ti.min(top + r, rows - 1) * inner for r in ti.static(range(ROWS))]
            sums = [Strip(0) for _ in ti.static(range(ROWS))]
            for k in range(inner):
                strip = panels[panel, k]
                for r in ti.static(range(ROWS)):
                    sums[r] += a[starts[r] + k] * strip
            for r in ti.static(range(ROWS)):
                if top + r < rows:
                    done = sums[r]  # indexed by a variable, so it leaves the registers
                    for lane in range(ti.min(WIDTH, columns - panel * WIDTH)):
                        column = panel * WIDTH + lane
                        index = (top + r) * columns + column
                        out[top + r, column] = finish(
                            done[lane], column, index, bias, residual, relu
                        )


def multiply(a: Tensor, b: Tensor, out: Tensor, epilogue: Epilogue) -> None:
    """A thread keeps 6 × 16 sums in SIMD registers, and streams a packed panel of b past them."""
    inner, columns = b.shape
    panels = empty((-(-columns // WIDTH), inner, WIDTH))
    launch(pack_panels, b, panels)
    launch(register_block, a.reshape(-1), panels, out, *epilogue.arguments(out))
