"""How the loss kernels read their inputs."""

import taichi as ti

from course.runtime.annotations import Template
from course.runtime.dtypes import load_float


@ti.func
def logit(logits: Template, row: ti.i32, column: ti.i32) -> ti.f32:
    return load_float(logits, (row, column))


@ti.func
def target_of(logits: Template, targets: Template, row: ti.i32) -> ti.i32:
    """Clamped, because a recorded step can compute targets that no check has seen."""
    return ti.min(ti.max(targets[row], 0), logits.shape[1] - 1)
