"""The first two convolutions: straight from the definition, and as a matrix product."""

import taichi as ti

from course.ops.convolution.geometry import LayoutStruct, WindowStruct
from course.runtime.annotations import Floats3, Images, Matrix


@ti.kernel
def direct(
    x: Images,
    weight: Images,
    out: Images,
    stride_y: ti.i32,
    stride_x: ti.i32,
    dilation_y: ti.i32,
    dilation_x: ti.i32,
    top: ti.i32,
    left: ti.i32,
):
    for image, output, row, column in out:
        inputs = weight.shape[1]
        group = output // (out.shape[1] // (x.shape[1] // inputs))
        total = 0.0
        for u in range(weight.shape[2]):
            for v in range(weight.shape[3]):
                i, j = (
                    row * stride_y + u * dilation_y - top,
                    column * stride_x + v * dilation_x - left,
                )
                if 0 <= i < x.shape[2] and 0 <= j < x.shape[3]:
                    for c in range(inputs):
                        total += x[image, group * inputs + c, i, j] * weight[output, c, u, v]
        out[image, output, row, column] = total


@ti.kernel
def gather_patches(
    x: Images, patches: Matrix, first: ti.i32, group: ti.i32, n: LayoutStruct, w: WindowStruct
):
    """im2col: column p lists all that a filter sees at output pixel p, from image `first` on."""
    for k, pixel in patches:
        taps, plane = n.filter_height * n.filter_width, n.out_height * n.out_width
        c, u, v = k // taps, k % taps // n.filter_width, k % n.filter_width
        i = pixel % plane // n.out_width * w.stride_y + u * w.dilation_y - w.top
        j = pixel % n.out_width * w.stride_x + v * w.dilation_x - w.left
        value = 0.0
        if 0 <= i < n.height and 0 <= j < n.width:
            value = x[first + pixel // plane, group * n.group_inputs + c, i, j]
        patches[k, pixel] = value


@ti.kernel
def scatter_products(products: Floats3, out: Floats3, first: ti.i32, group: ti.i32):
    """The product has the filters as its first axis; the output has the images."""
    for output, image, place in products:
        channel = group * products.shape[0] + output
        out[first + image, channel, place] = products[output, image, place]


@ti.kernel
def copy_group(weights: Floats3, filters: Matrix, group: ti.i32):
    for output, k in filters:
        filters[output, k] = weights[group, output, k]
