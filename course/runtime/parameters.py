"""What a launch accepts: the checks of a kernel and of its arguments."""

import ast
import functools
import inspect
import textwrap
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import taichi as ti

from course._taichi import MatrixType, NdarrayType, PrimitiveType, to_numpy_type
from course._taichi.kernels import Kernel, parameters, source_lines, uses_simt
from course._taichi.launching import scalar_setter

ELEMENT_TYPES = (PrimitiveType, MatrixType, type(None))  # None stands for any
INTEGER_LIMITS = {  # by the identity of an annotation, which need not be hashable
    id(kind): (int(limits.min), int(limits.max))
    for kind in (int, ti.i8, ti.i16, ti.i32, ti.i64, ti.u8, ti.u16, ti.u32, ti.u64)
    for limits in [np.iinfo(to_numpy_type(ti.i32 if kind is int else kind))]
}
STORED_AS: dict[Any, np.dtype[Any]] = {
    np.dtype(ml_dtypes.bfloat16): np.dtype(np.uint16),
    np.dtype(bool): np.dtype(np.uint8),
}


class View(NamedTuple):
    """An array argument: a device buffer, or a contiguous NumPy array, seen with this type."""

    memory: Any
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def check_arguments(kernel: Kernel, arguments: Sequence[Any]) -> None:
    name, wanted_count = kernel.__name__, len(parameters(kernel))
    if len(arguments) != wanted_count:
        raise TypeError(f"{name} takes {wanted_count} arguments, not {len(arguments)}")
    for parameter, value in zip(parameters(kernel), arguments, strict=True):
        kind = parameter.annotation
        if not (isinstance(kind, NdarrayType | ti.template) or scalar_setter(kind)):
            raise TypeError(f"{name}: {parameter.name} must be an ndarray, a scalar or a template")
        if isinstance(kind, NdarrayType) != (type(value) is View):
            given = "a Tensor" if type(value) is View else f"of type {_type_name(value)}"
            needed = "a Tensor" if isinstance(kind, NdarrayType) else "a constant or a number"
            raise TypeError(f"{name}: {parameter.name} is {given}, but must be {needed}")
        if isinstance(kind, NdarrayType) and not isinstance(kind.dtype, ELEMENT_TYPES):
            raise TypeError(
                f"{name}: {parameter.name} is annotated with the dtype {kind.dtype!r}, but it must "
                "be one of Taichi's, as in ti.types.ndarray(ti.f32, 1)"
            )
        if element_shape(kind):  # Taichi checks the dtype only where an element is one number
            wanted = np.dtype(to_numpy_type(kind.dtype.dtype))
            if STORED_AS.get(value.dtype, value.dtype) != wanted:
                raise TypeError(f"{name}: {parameter.name} holds {value.dtype}, not {wanted}")


def refuse_blocks(kernel: Kernel, name: str) -> None:
    """For the CPU, where a kernel that uses a GPU's blocks would abort the process."""
    if uses_simt(kernel):
        raise ValueError(
            f"the {name} kernel uses ti.simt, which the cpu backend lacks; course.check and "
            "course.trace can still run it"
        )


@functools.cache
def written_places(kernel: Kernel) -> list[int]:
    """Which parameters the kernel's own text assigns to, or gives to an atomic."""
    written = set()
    text = textwrap.indent("".join(source_lines(inspect.unwrap(kernel))[0]), " ")
    for node in ast.walk(ast.parse(f"if True:\n{text}")):  # however far it was indented
        target = node if isinstance(getattr(node, "ctx", None), ast.Store) else None
        if isinstance(node, ast.Call) and "atomic_" in ast.unparse(node.func) and node.args:
            target = node.args[0]
        while isinstance(target, ast.Subscript | ast.Attribute):
            target = target.value
        if isinstance(target, ast.Name):
            written.add(target.id)
    return [place for place, p in enumerate(parameters(kernel)) if p.name in written]


def _type_name(value: Any) -> str:
    """With its package, as PyTorch too has a Tensor."""
    package = type(value).__module__.partition(".")[0]
    return type(value).__name__ if package == "builtins" else f"{package}.{type(value).__name__}"


def check_integers(kernel: Kernel, arguments: Sequence[Any]) -> None:
    """Taichi would silently wrap a number that is too large for its parameter."""
    for parameter, value in zip(parameters(kernel), arguments, strict=False):
        if (limits := INTEGER_LIMITS.get(id(parameter.annotation))) and isinstance(value, Real):
            least, most = limits
            if not (isinstance(value, Integral) and least <= int(value) <= most):
                raise ValueError(
                    f"{kernel.__name__}: {parameter.name} is {value}, but must be a whole number "
                    f"from {least:,} to {most:,}"
                )


def element_shape(kind: Any) -> tuple[int, ...] | None:
    if not isinstance(kind, NdarrayType):
        return None
    return tuple(kind.dtype.get_shape()) if isinstance(kind.dtype, MatrixType) else ()
