"""Models as PyTorch's two exporters, tf2onnx and onnxruntime's quantiser write them."""

import numpy as np
import onnx
import pytest

from course.inference import load
from tests.compare import assert_close
from tests.inference.graphs import Graph, cifar, image_by_image, ops_of

pytestmark = pytest.mark.filterwarnings("ignore")  # the exporters'
slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "opset", "dynamo", "any_batch"),
    [
        ("mobile", 9, False, False),
        ("transformer", 14, False, True),
        ("branches", 11, False, False),
        pytest.param("unusual", 11, False, True, marks=slow),
        pytest.param("transformer", 20, False, False, marks=slow),
        pytest.param("mobile", 18, True, True, marks=slow),
        pytest.param("transformer", 23, True, True, marks=slow),
        pytest.param("unusual", 18, True, False, marks=slow),
    ],
)
def test_pytorch(backend, tmp_path, name, opset, dynamo, any_batch):
    torch = pytest.importorskip("torch")
    if dynamo:
        pytest.importorskip("onnxscript")
    from tests.inference.torch_models import build, export

    model, images = build(name), cifar(3)[0]
    compiled = load(export(model, tmp_path / "model.onnx", opset, dynamo, any_batch)).compile()
    expected = model(torch.tensor(images)).detach().numpy()
    assert_close(compiled.predict(images), expected, 1e-4)
    count = 3 if any_batch else 1
    assert_close(compiled.run({"pixels": images[:count]})[0], expected[:count], 1e-4)


def keras_like():
    """Channels last, a transpose on each side of a convolution, and batch norm as Mul and Add."""
    g = Graph(opset=13)
    x = g.input("input_1:0", "unk__1", 32, 32, 3)
    for inputs, outputs in (3, 8), (8, 6):
        x = g.Conv(
            g.Transpose(x, perm=[0, 3, 1, 2]),
            g.random(outputs, inputs, 3, 3),
            strides=[2, 2],
            auto_pad="SAME_UPPER",
        )
        x = g.Relu(g.Add(g.Mul(x, 1 + g.random(1, outputs, 1, 1)), g.random(1, outputs, 1, 1)))
        x = g.Transpose(x, perm=[0, 2, 3, 1])
    batch = g.Cast(g.Slice(g.Shape(x), [0], [1]), to=onnx.TensorProto.INT32)
    shape = g.Cast(g.Concat(batch, np.int32([-1]), axis=0), to=onnx.TensorProto.INT64)
    return g.model(
        g.Softmax(g.Add(g.MatMul(g.Reshape(x, shape), g.random(10, 384).T), g.random(10)))
    )


def test_keras(backend):
    model, images = keras_like(), cifar(3)[0]
    compiled = load(model).compile()
    assert ops_of(compiled.program) == [
        "transpose", "convolution", "convolution", "transpose", "dot", "softmax",
    ]  # fmt: skip
    assert_close(compiled.predict(images), image_by_image(model, images.transpose(0, 2, 3, 1)))


def test_weights_in_a_file_beside_the_model(cpu, tmp_path, monkeypatch):
    images, path = cifar(2)[0], tmp_path / "my models" / "model.onnx"
    path.parent.mkdir()
    onnx.save(keras_like(), path, save_as_external_data=True, location="w.data", size_threshold=64)
    monkeypatch.chdir(tmp_path)
    expected = image_by_image(keras_like(), images.transpose(0, 2, 3, 1))
    assert_close(load("my models/model.onnx").compile().predict(images), expected)


def test_quantised_and_half_precision_weights(backend):
    g, images = Graph(), cifar(2)[0]
    x = g.QuantizeLinear(g.input("x", 1, 3, 32, 32), 1 / 255, np.uint8(0))
    filters = g.rng.integers(-127, 128, (4, 3, 16, 16), np.int8)
    weight = g.DequantizeLinear(filters, np.float32([1, 2, 3, 4]) / 1e3, axis=0)
    y = g.Flatten(g.Conv(g.DequantizeLinear(x, 1 / 255), weight, strides=[16, 16]))
    model = g.model(
        g.MatMul(y, g.Cast(g.random(16, 10).astype(np.float16), to=onnx.TensorProto.FLOAT))
    )
    assert_close(load(model).compile().predict(images), image_by_image(model, images), 1e-4)
