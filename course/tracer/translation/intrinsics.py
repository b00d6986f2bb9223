"""The functions that are built into Taichi, and what each becomes in the translated kernel."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import taichi as ti
from taichi.lang import ops as taichi_ops
from taichi.lang.matrix import MatrixType

from course.tracer.execution.arithmetic import type_name
from course.tracer.execution.machine import points
from course.tracer.findings import Unsupported
from course.tracer.translation.operators import binary, call, require_integers, select
from course.tracer.translation.places import Array, entries, require_place
from course.tracer.translation.program import Program
from course.tracer.translation.values import (
    F32,
    I32,
    U1,
    DType,
    Value,
    all_constant,
    as_float,
    cast,
    lift,
    literal,
    matrix,
    not_constant,
    numpy_type,
    promote,
)


@dataclass
class Range:
    """What a `for` runs over: a beginning and an end for each dimension."""

    bounds: list[tuple[Any, Any]]
    grouped: bool = False
    of_array: bool = False

    def __iter__(self) -> Iterator[Any]:
        """Under `ti.static`, the indices are constants."""
        for point in points([(int(begin), int(end)) for begin, end in self.bounds]):
            yield matrix(point) if self.grouped else tuple(map(int, point))


def range_of(thing: Any) -> Range:
    if isinstance(thing, Array) and thing.space == "global":
        return Range([(0, length) for length in thing.shape], of_array=True)
    if isinstance(thing, Range):
        return thing
    raise Unsupported(
        "a `for` runs over range(), ti.ndrange(), an array, or ti.static() of a constant sequence"
    )


def _ndrange(*dimensions: Any) -> Range:
    bounds = [tuple(d) if isinstance(d, list | tuple) else (0, d) for d in dimensions]
    require_integers("ti.ndrange", *(lift(bound) for pair in bounds for bound in pair))
    return Range([(begin, end) for begin, end in bounds])


def _grouped(thing: Any) -> Range:
    plain = range_of(thing)
    return Range(plain.bounds, grouped=True, of_array=plain.of_array)


def _static(*things: Any) -> Any:
    if not all_constant(*things):
        raise not_constant()
    return things[0] if len(things) == 1 else list(things)


def _static_assert(truth: Any, message: str = "") -> None:
    if not truth:
        raise Unsupported(f"ti.static_assert fails {message}".strip())


def _real(name: str, takes_integers: bool = False) -> Callable[..., Any]:
    """One of NumPy's functions of floats. A few take whole numbers too, as f32."""

    def function(*operands: Any) -> Any:
        if all_constant(*operands):
            return getattr(np, name)(*operands)
        values = promote(*operands)
        if not (values[0].is_float or takes_integers):
            raise Unsupported("this function takes only floats", advice="Convert with float().")
        return call(f"np.{name}", *map(as_float, values))

    return function


def _rounding(on_constant: Callable[[Any], Any], name: str) -> Callable[..., Any]:
    def function(x: Any, dtype: Any = None) -> Any:
        if not all_constant(x) and not x.is_float:
            raise Unsupported("Taichi rounds only floats, and this is a whole number already")
        result = on_constant(x) if all_constant(x) else call(name, x)
        return result if dtype is None else cast(result, numpy_type(dtype))

    return function


def _fold(symbol: str) -> Callable[..., Any]:
    return lambda *operands: functools.reduce(functools.partial(binary, symbol), operands)


def _convert(python_type: type, dtype: DType) -> Callable[[Any], Any]:
    return lambda x: python_type(x) if all_constant(x) else cast(x, dtype)


def _bit_cast(operand: Any, dtype: Any) -> Value:
    value, target = lift(operand), numpy_type(dtype)
    if target.itemsize != value.dtype.itemsize:
        raise Unsupported("ti.bit_cast needs two types of the same size")
    return Value(f"{value.code}.view({type_name(target)})", target, value.shape)


def _bit_shr(operand: Any, places: Any) -> Value:
    """Shift right, bringing in zeros even if the number is negative."""
    value = lift(operand)
    require_integers("ti.bit_shr", value)
    unsigned = cast(value, np.dtype(f"u{value.dtype.itemsize}"))
    return cast(binary(">>", unsigned, places), value.dtype)


def _test_float(name: str) -> Callable[[Any], Value]:
    return lambda x: Value(f"np.{name}({cast(x, F32).code})", U1, lift(x).shape)


def _filled(number: int) -> Callable[..., Value]:
    def function(dt: Any, n: int, m: int | None = None) -> Value:
        dtype, shape = numpy_type(dt), (int(n),) if m is None else (int(n), int(m))
        return Value(f"np.full({shape}, {number}, {type_name(dtype)})", dtype, shape)

    return function


def _matrix(arr: Any, dt: Any = None) -> Value:
    return matrix(arr, None if dt is None else numpy_type(dt))


def element_type(taichi_type: Any) -> tuple[DType, tuple[int, ...]]:
    """The number type and the shape of a number, vector or matrix type."""
    if isinstance(taichi_type, MatrixType):
        return numpy_type(taichi_type.dtype), (taichi_type.n, taichi_type.m)[: taichi_type.ndim]
    return numpy_type(taichi_type), ()


def construct(program: Program, taichi_type: Any, *operands: Any) -> Value:
    """A call of a type: `ti.u64(11)`, `ti.f32(x)`, `vec4(0.0)` or `vec2(x, y)`."""
    dtype, shape = element_type(taichi_type)
    if not shape:
        (operand,) = operands
        if all_constant(operand) and isinstance(operand, float | np.floating) != (
            dtype.kind == "f"
        ):
            raise Unsupported(
                f"ti.{type_name(dtype)}() does not take the literal {operand}",
                advice=f"Use ti.cast({operand}, ti.{type_name(dtype)}).",
            )
        return literal(operand, dtype) if all_constant(operand) else cast(operand, dtype)
    numbers = _flatten(program, operands)
    if len(numbers) == 1:
        return Value(f"np.full({shape}, {cast(numbers[0], dtype).code})", dtype, shape)
    if len(numbers) != np.prod(shape):
        raise Unsupported(f"{len(numbers)} numbers do not fill the shape {shape}")
    return Value(f"{matrix(numbers, dtype).code}.reshape({shape})", dtype, shape)


def _flatten(program: Program, thing: Any) -> list[Any]:
    if isinstance(thing, Value) and thing.shape:
        thing = entries(program, thing)
    if isinstance(thing, list | tuple):
        return [number for part in thing for number in _flatten(program, part)]
    return [thing]


def crashes_cpu_compiler(function: Any, result: Any) -> bool:
    """Taichi has no CPU code for these, and aborts the process when it meets one."""
    if not isinstance(result, Value) or result.is_float:
        return False
    if function in (abs, ti.abs):
        return result.dtype.kind == "i" and result.dtype.itemsize < 4
    extremes = (max, min, ti.max, ti.min, ti.atomic_max, ti.atomic_min)
    return function in extremes and result.dtype.itemsize == 1


def _atomic(symbol: str) -> Callable[[Any, Any], Value]:
    return lambda x, y: require_place(x).atomic(symbol, y)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    ti.static: _static,
    ti.static_assert: _static_assert,
    ti.ndrange: _ndrange,
    ti.grouped: _grouped,
    len: lambda x: x.shape[0] if isinstance(x, Value) else len(x),
    # Conversions
    int: _convert(int, I32),
    float: _convert(float, F32),
    bool: _convert(bool, U1),
    ti.cast: lambda obj, dtype: cast(obj, numpy_type(dtype)),
    ti.bit_cast: _bit_cast,
    ti.floor: _rounding(np.floor, "np.floor"),
    ti.ceil: _rounding(np.ceil, "np.ceil"),
    ti.round: _rounding(np.round, "alu.round"),
    # Arithmetic
    **dict.fromkeys((abs, ti.abs), lambda x: abs(x) if all_constant(x) else call("abs", x)),
    **dict.fromkeys((max, ti.max, taichi_ops.max_impl), _fold("max")),
    **dict.fromkeys((min, ti.min, taichi_ops.min_impl), _fold("min")),
    **dict.fromkeys((pow, ti.pow), _fold("**")),
    taichi_ops.add: _fold("+"),
    taichi_ops.logical_and: _fold("and"),
    taichi_ops.logical_or: _fold("or"),
    ti.select: select,
    ti.bit_shr: _bit_shr,
    ti.raw_div: lambda x, y: call("alu.raw_div", *promote(x, y)),
    ti.raw_mod: lambda x, y: call("alu.raw_mod", *promote(x, y)),
    **{getattr(ti, name): _real(name, takes_integers=True) for name in ("exp", "log", "sqrt")},
    **{getattr(ti, name): _real(name) for name in ("tanh", "sin", "cos", "tan")},
    ti.asin: _real("arcsin"),
    ti.acos: _real("arccos"),
    ti.atan2: _real("arctan2", takes_integers=True),
    ti.rsqrt: lambda x: binary("/", 1, _real("sqrt")(x)),
    ti.math.isnan: _test_float("isnan"),
    ti.math.isinf: _test_float("isinf"),
    # Vectors and matrices. Their methods are written in Taichi, so they need no entry.
    ti.Vector: _matrix,
    ti.Matrix: _matrix,
    ti.Matrix.zero: _filled(0),
    ti.Matrix.one: _filled(1),
    ti.Matrix.unit: lambda n, i, dt=int: _matrix([j == i for j in range(n)], dt),
    ti.Matrix.identity: lambda dt, n: _matrix(np.eye(n).tolist(), dt),
    # Atomics return the old value.
    ti.atomic_add: _atomic("+"),
    ti.atomic_sub: _atomic("-"),
    ti.atomic_mul: _atomic("*"),
    ti.atomic_max: _atomic("max"),
    ti.atomic_min: _atomic("min"),
    ti.atomic_and: _atomic("&"),
    ti.atomic_or: _atomic("|"),
    ti.atomic_xor: _atomic("^"),
}
