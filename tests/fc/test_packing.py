import numpy as np
import pytest

from course.fc import FullyConnected
from tests.compare import normal


@pytest.mark.parametrize(("inputs", "padded"), [(1, 32), (32, 32), (33, 64)])
@pytest.mark.parametrize(("precision", "dtype"), [("f32", "f4"), ("f16", "f2")])
def test_weights_are_transposed_and_padded_with_zeros(inputs, padded, precision, dtype):
    weight = normal(inputs, 3)
    packed = FullyConnected(weight, precision=precision).packed_weight
    assert (packed.shape, packed.dtype) == ((3, padded), dtype)
    np.testing.assert_array_equal(packed[:, :inputs], weight.T.astype(dtype))
    assert not packed[:, inputs:].any()
    assert not packed.flags.writeable


def test_float16_weights_round_to_nearest():
    assert float(FullyConnected([[0.3]], precision="f16").packed_weight[0, 0]) == 0.300048828125


def test_int8_weights_share_one_scale_and_halves_go_away_from_zero():
    packed = FullyConnected([[254, 1], [5, -1], [-5, 0.9]], precision="int8").packed_weight
    assert packed.dtype == np.int8
    assert packed[:, :3].tolist() == [[127, 3, -3], [1, -1, 0]]


def test_per_channel_scales_fill_the_range_of_every_output():
    layer = FullyConnected([[254, 1, 0], [5, -0.5, 0]], precision="int8", per_channel=True)
    assert layer.packed_weight[:, :2].tolist() == [[127, 3], [127, -64], [0, 0]]


@pytest.mark.parametrize(
    ("arguments", "error", "says"),
    [
        ({"weight": [1, 2]}, ValueError, "weight has shape"),
        ({"weight": np.empty((0, 2))}, ValueError, "needs an input and an output"),
        ({"weight": [["a"]]}, TypeError, "weight has dtype"),
        ({"weight": [[np.nan]]}, ValueError, "weight holds nan"),
        ({"weight": [[1e5]], "precision": "f16"}, ValueError, "finite in float16"),
        ({"weight": np.broadcast_to(0.0, (2**16, 2**16))}, ValueError, "too many"),
        ({"bias": [1, 2, 3]}, ValueError, r"bias has shape \(3,\).*\[in, out\] = \[3, 2\]"),
        ({"bias": [0, np.inf]}, ValueError, "bias holds inf"),
        ({"precision": "fp16"}, ValueError, "precision is 'fp16'"),
        ({"relu": "int8"}, TypeError, "relu is 'int8'"),
        ({"per_channel": True}, ValueError, "per_channel needs"),
    ],
)
def test_bad_parameters(arguments, error, says):
    with pytest.raises(error, match=says):
        FullyConnected(**{"weight": np.ones((3, 2)), **arguments})
