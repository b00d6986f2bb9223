"""What the CPU's and the GPU's training steps share: a group of questions, and their gains."""

import taichi as ti

from course.runtime.annotations import Template
from course.skipgram.examples import GROUP

SURE = 20.0  # float32 cannot tell the sigmoid of a larger score from 1


@ti.func
def load_group(outputs: Template, signs: Template, n: ti.i32, group: ti.i32):
    """The rows and the signs of one group of example n's questions."""
    rows = [outputs[n, group * GROUP + r] for r in ti.static(range(GROUP))]
    answers = [signs[n, group * GROUP + r] for r in ti.static(range(GROUP))]
    return rows, answers


@ti.func
def any_asked(answers: Template) -> bool:
    """Paths differ in length, so the last groups of a short one are empty."""
    asked = 0
    for r in ti.static(range(GROUP)):
        asked = asked | answers[r]
    return bool(asked != 0)


@ti.func
def _gain(score: ti.f32, sign: ti.i32, alpha: ti.f32) -> ti.f32:
    """(label − σ(score))·α. The label is 1 for YES and 0 for NO, and 1 − σ(x) = σ(−x)."""
    return sign * alpha / (1 + ti.exp(ti.min(sign * score, SURE)))


@ti.func
def group_gains(scores: Template, answers: Template, alpha: ti.f32):
    return [_gain(scores[r], answers[r], alpha) for r in ti.static(range(GROUP))]
