"""Fill a Tensor or change its dtype on the device, and read any kind of float in a kernel."""

from typing import Any

import numpy as np
import numpy.typing as npt
import taichi as ti

from course._taichi import to_taichi_type
from course._taichi.kernels import at_compile_time
from course.runtime.annotations import AnyVector, Template
from course.runtime.backend import session
from course.runtime.launch import launch
from course.runtime.recording import not_recording
from course.runtime.sizes import ceil_div
from course.runtime.tensor import Tensor, empty


@at_compile_time
def element_type(array: Any) -> Any:
    """The Taichi type of an array's elements. For `ti.static` and `ti.cast` in a kernel."""
    is_traced = isinstance(getattr(array, "dtype", None), np.dtype)
    return to_taichi_type(array.dtype) if is_traced else array.get_type().element_type


@ti.func
def from_bfloat16(bits: ti.u16) -> ti.f32:
    """A bfloat16 is the upper half of a float32."""
    return ti.bit_cast(ti.cast(bits, ti.u32) << 16, ti.f32)


@ti.func
def to_bfloat16(value: ti.f32) -> ti.u16:
    """Round to nearest, ties to even."""
    bits = ti.bit_cast(value, ti.u32)
    rounded = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return ti.cast(ti.select(ti.math.isnan(value), ti.u32(0x7FC0), rounded), ti.u16)


@ti.func
def load_float(array: Template, index: Template) -> ti.f32:
    """array[index] as a float32. Taichi has no bfloat16, so uint16 stands for it."""
    if ti.static(element_type(array) == ti.u16):
        return from_bfloat16(array[index])
    else:
        return ti.cast(array[index], ti.f32)


@ti.func
def store_float(array: Template, index: Template, value: ti.f32):
    """The reverse of `load_float`."""
    if ti.static(element_type(array) == ti.u16):
        array[index] = to_bfloat16(value)
    else:
        array[index] = ti.cast(value, element_type(array))


@ti.kernel
def _convert(x: AnyVector, out: AnyVector, source: Template, target: Template):
    for i in x:
        value = from_bfloat16(x[i]) if ti.static(source == "bfloat16") else x[i]
        if ti.static(target == "bfloat16"):
            out[i] = to_bfloat16(ti.cast(value, ti.f32))
        elif ti.static(target == "bool" and source == "float16"):
            size = ti.bit_cast(ti.cast(value, ti.f32), ti.i32) << 1  # CUDA has subnormals == 0
            out[i] = ti.cast(ti.select(size == 0, 0, 1), ti.u8)
        elif ti.static(target == "bool"):
            out[i] = ti.cast(ti.select(value == 0, 0, 1), ti.u8)
        else:
            out[i] = ti.cast(value, element_type(out))


@ti.kernel
def _fill(words: AnyVector, pattern: ti.u32):
    for i in words:
        words[i] = pattern


def convert(x: Tensor, dtype: npt.DTypeLike, out: Tensor | None = None) -> Tensor:
    """A copy of x with the given dtype. Floats become integers by truncation."""
    out = empty(x.shape, dtype) if out is None else out
    for kind in (x.dtype, out.dtype):
        require_dtype(kind)
    launch(_convert, x.reshape(-1), out.reshape(-1), x.dtype.name, out.dtype.name)
    return out


def fill(x: Tensor, value: float) -> Tensor:
    """Set every element, in place. An eight-byte dtype takes only zero."""
    words = np.full(4, value, x.dtype).view(np.uint32)
    if (words != words[0]).any():
        raise ValueError(f"value is {value}, but a Tensor of {x.dtype} can be filled only with 0")
    whole_words = Tensor(x._session, x._buffer, (ceil_div(x.nbytes, 4),), words.dtype)
    x.mark_changed()
    launch(_fill, whole_words, int(words[0]))
    return x


def zeros(shape: tuple[int, ...], dtype: npt.DTypeLike = np.float32) -> Tensor:
    return fill(empty(shape, dtype), 0)


def supports(dtype: npt.DTypeLike) -> bool:
    """Whether kernels can use this dtype here. Vulkan drivers promise only the 32-bit ones."""
    kind = np.dtype(dtype)
    if kind.itemsize == 4 or (running := session()).backend.name != "vulkan":
        return True
    if kind not in running.compiled:
        try:
            with not_recording():
                launch(_convert, zeros((1,), kind), empty((1,)), kind.name, "float32")
            running.compiled[kind] = True
        except RuntimeError:
            running.compiled[kind] = False
    return bool(running.compiled[kind])


def require_dtype(dtype: npt.DTypeLike) -> None:
    if not supports(dtype):
        raise TypeError(
            f"{session().backend} has no {np.dtype(dtype)}; use a 32-bit dtype or the cpu backend"
        )
