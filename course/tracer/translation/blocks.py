"""The functions that concern a block of threads: its size, its shared memory and its barrier."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import taichi as ti

from course.tracer.findings import Unsupported
from course.tracer.translation.constructors import element_type
from course.tracer.translation.places import Array, allocate
from course.tracer.translation.program import Program
from course.tracer.translation.values import I32, Value

MAX_BLOCK_DIM = 1024
PORTABLE_SHARED_BYTES = 32 * 1024
MAX_SHARED_BYTES = 256 * 1024  # more than any GPU has


def _loop_config(
    program: Program,
    *,
    block_dim: int | None = None,
    serialize: bool = False,
    parallelize: int | None = None,
    block_dim_adaptive: bool = True,
) -> None:
    if block_dim is not None:
        size = int(block_dim)
        if not 0 < size <= MAX_BLOCK_DIM or (size % 32 and size.bit_count() > 1):
            raise Unsupported(
                f"Taichi does not take block_dim={size}",
                advice=f"Use a power of two, up to {MAX_BLOCK_DIM}.",
            )
        program.loop_config["block_dim"] = size
    if serialize or parallelize == 1:
        program.loop_config["serialize"] = True


def _require_block(program: Program) -> None:
    program.uses_blocks = True
    if not program.in_thread:
        raise Unsupported(
            "there is no block of threads here", advice="Move this inside the parallel loop."
        )


def _shared_array(program: Program, shape: Any, dtype: Any) -> Array:
    _require_block(program)
    lengths = tuple(map(int, shape)) if isinstance(shape, list | tuple) else (int(shape),)
    number_type, element_shape = element_type(dtype)
    size = math.prod(lengths + element_shape) * number_type.itemsize
    if size > MAX_SHARED_BYTES:
        raise Unsupported(f"no GPU has {size:,} bytes of shared memory", "Use a smaller tile.")
    if size > PORTABLE_SHARED_BYTES:
        program.warn(
            f"some GPUs have only {PORTABLE_SHARED_BYTES:,} bytes of shared memory, not {size:,}",
            advice="Use a smaller tile. With over 48 KB, Taichi's launch fails even on CUDA.",
        )
    data = np.zeros(lengths + element_shape, number_type)
    program.machine.shared_arrays.append(data)
    return allocate(program, "", data, len(lengths), "shared")


def _sync(program: Program) -> None:
    _require_block(program)
    program.emit(f"yield {program.instruction()}")


def _host_sync(program: Program) -> None:
    program.warn("ti.sync() does nothing inside a kernel", "The barrier is ti.simt.block.sync().")


def _thread_idx(program: Program) -> Value:
    _require_block(program)
    program.warn("thread_idx() does not compile on CUDA", "Take the loop's index modulo block_dim.")
    return Value("i32(machine.thread % machine.loops[-1].block_dim)", I32)


def _global_thread_idx(program: Program) -> Value:
    _require_block(program)
    program.warn("global_thread_idx() does not compile on Vulkan", "Use the loop's index.")
    return Value("i32(machine.thread)", I32)


BLOCK_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    ti.loop_config: _loop_config,
    ti.simt.block.SharedArray: _shared_array,
    ti.simt.block.sync: _sync,
    ti.sync: _host_sync,
    ti.simt.block.thread_idx: _thread_idx,
    ti.simt.block.global_thread_idx: _global_thread_idx,
    ti.global_thread_idx: _global_thread_idx,
}
