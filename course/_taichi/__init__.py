"""Every use of Taichi's private parts. It is what must change if we leave Taichi 1.7.4.

    runtime     start Taichi, and hold its program: memory, waiting, settings
    kernels     look inside what `@ti.kernel` and `@ti.func` make
    launching   compile a kernel, give it its arguments, and see how CUDA was asked to run it
    commands    take the command buffers that Taichi records on Vulkan

This file names the classes behind annotations, and the functions that have no public name.
tests/_taichi has a test for each thing that these files assume, and tests/runtime for the drivers'
objects.
"""

import taichi as ti
from taichi.lang import matrix_ops
from taichi.lang import ops as scalar_ops
from taichi.lang.matrix import MatrixType, VectorType
from taichi.lang.struct import StructType
from taichi.lang.util import to_numpy_type, to_taichi_type
from taichi.types.ndarray_type import NdarrayType
from taichi.types.primitive_types import all_types, integer_types, real_types

PrimitiveType = type(ti.f32)

__all__ = [
    "MatrixType",
    "NdarrayType",
    "PrimitiveType",
    "StructType",
    "VectorType",
    "all_types",
    "integer_types",
    "matrix_ops",
    "real_types",
    "scalar_ops",
    "to_numpy_type",
    "to_taichi_type",
]
