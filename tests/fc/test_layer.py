import copy
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
import taichi as ti
from hypothesis import given
from hypothesis import strategies as st

import course
from course.fc import FullyConnected, activations, references
from tests.compare import assert_close, normal

PRECISIONS = {"f32": 1e-5, "f16": 2**-10, "int8": 2**-10}  # and their tolerances
every_precision = pytest.mark.parametrize("precision", PRECISIONS)
Any = ti.types.ndarray()


def parameters(inputs, outputs):
    return normal(inputs, outputs) / np.float32(inputs**0.5), normal(outputs)


def assert_layer_matches(x, weight, bias, relu, precision, versions=None, **options):
    layer = FullyConnected(weight, bias, relu, precision, **options)
    expected = references.fully_connected(np.asarray(x), weight, bias, relu, precision, **options)
    for version in versions or layer.versions:
        y = layer(x, version=version)
        assert y.dtype == (np.float32 if precision == "f32" else np.float16)
        assert_close(y, expected, PRECISIONS[precision], what=version)
        largest = float(np.abs(y).max())
        pair = (largest / 127, 127 / largest) if largest else (0, 0)
        assert layer.output_scale == pytest.approx(pair)


@every_precision
@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 32, 5), (67, 100, 70), (5, 8200, 5)])
def test_the_convolution_and_the_tiles_equal_the_plain_product(backend, precision, shape):
    rows, inputs, outputs = shape
    assert_layer_matches(normal(rows, inputs), *parameters(inputs, outputs), False, precision)


@given(
    rows=st.integers(1, 70),
    inputs=st.integers(1, 70),
    outputs=st.integers(1, 70),
    precision=st.sampled_from(list(PRECISIONS)),
    relu=st.booleans(),
    has_bias=st.booleans(),
    layout=st.sampled_from([np.asfortranarray, np.flipud, np.float64, np.ndarray.tolist]),
)
def test_any_shape_and_layout(backend, rows, inputs, outputs, precision, relu, has_bias, layout):
    weight, bias = parameters(inputs, outputs)
    x = layout(normal(rows, inputs, seed=1))
    assert_layer_matches(x, weight[::-1], bias if has_bias else None, relu, precision, [None])


def test_int8_worked_by_hand(backend):
    # In steps of 1/50 and 1/2, the weights are (127, −25) and the input is (3, 127).
    layer = FullyConnected([[2.54], [-0.5]], [0.25], precision="int8")
    assert layer([[1.25, 63.5]])[0, 0] == np.float16((3 * 127 - 127 * 25) / 100 + 0.25)


def test_per_channel_scales_rescue_a_small_output(backend):
    x, weight = normal(5, 40), normal(40, 2) * np.float32([100, 0.1])
    assert_layer_matches(x, weight, None, False, "int8", per_channel=True)
    assert not FullyConnected(weight, precision="int8")(x)[:, 1].any()
    rescued = FullyConnected(weight, precision="int8", per_channel=True)(x)
    assert_close(rescued[:, 1], x @ weight[:, 1], 0.02)


@pytest.mark.parametrize("largest", [127, 254, 0.3, 1e-6, 65504])
def test_every_float16_is_quantised_exactly(backend, largest):
    largest = np.float16(largest)
    sizes = np.arange(largest.view(np.uint16) + 1, dtype=np.uint16).view(np.float16)
    step = Fraction(float(largest)) / 127
    expected = [int(Fraction(size) / step + Fraction(1, 2)) for size in sizes.tolist()]
    x = course.tensor([sizes, -sizes])
    steps = activations.quantise(x, activations.peak_of(x)).numpy()
    np.testing.assert_array_equal(steps, np.outer([1, -1], expected))


def test_the_device_rounds_to_float16_as_numpy_does(backend):
    x = np.float32([[0.3, 2049, 2051, -2051, 65519, 65520, -1e9, 1e-6, 3e-8, 1e-9]]).T
    with np.errstate(over="ignore"):
        expected = x.astype(np.float16)
    np.testing.assert_array_equal(
        FullyConnected([[1]], precision="f16")(course.tensor(x)), expected
    )


def test_float16_products_are_added_in_float32(backend):
    layer = FullyConnected(np.ones((4096, 1)), precision="f16")
    for version in layer.versions:  # a float16 sum of ones sticks at 2,048
        assert layer(np.ones((1, 4096)), version=version)[0, 0] == 4096


@every_precision
def test_images_are_flattened_whole(backend, precision):
    assert_layer_matches(normal(2, 3, 4, 5), *parameters(60, 7), True, precision, [None])


@pytest.mark.parametrize("precision", [pytest.param("f32", marks=pytest.mark.slow), "f16", "int8"])
def test_an_inner_dimension_of_200_000(backend, precision, monkeypatch):
    """A running sum of n terms is off by about √n roundings. A lost term would be 40 times that."""
    monkeypatch.setitem(PRECISIONS, "f32", 200_003**0.5 * 2**-24)
    assert_layer_matches(normal(2, 200_003), *parameters(200_003, 3), True, precision, [None])


def test_int8_sums_beyond_int32(backend):
    layer = FullyConnected(np.full((200_000, 2), [0.25, -0.25]), precision="int8")
    for version in layer.versions:  # 200,000 · 127² is 1.5 times 2³¹
        assert_close(layer(np.full((1, 200_000), 0.5), version=version), [[25e3, -25e3]], 2**-10)


@pytest.mark.slow
@every_precision
@pytest.mark.parametrize("shape", [(1_000_003, 2, 1), (1, 2, 100_003)])
def test_many_rows_or_outputs(backend, precision, shape):
    rows, inputs, outputs = shape
    assert_layer_matches(
        normal(rows, inputs), *parameters(inputs, outputs), True, precision, [None]
    )


@every_precision
def test_zeros_and_empty_batches_have_the_scale_pair_zero(backend, precision):
    layer = FullyConnected(np.zeros((3, 2)), precision=precision)
    assert layer.output_scale is None
    for rows in 4, 0:
        np.testing.assert_array_equal(layer(np.zeros((rows, 3))), np.zeros((rows, 2)), strict=False)
        assert layer.output_scale == (0, 0)
    biased = FullyConnected(np.ones((3, 2)), [1, -2], precision=precision)
    assert biased(np.zeros((1, 3))).tolist() == [[1, -2]]
    assert biased.output_scale == (2 / 127, 127 / 2)


@pytest.mark.parametrize("precision", ["f32", "f16"])
@pytest.mark.parametrize("relu", [False, True])
def test_nan_and_infinity_stay_in_their_rows(backend, precision, relu):
    layer = FullyConnected([[1, -1], [1, 1]], relu=relu, precision=precision)
    expected = [[np.nan, np.nan], [np.inf, 0 if relu else -np.inf], [3, 1]]
    for version in layer.versions:
        y = layer([[np.nan, 1], [np.inf, 1], [1, 2]], version=version)
        np.testing.assert_array_equal(y, expected, err_msg=version)


@pytest.mark.parametrize("bad", [np.nan, -np.inf, 1e5])
def test_int8_has_no_scale_for_an_input_that_is_not_a_finite_float16(backend, bad):
    layer = FullyConnected(np.ones((2, 2)), relu=True, precision="int8")
    assert np.isnan(layer([[bad, 1], [1, 2]])).all()
    assert np.isnan(layer.output_scale).all()


@every_precision
def test_a_recorded_call_follows_its_input(backend, precision):
    weight, bias = parameters(40, 3)
    layer, x = FullyConnected(weight, bias, True, precision), course.tensor(9 * normal(5, 40))
    with course.record() as step:
        y = layer(x)
    step.run()
    x.write(normal(5, 40, seed=1))
    step.run()
    expected = references.fully_connected(x.numpy(), weight, bias, True, precision)
    assert_close(y, expected, PRECISIONS[precision])
    assert layer.output_scale[0] == pytest.approx(expected.max() / 127, rel=1e-3)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.uint8, np.uint16])
def test_tensors_of_other_dtypes(cpu, dtype):
    for precision in PRECISIONS:
        y = FullyConnected([[1.0], [1.0]], precision=precision)(course.tensor([[127, 3]], dtype))
        assert isinstance(y, course.Tensor)
        assert y.item() == 130


def test_a_layer_owns_its_weights_and_outlives_the_backend(cpu):
    weight, bias = np.ones((2, 1), np.float32), np.ones(1, np.float32)
    layer = FullyConnected(weight, bias)
    weight[:], bias[:] = 0, 0
    assert layer([[1, 2]]) == copy.deepcopy(layer)([[1, 2]]) == 4
    course.init("cpu", threads=cpu.threads + 1)
    assert layer.output_scale is None
    assert layer([[1, 2]]) == 4


@pytest.mark.parametrize("shape", [(6,), (2, 5), (2, 2, 2, 2), ()])
def test_an_input_of_the_wrong_shape(cpu, shape):
    with pytest.raises(ValueError, match=r"x has shape .* N × 6"):
        FullyConnected(np.ones((6, 2)))(np.ones(shape))


def test_an_unknown_version(cpu):
    with pytest.raises(ValueError, match=r"version is 'conv1x1'.*plain, tuned"):
        FullyConnected([[1]], precision="int8")([[1]], version="conv1x1")


@ti.kernel
def first_input_only(x: Any, weight: Any, bias: Any, out: Any):
    for row, column in out:
        out[row, column] += x[row, 0] * weight[0, column] + bias[column]


@ti.kernel
def first_step_only(x: Any, packed: Any, out: Any):
    for row, column in out:
        out[row, column] += ti.cast(x[row, 0], ti.i32) * ti.cast(packed[column, 0], ti.i32)


@every_precision
def test_a_students_kernel_replaces_the_product(backend, precision):
    layer = FullyConnected([[1, -1], [1, 1]], [1, 1], relu=True, precision=precision)
    with course.use(fc_forward=first_input_only, fc_int8=first_step_only):
        assert layer([[4, 127]]).tolist() == [[5, 0]]
    assert layer([[4, 127]]).tolist() == [[132, 124]]


def test_a_students_int32_sums_are_not_left_to_overflow(cpu):
    layer = FullyConnected(np.ones((133_145, 1)), precision="int8")
    with course.use(fc_int8=first_step_only), pytest.raises(ValueError, match="133,144"):
        layer(np.ones((1, 133_145)))
