"""General ops. Each is a Taichi kernel on every backend, with a NumPy reference beside it."""

from course.ops.batched_products import batched_matmul
from course.ops.convolution.op import Convolution, conv2d
from course.ops.layout import concatenate, gather, permute
from course.ops.pointwise import elementwise, relu
from course.ops.pooling import pool2d
from course.ops.products.op import linear, matmul
from course.ops.reductions import reduce
from course.ops.softmaxes import softmax
from course.ops.sums import sum
from course.ops.transposing import transpose

__all__ = [
    "Convolution",
    "batched_matmul",
    "concatenate",
    "conv2d",
    "elementwise",
    "gather",
    "linear",
    "matmul",
    "permute",
    "pool2d",
    "reduce",
    "relu",
    "softmax",
    "sum",
    "transpose",
]
