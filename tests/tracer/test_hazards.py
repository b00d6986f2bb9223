"""On random programs, the tracer finds a race exactly when the definition does, pair by pair."""

import itertools

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

import course
from tests.tracer.kernels import kernel_from

THREADS, BLOCK = 6, 2
STATEMENTS = {"read": "v = {}", "write": "{} = 100 + i", "atomic": "{} += 1"}
INDICES = ["0", "i", "i // 2", "i % 2", "i ^ 1", "(i + 1) % 6"]

accesses = st.tuples(
    st.sampled_from(list(STATEMENTS)),
    st.sampled_from(["x", "s"]),
    st.sampled_from(INDICES),
    st.sampled_from(["i >= 0", "i == 0", "i == 3", "i % 2 == 0"]),
)


def races_by_definition(phases):
    events = [
        (i, phase, kind, (array, eval(index), i // BLOCK if array == "s" else None))
        for i in range(THREADS)
        for phase, steps in enumerate(phases)
        for kind, array, index, guard in steps
        if eval(guard)
    ]
    return any(
        i != j
        and place == other_place
        and {kind, other_kind} not in ({"read"}, {"atomic"})
        and (i // BLOCK != j // BLOCK or phase == other_phase)
        for (i, phase, kind, place), (j, other_phase, other_kind, other_place) in (
            itertools.combinations(events, 2)
        )
    )


@settings(max_examples=300)
@given(st.lists(st.lists(accesses, min_size=1, max_size=2), min_size=1, max_size=3))
@example([[("write", "x", "i", "i >= 0")], [("read", "x", "i ^ 1", "i >= 0")]])
@example([[("write", "x", "i", "i >= 0")], [("read", "x", "(i + 1) % 6", "i >= 0")]])
def test_races_are_those_of_the_definition(phases):
    lines = [f"ti.loop_config(block_dim={BLOCK})\nfor i in x:", "s = SharedArray(6, ti.i32)"]
    for steps in phases:
        for kind, array, index, guard in steps:
            lines.append(f"if {guard}: " + STATEMENTS[kind].format(f"{array}[{index}]"))
        lines.append("sync()")
    traced = course.trace(
        kernel_from("\n    ".join(lines), "x: Array"), np.zeros(THREADS, np.int32)
    )
    assert traced.complete
    found = any(f.kind in ("race", "barrier") and not f.warning for f in traced.findings)
    assert found == races_by_definition(phases), traced
