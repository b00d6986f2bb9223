"""The sizes that define a convolution, and its definition in NumPy."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from course.runtime.annotations import Array, struct_of
from course.runtime.arguments import whole_number

Sizes: TypeAlias = int | Sequence[int]


class Window(NamedTuple):
    """How the filters move over the image."""

    stride_y: int
    stride_x: int
    dilation_y: int
    dilation_x: int
    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def of(cls, stride: Sizes, padding: Sizes, dilation: Sizes) -> "Window":
        return cls(
            *_spread(stride, "stride", 2, least=1),
            *_spread(dilation, "dilation", 2, least=1),
            *_spread(padding, "padding", 4, least=0),
        )

    def positions(self, image: Sequence[int], filter_size: Sequence[int]) -> tuple[int, int]:
        """The height and width of the output."""
        room_y = self.top + image[0] + self.bottom - (filter_size[0] - 1) * self.dilation_y - 1
        room_x = self.left + image[1] + self.right - (filter_size[1] - 1) * self.dilation_x - 1
        return room_y // self.stride_y + 1, room_x // self.stride_x + 1


class Layout(NamedTuple):
    """The shapes of input, filters and output, for the kernels that index flat arrays."""

    images: int
    groups: int
    group_inputs: int  # channels that one filter sees
    group_outputs: int
    height: int
    width: int
    filter_height: int
    filter_width: int
    out_height: int
    out_width: int

    @classmethod
    def of(cls, x: Sequence[int], weight: Sequence[int], out: Sequence[int]) -> "Layout":
        groups = x[1] // weight[1]
        return cls(x[0], groups, weight[1], out[1] // groups, *x[2:], *weight[2:], *out[2:])


if TYPE_CHECKING:
    WindowStruct: TypeAlias = Any
    LayoutStruct: TypeAlias = Any
else:
    WindowStruct, LayoutStruct = struct_of(Window), struct_of(Layout)


def _spread(value: Sizes, name: str, count: int, least: int) -> list[int]:
    """One number for all sides, or (y, x), or as many as `count`."""
    sizes = list(value) if isinstance(value, Sequence | np.ndarray) else [value]
    if isinstance(value, str) or len(sizes) not in (1, 2, count):
        forms = "a number or (y, x)" + " or (top, left, bottom, right)" * (count == 4)
        raise ValueError(f"{name} is {value!r}, but must be {forms}")
    return [whole_number(size, name, least) for size in sizes] * (count // len(sizes))


def reference(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Array:
    """Each tap of the filters multiplies a shifted copy of the padded image."""
    w = Window.of(stride, padding, dilation)
    (images, channels), outputs = x.shape[:2], len(weight)
    height, width = w.positions(x.shape[2:], weight.shape[2:])
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (w.top, w.bottom), (w.left, w.right)])
    out = np.zeros((images, groups, outputs // groups, height * width))
    for u, v in np.ndindex(*weight.shape[2:]):
        seen = padded[:, :, u * w.dilation_y :: w.stride_y, v * w.dilation_x :: w.stride_x]
        seen = seen[:, :, :height, :width].reshape(
            images, groups, channels // groups, height * width
        )
        out += weight[:, :, u, v].reshape(groups, outputs // groups, channels // groups) @ seen
    shift = 0 if bias is None else np.reshape(bias, (-1, 1, 1))
    return out.reshape(images, outputs, height, width) + shift
