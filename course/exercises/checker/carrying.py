"""Pickle a kernel from a notebook cell, so that another process can compile it.

cloudpickle carries a function's code and the globals that it uses. Taichi needs more: it compiles
from the source text, and its types are C++ objects, which do not pickle.
"""

import contextlib
import inspect
import io
import itertools
import linecache
import pickle
import sys
from collections.abc import Iterable
from typing import Any

import cloudpickle
import taichi as ti

from course._taichi import MatrixType, StructType, VectorType
from course._taichi.kernels import is_kernel, is_real_func
from course.exercises.checker.sources import Source, is_own_func
from course.runtime.tensor import Tensor
from course.tracer.translation.source import is_formula

CARRIED_FILE = "<carried {}>"
_file_numbers = itertools.count()


def pack(value: Any) -> bytes:
    """Pickle `value`. Raises TypeError if it needs something that lives on a device."""
    buffer = io.BytesIO()
    _Pickler(buffer).dump(value)
    return buffer.getvalue()


def pack_variables(names: Iterable[str]) -> bytes:
    """Pickle those of these variables that a notebook has, for `unpack_variables`."""
    variables, buffer = _main_variables(), io.BytesIO()
    values = {name: variables[name] for name in names if name in variables}
    with_text = []  # the checker reads the source of a plain function too
    for value in filter(inspect.isfunction, values.values()):
        function = inspect.unwrap(value)
        if getattr(function, "__globals__", None) is variables:
            if not (is_kernel(value) or is_own_func(value)):
                with contextlib.suppress(OSError):
                    with_text.append(_WithText(function))
    pickler = _Pickler(buffer)
    pickler.globals_ref[id(variables)] = _MainVariables()
    pickler.dump((values, with_text))
    return buffer.getvalue()


def unpack_variables(packed: bytes) -> dict[str, Any]:
    """Their functions take this process's `__main__` for their globals, as in a notebook."""
    return dict(pickle.loads(packed)[0])


class _MainVariables:
    def __reduce__(self) -> tuple[Any, ...]:
        return _main_variables, ()


def _main_variables() -> dict[str, Any]:
    return vars(sys.modules["__main__"])


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if is_kernel(value) or is_own_func(value):
            return _reduce_function(value)
        if isinstance(value, type(ti.f32)):
            return _primitive_type, (value.to_string(),)
        if isinstance(value, VectorType):
            return VectorType, (value.n, value.dtype)
        if isinstance(value, MatrixType):
            return MatrixType, (value.n, value.m, value.ndim, value.dtype)
        if isinstance(value, StructType):
            return _struct_type, (value.members, value.methods)
        if isinstance(value, ti.Struct):
            return ti.Struct, (value.to_dict(include_methods=True),)
        return super().reducer_override(value)


class _WithText:
    """A plain function whose source will be wanted, as a kernel's helper's is by the tracer."""

    def __init__(self, function: Any) -> None:
        self.function, self.lines = function, Source(function).lines

    def __reduce__(self) -> tuple[Any, ...]:
        return _function, (None, self.function, self.lines, {})


def _reduce_function(wrapper: Any) -> tuple[Any, ...]:
    source = Source(wrapper)
    outer = source.outer_names()
    for name, value in outer.items():
        if isinstance(value, Tensor | ti.Field | ti.Ndarray):
            raise TypeError(f"it uses `{name}`, which is on the device but is not a parameter")
    if is_kernel(wrapper):
        decorator = "kernel"
    else:
        decorator = "real_func" if is_real_func(wrapper) else "func"
    # Python never evaluates `total: ti.f32 = 0`, so cloudpickle would leave `ti` behind.
    types = {name: value for name, value in outer.items() if not hasattr(value, "__wrapped__")}
    types |= {name: _WithText(value) for name, value in outer.items() if is_formula(value)}
    return _function, (decorator, source.function, source.lines, types)


def _function(
    decorator: str | None, function: Any, lines: dict[int, str], types: dict[str, Any]
) -> Any:
    """Give the function a file of its own, in memory, in which its lines keep their numbers."""
    file = CARRIED_FILE.format(next(_file_numbers))
    text = [lines.get(number, "") + "\n" for number in range(1, max(lines) + 1)]
    linecache.cache[file] = (len(text), None, text, file)
    function.__code__ = function.__code__.replace(co_filename=file, co_firstlineno=min(lines))
    function.__globals__.update(types)
    if decorator and function.__code__.co_varnames[:1] == ("self",):
        function.__annotations__["self"] = ti.template()  # as Taichi takes it inside a class
    return getattr(ti, decorator)(function) if decorator else function


def _primitive_type(name: str) -> Any:
    return getattr(ti, name)


def _struct_type(members: dict[str, Any], methods: dict[str, Any]) -> Any:
    return ti.types.struct(**members, __struct_methods=methods)
