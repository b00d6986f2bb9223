import numpy as np
import pytest

import course
from course.data import bundled
from course.inference import compare, load
from tests.compare import assert_close, normal
from tests.inference import students
from tests.inference.graphs import Graph, cifar, ops_of, oracle


@pytest.fixture
def small():
    return load(bundled("small.onnx")).compile()


@pytest.mark.parametrize("swap", [{"conv2d": students.naive_conv2d}, {"matmul": students.matmul}])
def test_a_right_kernel_gives_the_librarys_predictions(backend, small, swap):
    images, labels = cifar(8)
    expected = oracle(bundled("small.onnx"), {"0": images})[0].argmax(axis=1)
    with course.use(**swap):
        report = compare(small, images, labels)
    assert report
    assert report.yours.predictions.tolist() == expected.tolist()
    assert report.yours.accuracy == report.library.accuracy == np.mean(expected == labels)
    assert "Every layer is within" in str(report)
    assert backend.device in str(report)


@pytest.mark.parametrize(
    ("swap", "layer"),
    [
        ({"conv2d": students.shifted_conv2d}, "convolution 1"),
        ({"matmul": students.short_matmul}, "dot 1"),
        ({"relu": students.leaky_relu}, "relu 1"),
    ],
)
def test_the_report_names_the_first_layer_that_diverges(backend, small, swap, layer):
    with course.use(**swap):
        report = compare(small, cifar(2)[0])
    assert not report
    assert report.first_divergence.title == layer
    assert f"The first layer to diverge is {layer} " in str(report)


def test_fusion_steps_aside_and_leaving_the_block_restores_everything(cpu, small):
    images = cifar(2)[0]
    before = small.predict(images), small.run({"0": images})[0]
    with course.use(relu=students.leaky_relu):
        assert ops_of(small.program).count("relu") == 4
        assert np.abs(small.predict(images) - before[0]).max() > 0.1
        assert np.abs(small.run({"0": images})[0] - before[1]).max() > 0.1
    assert "relu" not in ops_of(small.program)
    np.testing.assert_array_equal(small.predict(images), before[0])
    np.testing.assert_array_equal(small.run({"0": images})[0], before[1])


def test_a_program_that_was_fused_by_hand_still_runs_a_swapped_relu(cpu, small):
    fused, images = small.program, cifar(2)[0]
    with course.use(relu=students.leaky_relu):
        assert_close(fused.compile().predict(images), small.predict(images))


def test_a_grouped_convolution_stays_with_the_library(cpu):
    g, inputs = Graph(), {"x": normal(1, 2, 4, 4)}
    model = g.model(g.Conv(g.input("x", 1, 2, 4, 4), g.random(2, 1, 3, 3), group=2))
    with course.use(conv2d=students.shifted_conv2d), pytest.warns(match="stays with the library"):
        (result,) = load(model).compile().run(inputs)
    assert_close(result, oracle(model, inputs)[0])


def test_bad_arguments(cpu, small):
    images, labels = cifar(2)
    with pytest.raises(ValueError, match="nothing to compare"):
        compare(small, images)
    with course.use(relu=students.leaky_relu), pytest.raises(ValueError, match="labels has shape"):
        compare(small, images, labels[:1])
