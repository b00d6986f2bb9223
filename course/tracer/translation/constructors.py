"""Calls of Taichi's types, which make numbers, vectors, matrices and structs."""

from collections.abc import Callable
from typing import Any

import numpy as np

from course._taichi import MatrixType, StructType
from course.tracer.execution.arithmetic import type_name
from course.tracer.findings import Unsupported
from course.tracer.translation.places import entries
from course.tracer.translation.program import Program
from course.tracer.translation.values import (
    DType,
    Struct,
    Value,
    all_constant,
    cast,
    literal,
    matrix,
    numpy_type,
)


def filled(number: int) -> Callable[..., Value]:
    def function(dt: Any, n: int, m: int | None = None) -> Value:
        dtype, shape = numpy_type(dt), (int(n),) if m is None else (int(n), int(m))
        return Value(f"np.full({shape}, {number}, {type_name(dtype)})", dtype, shape)

    return function


def from_entries(arr: Any, dt: Any = None) -> Value:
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


def typed_struct(program: Program, struct_type: Any, /, *args: Any, **named: Any) -> Struct:
    """Members are given in order or by name, and those left out are zero."""
    given = named | dict(zip(struct_type.members, args, strict=False))
    members = {
        name: _member(program, member_type, given.get(name, 0))
        for name, member_type in struct_type.members.items()
    }
    return Struct(members, struct_type.methods)


def _member(program: Program, member_type: Any, operand: Any) -> Any:
    if isinstance(member_type, MatrixType):
        return construct(program, member_type, operand)
    if not isinstance(member_type, StructType):
        return cast(operand, numpy_type(member_type))
    if members := getattr(operand, "members", operand if isinstance(operand, dict) else None):
        return typed_struct(program, member_type, **members)
    return typed_struct(program, member_type, operand)


def untyped_struct(members: dict[str, Any] | None = None, /, **named: Any) -> Struct:
    """`ti.Struct(a=1.0)`: each member has the type of its value."""
    return Struct(members or named, {})
