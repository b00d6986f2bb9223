"""Check a kernel's arguments against its annotations, as a launch would."""

import inspect
import numbers
from typing import Any

import numpy as np
import taichi as ti
from numpy.typing import NDArray

from course._taichi import MatrixType, StructType
from course.tracer.execution.arithmetic import type_name
from course.tracer.findings import Unsupported
from course.tracer.translation.constructors import construct
from course.tracer.translation.places import Array, allocate
from course.tracer.translation.program import Program
from course.tracer.translation.values import TYPES, Struct, is_number_type, literal, numpy_type


class ArgumentError(TypeError):
    """The caller's mistake, not the kernel's."""


def bind(program: Program, signature: inspect.Signature, args: tuple[Any, ...]) -> dict[str, Any]:
    """What each parameter stands for in the translator. Arrays are copied."""
    parameters = signature.parameters
    if len(args) != len(parameters):
        raise ArgumentError(
            f"the kernel takes {len(parameters)} arguments ({', '.join(parameters)}), "
            f"not {len(args)}"
        )
    bound: dict[str, Any] = {}
    arrays: dict[int, Array] = {}  # an array that is passed twice stays one array
    for (name, parameter), argument in zip(parameters.items(), args, strict=True):
        annotation = parameter.annotation
        if isinstance(annotation, ti.template):
            bound[name] = argument
        elif isinstance(annotation, ti.types.ndarray):
            data, ndim = _copy_array(name, annotation, argument)
            if id(argument) not in arrays:
                arrays[id(argument)] = allocate(program, name, data, ndim, "global")
            bound[name] = arrays[id(argument)]
        else:
            bound[name] = _by_value(program, name, annotation, argument)
    return bound


def _by_value(program: Program, name: str, annotation: Any, argument: Any) -> Any:
    if is_number_type(annotation):
        return _number(name, numpy_type(annotation), argument)
    if isinstance(annotation, MatrixType):
        entries = argument.to_list() if isinstance(argument, ti.Matrix) else list(argument)
        return construct(program, annotation, entries)
    if isinstance(annotation, StructType):
        members = {
            member: _by_value(program, f"{name}.{member}", kind, getattr(argument, member))
            for member, kind in annotation.members.items()
        }
        return Struct(members, annotation.methods)
    raise Unsupported(f"the tracer does not model the type of {name}")


def _number(name: str, dtype: np.dtype[Any], argument: Any) -> Any:
    wanted = numbers.Real if dtype.kind == "f" else numbers.Integral
    if not isinstance(argument, wanted):
        raise ArgumentError(f"{name} is {argument!r}, but must be of type {type_name(dtype)}")
    if dtype.kind in "iu" and not np.iinfo(dtype).min <= int(argument) <= np.iinfo(dtype).max:  # type: ignore[call-overload]
        raise ArgumentError(f"{name} is {argument}, which does not fit in {type_name(dtype)}")
    return literal(argument, dtype)


def _copy_array(name: str, annotation: Any, argument: Any) -> tuple[NDArray[Any], int]:
    """The data, and how many of its axes are the array's rather than an element's."""
    element = annotation.dtype
    element_ndim = len(argument.element_shape) if isinstance(argument, ti.Ndarray) else 0
    if isinstance(argument, ti.Ndarray):
        argument = argument.to_numpy()
    if not hasattr(argument, "__array__"):
        raise ArgumentError(f"{name} is a {type(argument).__name__}, but must be an array")
    data = np.asarray(argument).copy()
    if type_name(data.dtype) not in TYPES or not data.dtype.isnative:
        raise ArgumentError(f"{name} holds {data.dtype}, which Taichi does not have")

    if isinstance(element, MatrixType):
        element_ndim, wanted = element.ndim, (element.n, element.m)[: element.ndim]
        if None not in wanted and data.shape[-element_ndim:] != wanted:
            raise ArgumentError(f"{name} has shape {data.shape}, but it must end in {wanted}")
        element = element.dtype
    if element is not None and data.dtype != numpy_type(element):
        raise ArgumentError(f"{name} holds {data.dtype}, but must hold {numpy_type(element)}")
    ndim = data.ndim - element_ndim
    if annotation.ndim not in (None, ndim):
        raise ArgumentError(f"{name} has {ndim} dimensions, but must have {annotation.ndim}")
    return data, ndim
