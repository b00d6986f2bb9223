"""Compile a kernel, and give it its arguments, without Taichi's work at every call.

A `ti.ndarray` has one shape and dtype for life, but to a compiled kernel an array is only an
address and some sizes. We give it the address of an untyped block and any sizes that fit.
"""

import ctypes
import functools
import sys
from collections.abc import Callable, Iterable, Sequence
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_void_p
from typing import Any, NamedTuple

import numpy as np
import taichi as ti

from course._taichi import StructType, integer_types, real_types, to_numpy_type
from course._taichi.runtime import Runtime, replaced

_Context = ti._lib.core.KernelLaunchContext

# We read Taichi's C++ objects. The offsets, in bytes, are those of its Linux wheels.
KNOWN_BUILD = sys.platform == "linux" and ti._lib.core.get_commit_hash().startswith("b4b956fd")
PROGRAM_TO_BACKEND = 696  # Program.program_impl_
PROGRAM_TO_KERNELS = (PROGRAM_TO_BACKEND, 24, 24)  # → kernel_launcher_ → contexts_
CODE_TO_NUMBER = 8  # CompiledKernelData.kernel_launch_handle_

Setter = Callable[..., None]  # setter(context, (slot,), value); a template has no slot
Setting = tuple[Setter, tuple[Any, ...]]


class Code(NamedTuple):
    """A kernel, compiled for one set of dtypes, ranks and templates."""

    lowered: Any
    machine_code: Any

    def context(self, settings: Iterable[Setting]) -> Any:
        """The arguments of one launch. Only Vulkan leaves them fit for another."""
        context = self.lowered.make_launch_context()
        for setter, values in settings:
            setter(context, *values)
        return context


def returns_a_value(kernel: Any) -> bool:
    return kernel._primal.return_type is not None


def template_places(kernel: Any) -> Sequence[int]:
    places: Sequence[int] = kernel._primal.template_slot_locations
    return places


def compile_kernel(kernel: Any, arguments: Sequence[Any], switched_off: Iterable[str] = ()) -> Code:
    """An array argument needs only a `shape` and a NumPy `dtype`.

    switched_off: options of `ti.init` that are false for this kernel alone.
    """
    source, program = kernel._primal, Runtime().prog
    lowered = source.compiled_kernels[source.ensure_compiled(*arguments)]
    config = program.config()
    try:
        with replaced(config, **dict.fromkeys(switched_off, False)):
            return Code(lowered, program.compile_kernel(config, program.get_device_caps(), lowered))
    except RuntimeError as error:
        if "at_buffer failed" not in str(error):
            raise
        raise ValueError(
            f"{kernel.__name__} does not compile for Vulkan, where Taichi has no atomic, such as "
            "+=, on a float in shared memory"
        ) from error


def host_array(slot: int, array: Any, shape: tuple[int, ...]) -> list[Setting]:
    """A contiguous NumPy array. On a GPU, Taichi copies it there and back."""
    values = ((slot,), array.ctypes.data, array.nbytes, shape, 0)
    return [(_Context.set_arg_external_array_with_shape, values)]


def device_array(slot: int, block: Any, shape: tuple[int, ...]) -> list[Setting]:
    """A block from `Runtime.allocate`, seen with this shape."""
    return [(_Context.set_arg_ndarray, ((slot,), block)), *_sizes(slot, shape)]


@functools.lru_cache(maxsize=256)
def _sizes(slot: int, shape: tuple[int, ...]) -> list[Setting]:
    return [(_Context.set_struct_arg_int, ((slot, 0, axis), n)) for axis, n in enumerate(shape)]


def scalar_setter(kind: Any) -> Setter | None:
    """For a parameter annotated as a number, or as a struct of `ti.i32`."""
    setter: Setter | None = None
    if any(kind is real for real in real_types):
        setter = _Context.set_arg_float
    elif any(kind is unsigned for unsigned in (ti.u1, ti.u8, ti.u16, ti.u32, ti.u64)):
        setter = _Context.set_arg_uint
    elif any(kind is whole for whole in integer_types):
        setter = _Context.set_arg_int
    elif isinstance(kind, StructType) and all(member == ti.i32 for member in kind.members.values()):
        setter = _set_struct
    return setter


def _set_struct(context: Any, slot: tuple[int], values: Sequence[int]) -> None:
    for member, value in enumerate(values):
        context.set_struct_arg_int((*slot, member), value)


def scalar_format(kind: Any) -> str:
    """How such a parameter lies among a CUDA kernel's arguments, for the `struct` module."""
    if isinstance(kind, StructType):
        return "i" * len(kind.members)
    return str(np.dtype(to_numpy_type({int: ti.i32, float: ti.f32}.get(kind, kind))).char)


def array_format(axes: int) -> str:
    """Its sizes and then its address, all aligned as an address is."""
    return f"0P{axes}iP"


class KernelContext(ctypes.Structure):
    """The one parameter of every CUDA kernel that Taichi makes: its RuntimeContext."""

    _fields_ = (
        ("arguments", c_void_p),
        ("runtime", c_void_p),
        ("cpu_thread", c_int),
        ("results", c_void_p),
    )


class _LaunchContextBuilder(ctypes.Structure):
    _fields_ = (
        ("_", c_void_p * 2),
        ("context", POINTER(KernelContext)),
        ("arguments", c_void_p),
        ("_", c_void_p * 2),
        ("argument_bytes", c_size_t),
    )


class _OffloadedTask(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("_", c_void_p * 3),
        ("threads", c_int),
        ("blocks", c_int),
        ("_", c_int),
    )


class _LoadedKernel(ctypes.Structure):
    _fields_ = (
        ("module", POINTER(c_void_p)),  # a table of methods, then the driver's handle
        ("_", c_void_p * 3),
        ("tasks", c_void_p),
        ("tasks_end", c_void_p),
        ("_", c_void_p),
    )


class CudaLaunch(NamedTuple):
    """What Taichi gave CUDA's driver."""

    module: int
    tasks: list[tuple[bytes, int, int]]  # name, blocks, threads a block
    runtime: int  # the address of Taichi's own data on the device
    arguments: bytes


def is_open_to_us() -> bool:
    """Whether we know where Taichi keeps things, and its launches do no more than start kernels."""
    config = Runtime().prog.config()
    return bool(KNOWN_BUILD) and not (config.debug or config.kernel_profiler)


def cuda_launch(code: Code, context: Any) -> CudaLaunch | None:
    """Of a launch just made on CUDA; or None unless `is_open_to_us()`."""
    if not is_open_to_us():
        return None
    builder = _LaunchContextBuilder.from_address(inner_object(context))
    kernels = follow(inner_object(Runtime().prog), *PROGRAM_TO_KERNELS)
    number = c_int.from_address(inner_object(code.machine_code) + CODE_TO_NUMBER).value
    kernel = ctypes.cast(kernels, POINTER(_LoadedKernel))[number]
    places = range(kernel.tasks or 0, kernel.tasks_end or 0, ctypes.sizeof(_OffloadedTask))
    tasks = map(_OffloadedTask.from_address, places)
    return CudaLaunch(
        kernel.module[1],
        [(task.name, task.blocks, task.threads) for task in tasks],
        builder.context.contents.runtime,
        ctypes.string_at(builder.arguments, builder.argument_bytes),
    )


def follow(address: int, *offsets: int) -> int:
    """Go from pointer to pointer. Each lies at its offset in the object that the last leads to."""
    for offset in offsets:
        address = c_size_t.from_address(address + offset).value
    return address


def inner_object(wrapper: Any) -> int:
    """pybind11 keeps the C++ object's address right after Python's own header."""
    return follow(id(wrapper), object.__basicsize__)
