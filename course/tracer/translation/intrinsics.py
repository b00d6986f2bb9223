"""The functions that are built into Taichi, and what each becomes in the translated kernel."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import taichi as ti

from course._taichi import scalar_ops, to_taichi_type
from course._taichi.kernels import type_of
from course.tracer.execution.arithmetic import type_name
from course.tracer.findings import Unsupported
from course.tracer.translation.constructors import filled, from_entries, untyped_struct
from course.tracer.translation.operators import binary, call, require_integers, select
from course.tracer.translation.places import require_place
from course.tracer.translation.program import Program
from course.tracer.translation.ranges import grouped, ndrange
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
    not_constant,
    numpy_type,
    promote,
)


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


def _count_bits(name: str) -> Callable[[Any], Value]:
    def function(operand: Any) -> Value:
        require_integers(f"ti.math.{name}", lift(operand))
        return call(f"alu.{name}", lift(operand))

    return function


def _random(program: Program, dtype: Any = float, draw: str = "uniform") -> Value:
    """The number is drawn once, however often the expression is used."""
    number, target = program.fresh("random"), numpy_type(dtype)
    program.emit(f"{number} = alu.{draw}({type_name(target)})")
    return Value(number, target)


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
    ti.ndrange: ndrange,
    ti.grouped: grouped,
    type_of: lambda x: to_taichi_type(lift(x).dtype),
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
    **dict.fromkeys((max, ti.max, scalar_ops.max_impl), _fold("max")),
    **dict.fromkeys((min, ti.min, scalar_ops.min_impl), _fold("min")),
    **dict.fromkeys((pow, ti.pow), _fold("**")),
    sum: lambda items, start=0: _fold("+")(start, *items),
    scalar_ops.add: _fold("+"),
    scalar_ops.logical_and: _fold("and"),
    scalar_ops.logical_or: _fold("or"),
    ti.select: select,
    ti.bit_shr: _bit_shr,
    scalar_ops.popcnt: _count_bits("popcnt"),
    scalar_ops.clz: _count_bits("clz"),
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
    ti.Vector: from_entries,
    ti.Matrix: from_entries,
    ti.Matrix.zero: filled(0),
    ti.Matrix.one: filled(1),
    ti.Matrix.unit: lambda n, i, dt=int: from_entries([j == i for j in range(n)], dt),
    ti.Matrix.identity: lambda dt, n: from_entries(np.eye(n).tolist(), dt),
    ti.Struct: untyped_struct,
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
RANDOM_FUNCTIONS: dict[Any, Callable[..., Value]] = {
    ti.random: _random,
    ti.randn: lambda program, dt=None: _random(program, dt or float, "normal"),
}
