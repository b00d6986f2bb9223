"""Every use of Taichi's private parts. It is what must change if we leave Taichi 1.7.4.

    runtime     start Taichi, and hold its program: memory, waiting, settings
    kernels     look inside what `@ti.kernel` and `@ti.func` make
    launching   compile a kernel, give it its arguments, and see how CUDA was asked to run it
    commands    take the command buffers that Taichi records on Vulkan
    types       the classes behind annotations, and functions that have no public name

tests/_taichi has a test for each thing that these files assume.
"""
