import numpy as np
import pytest

from course import inference
from course.data import bundled
from course.inference import PASSES, compiler_pass, load
from course.inference.passes import buffer_sizes
from tests.compare import assert_close, normal
from tests.inference.graphs import Graph, cifar, ops_of, oracle


@pytest.fixture(scope="module")
def resnet():
    return load(bundled("resnet20.onnx"))


def test_the_listing():
    g = Graph()
    flat = g.Flatten(g.input("x", 1, 3, 2, 2))
    program = load(g.model(g.Mul(g.MatMul(flat, g.random(12, 10)), [0.5])))
    assert str(program).splitlines() == [
        "x = @param:x -> float_type, {1, 3, 2, 2}, {12, 4, 2, 1}",
        "@1 = reshape[dims={1, 12}](x) -> float_type, {1, 12}, {12, 1}",
        "@2 = @literal{ ... } -> float_type, {12, 10}, {10, 1}",
        "@3 = dot(@1,@2) -> float_type, {1, 10}, {10, 1}",
        "@4 = @literal{0.5} -> float_type, {1}, {1}",
        "@5 = mul(@3,@4) -> float_type, {1, 10}, {10, 1}",
        "@6 = @return(@5)",
    ]


def test_a_diff_shows_only_what_a_pass_changed():
    g = Graph()
    program = load(g.model(g.Neg(g.Relu(g.MatMul(g.input("x", 1, 2), g.random(2, 2))))))
    assert program.diff(inference.fuse_activation(program)).splitlines() == [
        "- @2 = dot(x,@1) -> float_type, {1, 2}, {2, 1}",
        "- @3 = relu(@2) -> float_type, {1, 2}, {2, 1}",
        "+ @3 = dot[relu=1](x,@1) -> float_type, {1, 2}, {2, 1}",
    ]


@pytest.mark.parametrize("apply", PASSES, ids=lambda each: each.__name__)
def test_each_pass_alone_leaves_resnet_unchanged_at_another_batch_size(cpu, resnet, apply):
    inputs = {"0": cifar(2)[0]}
    (logits,) = apply(resnet).compile(passes=()).run(inputs)
    assert_close(logits, oracle(bundled("resnet20.onnx"), inputs)[0])


def test_resnet_becomes_its_convolutions_in_three_buffers(resnet):
    program = resnet.compile().program
    assert ops_of(program) == ["sub", "div", *["convolution"] * 21, "reduce", "dot"]
    assert len(set(program.buffers.values())) == 3
    assert sum(buffer_sizes(program).values()) == 4 * (3 + 3 * 16) * 32 * 32
    assert ops_of(resnet).count("batch_norm") == 21, "the source is left alone"


def test_batch_norm_folds_without_the_other_passes(resnet):
    assert "batch_norm" not in ops_of(inference.fold_batch_norm(resnet))


def test_identities_constants_and_dead_code_go():
    g = Graph()
    x = g.input("x", 2, 3)
    g.Exp(x)
    same = g.Transpose(g.Transpose(g.Dropout(g.Identity(x))))
    program = load(g.model(g.Add(same, g.Sqrt([4.0]))))
    assert "exp" not in ops_of(inference.remove_dead_code(program))
    assert "sqrt" not in ops_of(inference.fold_constants(program))
    assert inference.remove_identities(program).instructions[-1].inputs[0] == "x"
    assert ops_of(program.compile().program) == ["add"]


def two_readers(g, y, x):
    return [g.Relu(y), g.batch_norm(y, 3)]


def also_an_output(g, y, x):
    return [g.Relu(y), y]


def scaled_after_relu(g, y, x):
    return [g.Add(g.batch_norm(g.Relu(y), 3), x)]


def scaled_after_residual(g, y, x):
    return [g.batch_norm(g.Add(y, x), 3)]


def shifted_along_the_width(g, y, x):
    return [g.Add(y, g.random(3))]


def broadcast_wider(g, y, x):
    return [g.Add(y, g.random(2, 1, 3, 1, 1))]


def a_view_outlives_its_source(g, y, x):
    return [g.Flatten(y), g.Neg(g.Exp(g.Tanh(y)))]


@pytest.mark.parametrize(
    "trap",
    [
        two_readers, also_an_output, scaled_after_relu, scaled_after_residual,
        shifted_along_the_width, broadcast_wider, a_view_outlives_its_source,
    ],
)  # fmt: skip
def test_what_must_not_be_merged(cpu, trap):
    g, inputs = Graph(), {"x": normal(1, 3, 3, 3)}
    x = g.input("x", 1, 3, 3, 3)
    model = g.model(*trap(g, g.Conv(x, g.random(3, 3, 1, 1)), x))
    results = load(model).compile([*PASSES, *PASSES]).run(inputs)
    for actual, expected in zip(results, oracle(model, inputs), strict=True):
        assert_close(actual, expected)


def test_a_pass_of_ones_own_is_repeated_only_if_it_is_marked(cpu):
    from dataclasses import replace

    def relu_to_abs(program):
        return program.rewritten(
            replace(each, op="abs") if each.op == "relu" else each for each in program.instructions
        )

    g, inputs = Graph(), {"x": -np.ones(3)}
    program = load(g.model(g.Relu(g.input("x", "n"))))
    assert compiler_pass(relu_to_abs)(program).compile().run(inputs)[0].tolist() == [1, 1, 1]
    assert program.compile([relu_to_abs]).run(inputs)[0].tolist() == [1, 1, 1]
    with pytest.raises(ValueError, match="@compiler_pass"):
        relu_to_abs(program).compile().run(inputs)
