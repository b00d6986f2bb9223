"""A clean kernel leaves the same arrays in the tracer as in Taichi."""

import inspect
import math
from typing import NamedTuple

import numpy as np
import pytest
import taichi as ti
from taichi.lang.util import to_taichi_type

import course
from tests.compare import normal
from tests.tracer.kernels import (
    BLOCK,
    Array,
    Matrix,
    Vector,
    kernel_from,
    tiled_matmul,
    tree_sum,
    zeros,
)

vec4 = ti.types.vector(4, ti.f32)
OFFSETS = (1, 0, 2)
WEIGHTS = ti.Vector([0.25, 0.5, 0.25])


def on_device(argument, layout):
    """On a GPU, Taichi does not upload a NumPy array that the kernel only writes."""
    if not isinstance(argument, np.ndarray):
        return argument
    array = ti.ndarray(
        vec4 if layout.element_shape else to_taichi_type(argument.dtype), layout.shape
    )
    array.from_numpy(argument)
    return array


def assert_same(kernel, *args, allow=()):
    names = inspect.signature(kernel).parameters
    traced = course.trace(kernel, *args)
    assert traced.complete, traced
    assert [finding for finding in traced.findings if finding.kind not in allow] == []
    real = [on_device(arg, traced.memory.get(name)) for name, arg in zip(names, args, strict=True)]
    result = kernel(*real)
    arrays = [argument.to_numpy() for argument in real if isinstance(argument, ti.Ndarray)]
    for (name, actual), expected in zip(traced.arrays.items(), arrays, strict=True):
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, rtol=2e-5, atol=2e-6, err_msg=name)
        else:
            np.testing.assert_array_equal(actual, expected, err_msg=name)
    return traced.result, result


TYPE_RULES = """
    a and b; a or b; 0 and b; not a; (a < b) and b; (a < b) + 1; (a < b) * 2.5; -(a < b); ~(a < b)
    (a < b) + (a < b); (a > b) - (a < b); (a < b) + u; a < b < 2; -8 < a < b; ~a; a ^ b; a | b
    c + u; c * c; c * 2; -u; h * a; h / 7; h * 0.1; c / c; w + a; w > a; a // w; a % w; a / b
    a // b; a % b; -a % -b; f // 2; f % 2; u << 4; c >> 1; a >> b; ti.bit_shr(c, 1)
    ti.bit_shr(a, 1); ti.cast(1e10, ti.f16); h * h / h; h // (h * h); h % 0.4
    b**2; b**b; b**f; f**2; f**b; h**5; c**2; pow(b, 0.5); ti.raw_div(a, b); ti.raw_mod(a, b)
    ti.round(f); ti.round(-f); ti.round(0.49999997 + f * 0); ti.floor(f, ti.i32); ti.ceil(f); int(f)
    ti.sqrt(u); ti.rsqrt(-f); ti.exp(f); ti.log(b); ti.tanh(f); ti.atan2(a, b); abs(a); ti.abs(f)
    max(a, f, b); min(w, a); ti.select(a < b, c, u); ti.select(a, 1, 2.5); c if a > b else u
    ti.cast(a, ti.u16); ti.cast(b - 1, ti.u1); ti.cast(0.1, ti.f64); ti.f64(0.1)
    ti.bit_cast(f, ti.u32); ti.bit_cast(ti.cast(u, ti.u32) << 22, ti.f32); ti.cast(f / 7, ti.f16)
    ti.u64(25214903917) * ti.u64(25214903917) >> 16; ti.i64(1) << 40; 2147483647 + b; 7 // 2 + f
    ti.Vector([c, u])[0]; ti.Vector([h, 1.0])[0] / 7; ti.Vector([f, f], ti.i32)[1]
    (ti.Vector([b, b]) > 0).sum(); ti.math.clamp(a, -1, 1); ti.math.sign(f); ti.math.mix(a, b, 0.25)
    ti.math.fract(f); ti.math.log2(b); ti.math.mod(f, 2); ti.math.isinf(ti.exp(u)); ti.math.pi * b
    ti.math.isnan(ti.sqrt(f)); ti.max(ti.sqrt(f), 0); ti.sqrt(f) != 1; ti.math.step(0, f)
"""


def test_types_promote_and_wrap_as_in_taichi(cpu):
    expressions = [part.strip() for line in TYPE_RULES.split("\n") for part in line.split(";")]
    expressions = list(filter(None, expressions))
    kernel = kernel_from(
        "\n".join(f"out[{i}] = {expression}" for i, expression in enumerate(expressions)),
        "out: Array, a: int, b: ti.i32, f: float, c: ti.i8, u: ti.u8, h: ti.f16, w: ti.u32",
    )
    args = zeros(len(expressions), dtype=np.float64), -7, 3, -2.5, -100, 200, 1.5, 5
    traced = course.trace(kernel, *args)
    assert traced.complete, traced
    kernel(*args)
    for expression, actual, expected in zip(
        expressions, traced.arrays["out"], args[0], strict=True
    ):
        exact = expected == np.round(expected) or "0.1" in expression
        assert actual == (expected if exact else pytest.approx(expected, rel=3e-7)), expression


def test_a_variable_keeps_its_first_type(cpu):
    @ti.kernel
    def kernel(x: Vector, out: Vector):
        for i in x:
            added, scaled, halved, flag = 3, 3, 3, x[i] > 0
            added += x[i]
            scaled *= x[i]
            halved /= 2
            flag += 1
            wide: ti.f32 = 1
            wide /= 4
            out[i] = added + 10 * scaled + 100 * halved + 1000 * flag + wide

    assert_same(kernel, 3 * normal(9), zeros(9), allow=["truncation"])


def test_serial_code_and_loops_run_in_order(backend):
    @ti.kernel
    def kernel(x: Vector, out: Vector) -> ti.f32:
        total, largest = 0.0, -math.inf
        for i in x:
            total += x[i]
            ti.atomic_max(largest, x[i])
        mean = total / x.shape[0]
        for i in x:
            out[i] = x[i] - mean
        ti.loop_config(serialize=True)
        for i in range(1, x.shape[0]):
            if i == 150:
                break
            out[i] = 0.5 * out[i - 1] + out[i]
        if largest > 0:
            for i in range(1, 5):  # serial, as it is under an `if`
                out[i] = out[i - 1] + 1
        return largest

    traced, real = assert_same(kernel, normal(200), zeros(200))
    assert traced == real


def test_while_break_continue_and_swap(backend):
    @ti.kernel
    def kernel(out: Array):
        for i, j in ti.ndrange((1, out.shape[0]), out.shape[1]):
            if j == 2:
                continue
            a, b = i * 12, j * 8
            while True:
                if b == 0:
                    break
                a, b = b, a % b
            for k in range(-2, j):
                if k % 2:
                    continue
                a += k
            for k in ti.static(range(9)):
                if ti.static(k == 1):
                    continue
                if ti.static(k > 3):
                    break
                a += k
            out[i, j] = a

    assert_same(kernel, zeros(5, 7, dtype=np.int32))


class Options(NamedTuple):
    scale: float
    relu: bool


@ti.func
def scale_all(x: ti.template(), by):
    for index in ti.grouped(x):
        x[index] *= by


@ti.func
def bump(place: ti.template(), copy, amount=1.0):
    place += amount
    copy += amount
    return copy, amount


@ti.func
def halve(n: ti.i32, times: ti.template()) -> ti.f32:
    if ti.static(times == 0):
        return n
    else:
        return halve(n, times - 1) / 2


def test_functions_templates_and_constants(cpu):
    @ti.kernel
    def kernel(x: Matrix, out: Matrix, options: ti.template(), shift: vec4) -> (ti.i32, ti.f32):
        scale_all(x, options.scale)
        for i, j in ti.ndrange(*x.shape):
            kept, changed = x[i, j], 0.0
            copy, amount = bump(changed, kept, amount=2.0)
            value = kept + changed + copy * amount + halve(j, 2) + shift[j % 4]
            for k, offset in ti.static(enumerate(OFFSETS)):
                value += WEIGHTS[k] * offset
            out[i, j] = ti.max(value, 9) if ti.static(options.relu) else value
        return ti.static(len(x.shape)), x[0, 0]

    args = normal(3, 5), zeros(3, 5), Options(2.0, True), vec4(1, 2, 3, 4)
    traced, real = assert_same(kernel, *args)
    assert traced == tuple(real)


def test_vectors_and_matrices(cpu):
    @ti.kernel
    def kernel(x: ti.types.ndarray(vec4, 1), out: ti.types.ndarray(vec4, 2), sums: Vector):
        for i in x:
            v = x[i]
            copy = v
            copy.x = 9
            copy[i % 4] += 1
            m = ti.Matrix.identity(ti.f32, 4) + v.outer_product(copy)
            m[1, 2] = 0
            m[3, :] = v
            m[:2, 2:] += 1
            copy.yx = copy.xy * 2
            a, b, c, d = v
            out[i, 0] = m.transpose() @ v
            out[i, 1] = vec4(v.dot(copy), v.norm(), v.max(), (m @ m).trace())
            out[i, 2] = ti.select(v > 0, v.wzyx, ti.Vector([a * k for k in ti.static(range(4))]))
            out[i, 3] = m[1, :] + vec4(1.0) * any(v > 1) + ti.Vector.unit(4, 1) + v.cast(ti.i32)
            out[i, 3][2] += b + c + d + v.n
            corner = ti.Matrix.zero(ti.f32, 2, 2)
            for index in ti.static(ti.grouped(ti.ndrange(2, 2))):
                corner[index] = v[index.sum()]
            sums[0] += corner.determinant() + ti.math.length(ti.exp(v).normalized())

    assert_same(kernel, normal(6, 4), zeros(6, 4, 4), zeros(1))


def test_atomics_return_the_old_value(backend):
    @ti.kernel
    def kernel(x: Array, seen: Array, out: Array):
        for i in x:
            seen[ti.atomic_add(out[0], 1)] += 1
            ti.atomic_max(out[1], x[i])
            ti.atomic_min(out[2], x[i])
            out[3] |= 1 << (i % 9)
            out[4] ^= x[i]
            out[5] -= x[i]
        out[6] = ti.atomic_add(out[0], 5)

    x = (100 * normal(300)).astype(np.int32)
    assert_same(kernel, x, zeros(300, dtype=np.int32), zeros(7, dtype=np.int32))


def test_narrow_and_wide_arrays(backend):
    @ti.kernel
    def kernel(q: Array, h: Array, total: Array, states: Array, halves: Array):
        for i in states:
            total[None] += ti.cast(q[i, 0], ti.i32) * q[i, 1]
            for _ in range(q.shape[1]):
                states[i] = states[i] * ti.u64(25214903917) + 11
            halves[i] = h[i] * h[i]

    q = np.arange(-120, 120, 10, dtype=np.int8).reshape(4, 6)
    h = normal(4).astype(np.float16)
    assert_same(kernel, q, h, zeros(dtype=np.int32), np.arange(4, dtype=np.uint64), h * 0)


@ti.kernel
def count_in_block(x: Array, out: Array):
    ti.loop_config(block_dim=BLOCK)
    for i in range(x.shape[0]):
        count = ti.simt.block.SharedArray(1, ti.i32)
        lane = i % BLOCK
        if lane == 0:
            count[0] = 0
        ti.simt.block.sync()
        count[0] += x[i] > 0
        ti.simt.block.sync()
        out[i] = count[0] * 100 + lane
        ti.simt.block.sync()


SHARED_MEMORY = {
    "tree sum": lambda: (tree_sum, normal(53), zeros(1)),
    "tiled matmul": lambda: (tiled_matmul, normal(6, 9), normal(9, 7), zeros(6, 7)),
    "shared atomics": lambda: (count_in_block, normal(3 * BLOCK), zeros(3 * BLOCK, dtype=np.int32)),
}


@pytest.mark.parametrize("name", SHARED_MEMORY)
def test_shared_memory_matches_a_gpu(backend, name):
    if backend.name == "cpu":
        pytest.skip("the CPU backend has no shared memory")
    assert_same(*SHARED_MEMORY[name]())


@pytest.mark.filterwarnings("ignore:Casting range_for")
@pytest.mark.parametrize(
    ("header", "refused"),
    [
        ("for i in range(x.shape[0] // 4):", True),
        ("n = x.shape[0]\nm = (n + 3) // 4\nfor i in range(m):", True),
        ("for i in range(x.shape):", True),
        ("for i in ti.ndrange(x.shape[0] // 4):", False),
        ("for i in range(x.shape[0] // 4 * 4):", False),
        ("for i in range(k // 4):", False),
    ],
)
def test_the_ranges_that_vulkan_refuses_get_a_warning(backend, header, refused):
    kernel = kernel_from(f"{header}\n    out[i] = x[i]", "x: Array, out: Array, k: ti.i32")
    arguments = normal(9), zeros(9), 9
    assert [f.warning for f in course.trace(kernel, *arguments).findings] == [True] * refused
    if refused and backend.name == "vulkan":
        with pytest.raises(RuntimeError, match="ot supported"):
            kernel(*arguments)
    else:
        assert_same(kernel, *arguments, allow=["unsupported"])


def plain_sigmoid(z, gain=2):
    """It has no @ti.func."""
    return gain / (1 + ti.exp(-z)) + z // 2


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_python_functions_of_plain_arithmetic(backend):
    body = "for i in x:\n    out[i] = f(x[i]) + f(i, 3) + sum([x[i], i, 0.5])"
    assert_same(kernel_from(body, f=plain_sigmoid), normal(5), zeros(5))


def test_shared_memory_matches_numpy():
    a, b, x = normal(6, 9), normal(9, 7), normal(53)
    product = course.trace(tiled_matmul, a, b, zeros(6, 7))
    assert product.findings == [] and product.uses_blocks
    np.testing.assert_allclose(product.arrays["out"], a @ b, atol=1e-5)
    total = course.trace(tree_sum, x, zeros(1))
    assert total.findings == []
    np.testing.assert_allclose(total.arrays["out"], [x.sum()], atol=1e-5)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("for i in x:\n    if x[i] > 0:\n        y = 1\n    out[i] = y", "y is not defined"),
        ("for i in x:\n    out[i / 2] = 1", "whole number"),
        ("for i in x:\n    out[i, 0] = 1", "needs 1 index, not 2"),
        ("for i, j in x:\n    out[i] = 1", "has 1 dimensions, but names 2"),
        ("for i in range(0, 4, 2):\n    out[i] = 1", "no step"),
        ("for i in x:\n    if i > 2:\n        break", "cannot `break`"),
        ("for i in x:\n    if i > 2:\n        return", "`return` inside"),
        ("for i in x:\n    for i in range(2):\n        out[i] = 1", "in use already"),
        ("for i in ti.static(range(x.shape[0])):\n    out[i] = 1", "compile-time constant"),
        ("for i in ti.static(range(3)):\n    if x[i] > 0:\n        break", "run-time `if`"),
        ("if x[0]:\n    out[0] = 1", "does not take a float"),
        ("out[0] = ti.floor(x.shape[0])", "rounds only floats"),
        ("out[0] = x.shape[0] * 25214903917", "does not fit in i32"),
        ("out[0] = ti.tanh(x.shape[0])", "only floats"),
        ("out[0] = ti.f32(1)", "does not take the literal"),
        ("out[0] = math.exp(x[0])", "Python function"),
        ("out[0:2] = 1", "cannot slice"),
        ("y = x", "whole Array"),
        ("v = ti.Vector([1, 2]) + ti.Vector([1, 2, 3])", "do not match"),
        ("ti.loop_config(block_dim=9)\nfor i in x:\n    out[i] = 1", "block_dim=9"),
        ("out[0] = 1 // 0", "ZeroDivisionError"),
    ],
)
@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_what_taichi_refuses_gets_no_answer(cpu, body, words):
    kernel = kernel_from(body, math=math)
    traced = course.trace(kernel, zeros(4), zeros(4))
    (finding,) = traced.findings
    assert finding.kind == "unsupported" and words in finding.message
    assert not traced.complete
    with pytest.raises((ti.TaichiCompilationError, RuntimeError)):
        kernel(zeros(4), zeros(4))
