"""2-D convolution of N × C × H × W images, as in PyTorch and ONNX (the filter is not flipped)."""

import math
import warnings
from typing import Any, NamedTuple

from course.ops.convolution import cpu_blocks, gpu_tiles, plain
from course.ops.convolution.geometry import Layout, Sizes, Window
from course.ops.convolution.packing import pack
from course.ops.epilogue import Epilogue
from course.ops.padding import pad_zeros
from course.ops.products.op import product
from course.runtime.annotations import Array
from course.runtime.arguments import Input, deliver, floats, output, whole_number
from course.runtime.backend import current
from course.runtime.binding import Kernel
from course.runtime.dtypes import fill, zeros
from course.runtime.ladder import Rung, ladder
from course.runtime.launch import is_short_enough, launch, refuse_long_threads, stretches
from course.runtime.recording import not_recording
from course.runtime.swapping import swapped
from course.runtime.tensor import Tensor, empty

MOST_PATCH_VALUES = 1 << 26  # im2col's copy is made for a few images at a time
FEWEST_FILTERS = 4  # in a group; with fewer, most of a register block would be zeros


class Job(NamedTuple):
    """One call, checked, as a rung receives it."""

    x: Tensor
    weight: Tensor
    packed: Tensor | None  # the filters as the tuned kernels read them, if already made
    out: Tensor
    layout: Layout
    window: Window
    epilogue: Epilogue

    def finish(self) -> None:
        self.epilogue.apply(self.out, self.out.shape[1], math.prod(self.out.shape[2:]))


def _direct_steps(weight: Tensor) -> int:
    return (weight.shape[1] + 3) * weight.shape[2] * (weight.shape[3] + 1)


def _direct(job: Job) -> None:
    """One thread for each output, straight from the definition."""
    refuse_long_threads("direct", job.out.size, _direct_steps(job.weight))
    launch(plain.direct, job.x, job.weight, job.out, *job.window[:6])
    job.finish()


def _im2col(job: Job) -> None:
    """Copy every window into a column of a matrix, and let the tuned matmul do the rest."""
    n, plane = job.layout, math.prod(job.out.shape[2:])
    weights = job.weight.reshape(n.groups, n.group_outputs, -1)
    inner, out = weights.shape[2], job.out.reshape(n.images, -1, plane)
    filters = empty(weights.shape[1:])
    for group in range(n.groups):
        launch(plain.copy_group, weights, filters, group)
        for first, last in stretches(n.images, max(1, MOST_PATCH_VALUES // (inner * plane))):
            patches = empty((inner, (last - first) * plane))
            launch(plain.gather_patches, job.x, patches, first, group, n, job.window)
            products = product(filters, patches, None, None, Epilogue())
            launch(
                plain.scatter_products, products.reshape(len(filters), -1, plane), out, first, group
            )
    job.finish()


def _tiled(job: Job) -> None:
    """Sums in registers, as in the tuned matmul, but read from the image: no windows are copied."""
    _fused(job._replace(epilogue=Epilogue()))
    job.finish()


def _fused(job: Job) -> None:
    """Adds the bias and the residual and applies ReLU before the sums leave the registers."""
    on_gpu = current().is_gpu
    if on_gpu and not gpu_tiles.fits(job.layout, job.window):
        _im2col(job)  # large filters or strides, or very wide images
        return
    panels = pack(job.weight, job.layout.groups) if job.packed is None else job.packed
    convolve = gpu_tiles.convolve if on_gpu else cpu_blocks.convolve
    convolve(job.x, panels, job.out, job.layout, job.window, job.epilogue)


@ladder(
    Rung("direct", _direct), Rung("im2col", _im2col), Rung("tiled", _tiled), Rung("fused", _fused)
)
def conv2d(
    x: Input,
    weight: Input,
    bias: Input | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    version: str | None = None,
) -> Any:
    """Convolve images with filters of shape outputs × (C / groups) × height × width.

    stride and dilation are a number or (y, x); padding may also be (top, left, bottom, right).
    """
    convolution = Convolution(weight, bias, stride, padding, dilation, groups)
    return deliver(convolution(floats(x, "x", ndim=4), version=version), x, weight, bias)


class Convolution:
    """A convolution whose filters are uploaded and packed once, for many calls.

    It computes conv2d(x) + bias + residual, then ReLU if asked for.
    """

    def __init__(
        self,
        weight: Input,
        bias: Input | None = None,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        relu: bool = False,
    ) -> None:
        self._weight = floats(weight, "weight", ndim=4)
        self._bias = None if bias is None else floats(bias, "bias", ndim=1)
        self._window = Window.of(stride, padding, dilation)
        self._groups = whole_number(groups, "groups", least=1)
        self._relu = bool(relu)
        shape = self._weight.shape
        if 0 in shape[2:]:
            raise ValueError(f"weight has shape {shape}, but a filter must be at least 1 × 1")
        if shape[0] % self._groups:
            raise ValueError(f"groups is {groups}, but must divide weight's {shape[0]} filters")
        if self._bias is not None and self._bias.shape != shape[:1]:
            raise ValueError(f"bias has shape {self._bias.shape}, but must have {shape[:1]}")
        # A Tensor's values may change between calls, so it is packed at each.
        self._packed: Tensor | None = None
        if self._weight.size and not isinstance(weight, Tensor) and not self._has_few_filters():
            with not_recording():
                self._packed = pack(self._weight, self._groups)

    def output_shape(self, x_shape: tuple[int, ...]) -> tuple[int, int, int, int]:
        outputs, inputs, *filter_size = self._weight.shape
        if len(x_shape) != 4 or x_shape[1] != inputs * self._groups:
            raise ValueError(
                f"x has shape {x_shape}, but must be N × {inputs * self._groups} × H × W, "
                f"as weight has shape {self._weight.shape} and groups is {self._groups}"
            )
        height, width = self._window.positions(x_shape[2:], filter_size)
        if min(height, width) < 1:
            raise ValueError(
                f"x has shape {x_shape}, but with its padding must be as large as the "
                f"{filter_size[0]} × {filter_size[1]} filter with its dilation"
            )
        return x_shape[0], outputs, height, width

    def __call__(
        self,
        x: Input,
        residual: Input | None = None,
        out: Tensor | Array | None = None,
        version: str | None = None,
    ) -> Any:
        images = floats(x, "x", ndim=4)
        shape = self.output_shape(images.shape)
        added = None if residual is None else floats(residual, "residual")
        if added is not None and added.shape != shape:
            raise ValueError(f"residual has shape {added.shape}, but must have {shape}")
        result = output(out, shape, apart_from=(images, added, self._weight, self._bias))
        rung = conv2d.rung(self._fastest(result) if version is None else version)
        epilogue = Epilogue(self._bias, added, self._relu)
        if not (images.size and result.size):
            epilogue.apply(fill(result, 0), shape[1], shape[2] * shape[3])
        else:
            layout = Layout.of(images.shape, self._weight.shape, shape)
            job = Job(images, self._weight, self._packed, result, layout, self._window, epilogue)
            student = swapped("conv2d") if version is None else None
            if student and _fits_exercise(job):
                _run_student(student, job)
            else:
                rung.run(job)
        return deliver(result, x, residual, out=out)

    def _has_few_filters(self) -> bool:
        return len(self._weight) // self._groups < FEWEST_FILTERS

    def _fastest(self, out: Tensor) -> str:
        if swapped("matmul") and self._groups == 1:
            return "im2col"  # so that a student's matmul carries the convolutions too
        short = is_short_enough(out.size, _direct_steps(self._weight))
        return "direct" if self._has_few_filters() and short else "fused"


def _fits_exercise(job: Job) -> bool:
    w = job.window
    fits = job.layout.groups == w.dilation_y == w.dilation_x == 1 and w.stride_y == w.stride_x
    if not fits:
        warnings.warn(
            "a convolution with groups, dilation or two different strides stays with the library: "
            "your conv2d has no parameters for them",
            stacklevel=2,
        )
    return fits


def _run_student(kernel: Kernel, job: Job) -> None:
    w, x, padding = job.window, job.x, job.window.top
    if not w.top == w.left == w.bottom == w.right:
        x, padding = pad_zeros(x, w.top, w.left, w.bottom, w.right), 0
    bias = zeros((len(job.weight),)) if job.epilogue.bias is None else job.epilogue.bias
    launch(kernel, x, job.weight, bias, fill(job.out, 0), w.stride_y, padding)
    job._replace(epilogue=job.epilogue._replace(bias=None)).finish()
