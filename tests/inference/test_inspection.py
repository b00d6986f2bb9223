import math

import numpy as np

import course
from course.data import bundled
from course.inference import load, profile, verify
from course.inference.inspection import difference
from tests.inference import students
from tests.inference.graphs import cifar, ops_of


def test_every_instruction_verifies_with_and_without_the_passes(backend):
    program = load(bundled("small.onnx"))
    for compiled in program.compile(), program.compile(passes=()):
        verification = verify(compiled, {"0": cifar(2)[0]}, tolerance=1e-5)
        assert verification
        assert [each.op for each, _ in verification.differences] == ops_of(compiled.program)


def test_only_the_wrong_instructions_are_blamed(cpu):
    with course.use(conv2d=students.shifted_conv2d):
        verification = verify(load(bundled("small.onnx")).compile(), {"0": cifar(1)[0]})
    wrong = [each for each, gap in verification.differences if gap > 1e-3]
    assert [each.op for each in wrong] == ["convolution"] * 3
    assert not verification
    assert str(verification).endswith(str(wrong[0]))


def test_nan_is_a_difference():
    assert difference(np.array([1, np.nan]), np.array([1, 2])) == math.inf
    assert difference(np.array([3, np.nan]), np.array([4, np.nan])) == 0.25


def test_a_profile_counts_operations(cpu):
    report = profile(load(bundled("small.onnx")).compile(), {"0": cifar(2)[0]}, repeats=1)
    first = next(cost for cost in report.costs if cost.instruction.op == "convolution")
    assert first.flops == 2 * (2 * 16 * 32 * 32) * (3 * 3 * 3)
    assert first.gflops == first.flops / first.seconds / 1e9
    assert "convolution × 3" in str(report)
    assert cpu.device in str(report)
