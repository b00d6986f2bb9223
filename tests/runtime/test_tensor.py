import copy

import ml_dtypes
import numpy as np
import pytest
import taichi as ti

import course
from course.runtime.annotations import IntVector, Matrix, Quads, Vector
from course.runtime.arguments import check_indices
from course.runtime.backend import session
from course.runtime.dtypes import convert, fill, supports
from course.runtime.memory import block_size
from course.runtime.tensor import DTYPES, empty
from tests.compare import normal


@ti.kernel
def set_to(x: Vector, value: ti.i32):
    for i in x:
        x[i] = value


@ti.kernel
def number(x: Matrix, scale: ti.f32):
    for i, j in x:
        x[i, j] = (10 * i + j) * scale


@ti.kernel
def quad_sums(x: Quads, out: Vector):
    for i in x:
        out[i] = x[i].sum()


@ti.kernel
def spoil(x: IntVector):
    x[0] = 99


@pytest.mark.parametrize("shape", [(), (0, 3), (5,), (3, 1, 7)])
def test_every_dtype_comes_back_whole(backend, shape):
    for dtype in DTYPES:
        values = (np.abs(normal(*shape)) * 20).astype(dtype)
        on_device = course.tensor(values)
        assert (on_device.shape, on_device.dtype) == (shape, dtype)
        assert np.asarray(on_device).tobytes() == values.tobytes()


def test_strided_read_only_and_big_endian_arrays(backend):
    values = normal(6, 8)
    frozen = np.frombuffer(values.tobytes(), np.float32)
    for array in values[::2, ::-3], values.T, frozen, values.astype(">f4"), values.tolist():
        np.testing.assert_array_equal(course.tensor(array).numpy(), array)


def test_a_reshaped_tensor_is_the_same_memory(backend):
    flat = course.tensor(np.zeros(12, np.float32))
    course.launch(number, flat.reshape(3, -1), 2)
    np.testing.assert_array_equal(flat, (np.arange(3)[:, None] * 10 + np.arange(4)).ravel() * 2)
    sums = empty((3,))
    course.launch(quad_sums, flat.reshape(3, 4), sums)
    np.testing.assert_array_equal(sums, flat.numpy().reshape(3, 4).sum(axis=1))


def test_vector_elements_must_fit_at_every_launch(cpu):
    course.launch(quad_sums, empty((3, 4)), empty((3,)))
    with pytest.raises(ValueError, match=r"shape \(3, 2\) must end in \(4,\)"):
        course.launch(quad_sums, empty((3, 2)), empty((3,)))


@pytest.mark.parametrize("dtype", [float, np.float32])
def test_an_annotation_with_a_dtype_that_is_not_taichis(cpu, dtype):
    @ti.kernel
    def clear(x: ti.types.ndarray(dtype, 1)):
        x[0] = 0

    with pytest.raises(TypeError, match=r"clear: x is annotated .* one of Taichi's"):
        course.launch(clear, empty((3,)))


def test_a_copy_in_several_pieces(backend, monkeypatch):
    values = np.arange(1001, dtype=np.int16)
    whole = course.tensor(values)
    monkeypatch.setattr("course.runtime.tensor.WORDS_PER_COPY", 64)
    np.testing.assert_array_equal(whole.numpy(), values)
    in_pieces = course.tensor(-values)
    monkeypatch.undo()
    np.testing.assert_array_equal(in_pieces.numpy(), -values)


def test_a_new_shape_compiles_nothing(backend):
    course.launch(number, empty((2, 2)), 1.0)
    compiled = len(session().compiled)
    course.launch(number, empty((7, 300)), 3.0)
    assert len(session().compiled) == compiled


def test_a_copy_has_its_own_memory(cpu):
    original = course.tensor([1.0, 2.0])
    twin = copy.deepcopy(original)
    original.write([3.0, 4.0])
    assert twin.numpy().tolist() == [1, 2]


def test_conversions_round_as_numpy_does(backend):
    values = np.append(normal(1000) * 50, [0, 1 + 2**-8, 1 + 3 * 2**-8]).astype(np.float32)
    for dtype in ml_dtypes.bfloat16, np.int32, bool, np.float64:
        if supports(dtype):
            there = convert(course.tensor(values), dtype)
            np.testing.assert_array_equal(there, values.astype(dtype))
            back = convert(there, np.float32)
            np.testing.assert_array_equal(back, values.astype(dtype).astype(np.float32))


def test_the_smallest_float16_is_not_zero(backend):
    values = np.float16([0, -0.0, 6e-8, -6e-8, np.nan])
    assert convert(course.tensor(values), bool).numpy().tolist() == values.astype(bool).tolist()


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32"])
def test_fill(backend, dtype):
    np.testing.assert_array_equal(fill(empty((7,), dtype), -3), np.full(7, -3, dtype))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: course.tensor(["a"]), TypeError, "floats, integers or booleans"),
        (lambda: course.tensor(np.broadcast_to(0.0, (2**20, 2**20))), ValueError, "too many"),
        (lambda: empty((6,)).reshape(4, -1), ValueError, "must hold 6"),
        (lambda: empty((6,)).view((7,)), ValueError, "needs 28 bytes"),
        (lambda: empty((6,)).write([1]), ValueError, r"must have \(6,\)"),
        (lambda: course.launch(number, np.zeros((2, 2)), 1), TypeError, "x .* must be a Tensor"),
        (lambda: course.launch(number, empty((2, 2))), TypeError, "takes 2 arguments"),
        (lambda: course.launch(number, empty((2,)), 1), ValueError, "ndim=2"),
        (lambda: course.launch(quad_sums, empty((1, 4), "f8"), empty((1,))), TypeError, "float32"),
        (lambda: course.launch(set_to, empty((2,)), 2**31), ValueError, "to 2,147,483,647"),
        (lambda: course.launch(set_to, empty((2,)), 0.5), ValueError, "must be a whole number"),
        (lambda: course.launch(print), TypeError, "@ti.kernel"),
    ],
)
def test_bad_arguments(cpu, call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_indices_are_checked_again_once_they_may_have_changed(cpu):
    indices = course.tensor(np.arange(4, dtype=np.int32))
    check_indices(indices, "targets", 4)
    course.launch(spoil, indices)
    with pytest.raises(ValueError, match="targets holds 99, but must be from 0 to 3"):
        check_indices(indices, "targets", 4)
    indices.write([0, -1, 0, 0])
    with pytest.raises(ValueError, match="holds -1"):
        check_indices(indices, "targets", 4)


def test_memory_is_reused(backend):
    empty((12345,))
    held = session().pool.held_bytes
    for _ in range(100):
        empty((12345,))
    assert session().pool.held_bytes <= held


@pytest.mark.parametrize("nbytes", [0, 1, 256, 257, 5000, 2**20 + 1, 2**31])
def test_a_block_wastes_little(nbytes):
    assert nbytes <= block_size(nbytes) <= max(nbytes + 256, nbytes * 1.125)
