"""Tensor cores: one instruction with which a warp multiplies two small matrices.

They work on 32-bit words. A word holds two float16, one TF32 or four int8. `mma` computes
c + a · bᵀ, where a has 16 rows of 8 words, b has 8 rows of 8 words, and c is 16 × 8 numbers.
No lane holds a whole matrix. Its part is a fragment. With g, t = lane // 4, lane % 4, these are:

    a[g, t],    a[g + 8, t],    a[g, t + 4],    a[g + 8, t + 4]
    b[g, t],    b[g, t + 4]
    c[g, 2t],   c[g, 2t + 1],   c[g + 8, 2t],   c[g + 8, 2t + 1]

Taichi has no such instructions, so kernels call those of `tensor_cores.ll`. They run where
`has_tensor_cores()`, and everywhere on the tracer.
"""

from pathlib import Path
from typing import Any

import numpy as np
import taichi as ti

from course._taichi import kernels, to_numpy_type
from course._taichi.kernels import address_of, at_compile_time
from course.runtime.backend import current
from course.tracer import fragments
from course.tracer.warp_models import whole_warp

BITCODE = Path(__file__).with_suffix(".bc")
LEAST_CAPABILITY = 80  # Ampere, 2020


def has_tensor_cores() -> bool:
    """Whether the backend is CUDA, on a GPU of compute capability 8.0 or more."""
    return current().name == "cuda" and kernels.compute_capability() >= LEAST_CAPABILITY


def _call(instruction: str, *arguments: Any) -> list[Any]:
    capability = kernels.compute_capability() if kernels.compiling_for() == "cuda" else 0
    if capability < LEAST_CAPABILITY and not kernels.is_front_end_only():
        raise ValueError(
            "tensor cores need the cuda backend and compute capability 8.0; course.check and "
            "course.trace can still run this kernel"
        )
    return kernels.call_bitcode(BITCODE, instruction, *arguments)


def _entries(fragment: Any) -> list[Any]:
    is_list = isinstance(fragment, list | tuple)
    return kernels.entries_of(kernels.as_variable(ti.Vector(fragment) if is_list else fragment))


def _sample(entries: list[Any]) -> Any:
    return np.zeros(len(entries), to_numpy_type(kernels.type_of(entries[0])))


@ti.func
def pack(low, high) -> ti.i32:
    """Round two numbers to float16, and put them into one word. `low` comes first along the row."""
    low_bits = ti.bit_cast(ti.cast(low, ti.f16), ti.u16)
    high_bits = ti.bit_cast(ti.cast(high, ti.f16), ti.u16)
    return ti.cast(low_bits, ti.i32) | (ti.cast(high_bits, ti.i32) << 16)


@whole_warp(fragments.mma)
@at_compile_time
def mma(a: Any, b: Any, c: Any, precision: str = "f16") -> Any:
    """Matrix multiply-accumulate: this lane's fragment of c + a · bᵀ. The whole warp must call it.

    a: a vector of 4 words, each an int32.
    b: a vector of 2 words.
    c: a vector of 4 float32; or of 4 int32 for "int8".
    precision: "f16", "tf32" or "int8". "tf32" takes float32 too, and ignores its lowest 13 bits.
    """
    a, b, c = _entries(a), _entries(b), _entries(c)
    if fault := fragments.misfit(precision, a=_sample(a), b=_sample(b), c=_sample(c)):
        raise TypeError(fault)
    return ti.Vector(_call(f"mma_{precision}", *a, *b, *c)[-len(c) :])


@fragments.translated_by(fragments.load_fragment)
@at_compile_time
def load_fragment(row: Any, transposed: bool = False) -> Any:
    """Load four matrices of 8 rows × 4 words from shared memory (PTX's `ldmatrix`).

    The whole warp must call it. Lane 8m + r names the first element of row r of matrix m, as in
    `load_fragment(tile[i, j])`. Each lane gets a vector: word [g, t] of each of the four.

    transposed: see each matrix as 8 × 8 float16, and transpose it.
    """
    instruction = "load_transposed" if transposed else "load_fragment"
    return ti.Vector(_call(instruction, address_of(row), 0, 0, 0, 0)[1:])


@fragments.translated_by(fragments.copy_async)
@at_compile_time
def copy_async(target: Any, source: Any, wanted: Any = True) -> None:
    """Start to copy 16 bytes from an ndarray to shared memory, and do not wait (`cp.async`).

    Name the first elements, as in `copy_async(tile[i, j], x[row, k])`. Each must lie at a multiple
    of 16 bytes. If `wanted` is false, nothing is read, and the target is filled with zeros.
    """
    _call("copy_async", address_of(target), address_of(source), ti.select(wanted, 16, 0))


@fragments.translated_by(fragments.commit_copies)
@at_compile_time
def commit_copies() -> None:
    """Close a group: the copies that this thread has started since its last call."""
    _call("commit_copies")


@fragments.translated_by(fragments.wait_for_copies)
@at_compile_time
def wait_for_copies(pending: int = 0) -> None:
    """Wait for this thread's groups of copies, except for the last `pending`: 0, 1 or 2.

    Another thread may read what has arrived only after a `sync()`.
    """
    if not isinstance(pending, int) or not 0 <= pending <= fragments.MOST_PENDING:
        raise ValueError("pending must be one of the constants 0, 1 and 2")
    _call(f"wait_for_copies_{pending}")
