"""Does the answer take the arguments that the exercise will pass?"""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import taichi as ti

from course._taichi import integer_types, real_types, to_taichi_type
from course._taichi.kernels import is_kernel
from course.exercises.arguments import Case
from course.tracer.findings import Finding


def kernel_faults(kernel: Any, names: Sequence[str], case: Case) -> list[Finding]:
    """The `signature` findings of a kernel, given the arguments of one launch."""
    wanted = [_annotation(value) for value in case]
    header = ", ".join(f"{name}: {kind}" for name, kind in zip(names, wanted, strict=True))
    advice = f"Put `@ti.kernel` above it, and give it the parameters `{header}`."
    if not is_kernel(kernel):
        return [Finding("signature", f"{_describe(kernel)} is not a Taichi kernel.", advice=advice)]
    advice = f"Give it the parameters `{header}`."
    parameters = inspect.signature(kernel).parameters
    if message := _wrong_names(list(parameters), names):
        return [Finding("signature", message, advice=advice)]
    return [
        Finding("signature", f"`{name}` must be annotated `{kind}`.", advice=advice)
        for (name, parameter), value, kind in zip(parameters.items(), case, wanted, strict=True)
        if not _accepts(parameter.annotation, value)
    ]


def function_faults(function: Any, names: Sequence[str]) -> list[Finding]:
    """The `signature` findings of a plain Python function."""
    wanted = f"the parameters `{', '.join(names)}`" if names else "no parameters"
    advice = f"Write an ordinary function with {wanted}."
    if not inspect.isfunction(function) or is_kernel(function):
        message = f"{_describe(function)} is not a plain Python function."
    else:
        parameters = inspect.signature(function).parameters.values()
        message = _wrong_names(
            [p.name for i, p in enumerate(parameters) if i < len(names) or p.default is p.empty],
            names,
        )
    return [Finding("signature", message, advice=advice)] if message else []


def _describe(answer: Any) -> str:
    return f"`{answer.__name__}`" if hasattr(answer, "__name__") else f"A {type(answer).__name__}"


def _wrong_names(found: Sequence[str], wanted: Sequence[str]) -> str:
    """Parameters may have any names, but the exercise's own in another order are a mistake."""
    if len(found) != len(wanted):
        return f"It takes ({', '.join(found)}), but is given {len(wanted)} arguments."
    if sorted(found) == sorted(wanted) and list(found) != list(wanted):
        return f"It takes ({', '.join(found)}), but the arguments come in another order."
    return ""


def _annotation(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"ti.types.ndarray(ti.{to_taichi_type(value.dtype)}, {value.ndim})"
    if isinstance(value, float):
        return "ti.f32"
    return "ti.i32" if abs(value) < 2**31 else "ti.u64" if value > 0 else "ti.i64"


def _accepts(annotation: Any, value: Any) -> bool:
    if isinstance(annotation, ti.types.ndarray) != isinstance(value, np.ndarray):
        return False
    if isinstance(value, np.ndarray):
        element = annotation.dtype  # a number's type, or a vector's or a matrix's, or None
        dtype, inner = getattr(element, "dtype", element), getattr(element, "ndim", 0)
        # Taichi takes neither Python's `float` nor NumPy's types for the dtype of a NumPy array.
        wanted = to_taichi_type(value.dtype)
        right_dtype = dtype is None or (isinstance(dtype, type(wanted)) and dtype == wanted)
        return right_dtype and annotation.ndim in (None, value.ndim - inner)
    if isinstance(annotation, ti.template):
        return True
    kinds = real_types if isinstance(value, float) else integer_types
    return any(annotation is kind for kind in kinds)
