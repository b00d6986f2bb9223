"""What `course._taichi.kernels` and `types` assume of Taichi."""

import warnings

import numpy as np
import pytest
import taichi as ti

from course import _taichi as types
from course._taichi import kernels
from course.runtime.annotations import Vector


def plain(x):
    return x


@ti.func
def helper(x):
    return x


@ti.real_func
def real_helper(x: ti.i32) -> ti.i32:
    return x


@ti.kernel
def read(x: Vector, place: ti.i32, out: Vector):
    out[0] = x[place]


@ti.kernel
def barrier(x: Vector):
    for _ in x:
        ti.simt.block.sync()


@ti.kernel
def shared(x: Vector):
    for i in x:
        tile = ti.simt.block.SharedArray((4,), ti.f32)
        tile[0] = x[i]


def test_each_decorator_leaves_its_mark():
    marked = kernels.at_compile_time(lambda: None)
    things = [plain, marked, read, helper, real_helper, ti.math.clamp]
    assert [*filter(kernels.is_kernel, things)] == [read]
    assert [*filter(kernels.is_func, things)] == [helper, real_helper, ti.math.clamp]
    assert [*filter(kernels.is_real_func, things)] == [real_helper]


def test_the_gpus_own_functions_are_in_one_package():
    simt = [ti.simt, ti.simt.block, ti.simt.block.SharedArray, ti.simt.warp.shfl_down_f32]
    assert [*filter(kernels.is_simt, [*simt, ti, ti.exp, plain, 3])] == simt


def test_a_kernels_parameters_and_source():
    found = [(parameter.name, parameter.annotation) for parameter in kernels.parameters(read)]
    assert found == [("x", Vector), ("place", ti.i32), ("out", Vector)]
    lines, first = kernels.source_lines(plain)
    assert (lines, first) == (["def plain(x):\n", "    return x\n"], plain.__code__.co_firstlineno)


@pytest.mark.parametrize("marked", [False, True])
def test_python_that_is_marked_for_compile_time_gets_no_warning(cpu, marked):
    def three():
        return 3

    if marked:
        kernels.at_compile_time(three)

    @ti.kernel
    def call() -> ti.i32:
        return three()

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert call() == 3
    assert any("non-taichi function" in str(warning.message) for warning in caught) != marked


def test_clamped_indices_reach_the_ends_and_leave_the_annotation_alone(backend):
    x, out, usual = np.float32([5, 6, 7]), np.zeros(1, np.float32), Vector.boundary
    clamped = kernels.with_clamped_indices(read)
    for place, value in (-1000, 5), (1, 6), (1000, 7):
        clamped(x, place, out)
        assert out[0] == value
    assert Vector.boundary == usual


def test_the_front_end_accepts_blocks_on_the_cpu_and_says_so(cpu):
    x = np.zeros(4, np.float32)
    assert kernels.run_front_end(barrier, [x])
    assert kernels.run_front_end(shared, [x])
    assert not kernels.run_front_end(read, [x, 0, x])
    with pytest.raises(ti.TaichiCompilationError, match="not supported for arch"):
        ti.kernel(barrier.__wrapped__)(x)  # so Taichi is as it was


def test_the_classes_behind_annotations():
    assert isinstance(Vector, types.NdarrayType) and isinstance(ti.u8, types.PrimitiveType)
    assert isinstance(ti.math.vec4, types.VectorType) and isinstance(ti.math.vec4, types.MatrixType)
    assert isinstance(ti.types.struct(a=ti.i32), types.StructType)
    assert ti.f32 in types.real_types and ti.i32 in types.integer_types
    assert ti.f16 in types.all_types
    assert types.to_taichi_type(np.dtype(types.to_numpy_type(ti.i16))) == ti.i16
    assert kernels.is_func(types.matrix_ops.transpose) and types.scalar_ops.exp is ti.exp
