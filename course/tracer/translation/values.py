"""Run-time values, and Taichi's rules for their types.

Taichi evaluates whatever it can while it compiles: literals, globals, template arguments and
all that is made of them alone. In the translator those are ordinary Python objects. Everything
else is a `Value`: its type is known, but its contents differ from thread to thread.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import taichi as ti

from course._taichi import all_types, to_numpy_type
from course.tracer.execution.arithmetic import type_name
from course.tracer.findings import Unsupported

DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]

F32, I32, U1 = np.dtype(np.float32), np.dtype(np.int32), np.dtype(np.bool_)
# Translated code calls each type by Taichi's name for it.
TYPES = {
    str(taichi_type): to_numpy_type(taichi_type)
    for taichi_type in all_types
    if not isinstance(taichi_type, type)
}


@dataclass(eq=False)
class Value:
    """A Python expression that gives a NumPy scalar or, for a vector or matrix, an array."""

    code: str
    dtype: DType
    shape: Shape = ()

    def __bool__(self) -> bool:
        raise not_constant()

    def __index__(self) -> int:
        raise not_constant()

    @property
    def is_float(self) -> bool:
        return self.dtype.kind == "f"


@dataclass(eq=False)
class Struct:
    """A struct is only a name for its members, each of which is a Value or another Struct."""

    members: dict[str, Any]
    methods: dict[str, Any]


def not_constant() -> Unsupported:
    return Unsupported(
        "Taichi needs a compile-time constant here, and this is known only when the kernel runs",
        advice="Use a literal, a global or a ti.template() argument. Variables, number arguments "
        "and an array's shape are not constants.",
    )


def all_constant(*operands: Any) -> bool:
    return not any(isinstance(operand, Value) for operand in operands)


def is_number_type(thing: Any) -> bool:
    return thing is int or thing is float or isinstance(thing, type(ti.f32))


def numpy_type(taichi_type: Any) -> DType:
    if not is_number_type(taichi_type):
        raise Unsupported(f"{taichi_type!r} is not one of Taichi's number types")
    if taichi_type is int or taichi_type is float:
        return I32 if taichi_type is int else F32
    dtype: DType = np.dtype(to_numpy_type(taichi_type))
    return dtype


def literal(number: Any, dtype: DType) -> Value:
    if dtype.kind == "f":
        text = repr(float(number))  # `inf` and `nan` are names in the translated code
    elif dtype.kind == "b" or np.iinfo(dtype).min <= number <= np.iinfo(dtype).max:
        text = str(int(number))
    else:
        raise Unsupported(
            f"the literal {number} does not fit in {type_name(dtype)}",
            advice=f"Give it a wider type, such as ti.i64({number}) or ti.u64({number}).",
        )
    return Value(f"{type_name(dtype)}({text})", dtype)


def lift(thing: Any) -> Value:
    """Make a constant into a Value. Whole numbers become i32, and other numbers f32."""
    if isinstance(thing, Value):
        return thing
    if isinstance(thing, bool | np.bool_):
        return literal(thing, U1)
    if isinstance(thing, int | np.integer):
        return literal(thing, I32)
    if isinstance(thing, float | np.floating):
        return literal(thing, F32)
    if isinstance(thing, list | tuple):
        return matrix(thing)
    raise Unsupported(f"a kernel cannot compute with a whole {type(thing).__name__}")


def matrix(entries: Sequence[Any], dtype: DType | None = None) -> Value:
    """A vector of numbers, or a matrix of rows."""
    parts = [lift(entry) for entry in entries]
    if len({part.shape for part in parts}) != 1:
        raise Unsupported("a matrix needs rows of one length")
    if dtype is None:
        dtype = common_type(*parts)
    codes = ", ".join(cast(part, dtype).code for part in parts)
    return Value(f"np.array([{codes}])", dtype, (len(parts), *parts[0].shape))


def common_type(*values: Value) -> DType:
    """Taichi's promotion, which is not NumPy's: a float wins, then the wider, then unsigned."""

    def rank(dtype: DType) -> tuple[bool, bool, int, bool]:
        return dtype.kind == "f", dtype.kind != "b", dtype.itemsize, dtype.kind == "u"

    return max((value.dtype for value in values), key=rank)


def common_shape(*values: Value) -> Shape:
    """A number combines with any vector or matrix. Nothing else is broadcast."""
    shapes = {value.shape for value in values if value.shape}
    if len(shapes) > 1:
        raise Unsupported(f"the shapes {' and '.join(map(str, sorted(shapes)))} do not match")
    return shapes.pop() if shapes else ()


def promote(*operands: Any) -> list[Value]:
    values = [lift(operand) for operand in operands]
    dtype = common_type(*values)
    return [cast(value, dtype) for value in values]


def cast(operand: Any, dtype: DType) -> Value:
    """A conversion that the kernel asks for, or that promotion makes."""
    value, name = lift(operand), type_name(dtype)
    if value.dtype == dtype:
        return value
    if value.is_float and dtype.kind in "iu":
        code = f"alu.to_integer({value.code}, {name})"
    elif dtype.kind == "f" and not value.shape:
        code = f"{name}({value.code})"  # several times quicker than astype
    else:
        code = f"{value.code}.astype({name})"
    return Value(code, dtype, value.shape)


def as_float(operand: Any) -> Value:
    value = lift(operand)
    return value if value.is_float else cast(value, F32)


def squeeze(operand: Any, dtype: DType, name: str, variable: bool = False) -> Value:
    """The silent conversion when a value is put into `name`, whose type is already fixed."""
    value = lift(operand)
    narrower = dtype.itemsize < value.dtype.itemsize or (dtype == U1 and value.dtype != U1)
    if dtype.kind == "f" or not (value.is_float or narrower):
        return cast(value, dtype)
    code = f"alu.squeeze({value.code}, {type_name(dtype)}, {name!r}, {variable})"
    return Value(code, dtype, value.shape)
