"""General ops. Each is a Taichi kernel on every backend, with a NumPy reference beside it."""

from course.ops.convolution.op import Convolution, conv2d
from course.ops.products.op import linear, matmul
from course.ops.softmaxes import softmax
from course.ops.sums import sum
from course.ops.transposing import transpose

__all__ = ["Convolution", "conv2d", "linear", "matmul", "softmax", "sum", "transpose"]
