"""Two ways to take e^x for x ≤ 0, which is all that a stable softmax needs."""

import math

import numpy as np
import taichi as ti

LOWEST = -87.0  # below this, e^x is too small for a normal float32 and counts as 0
LOG2_E = math.log2(math.e)
EXPONENT_BIAS = 127
FRACTION_BITS = 23

# 2^f ≈ 1 + f·p(f) for |f| ≤ 1/2, to 3 parts in 10⁷. In this form e^0 is exactly 1.
_FIT = np.polynomial.Chebyshev.interpolate(lambda f: (2**f - 1) / f, 5, (-0.5, 0.5))
COEFFICIENTS = tuple(_FIT.convert(kind=np.polynomial.Polynomial).coef[::-1].tolist())


@ti.func
def builtin_exp(x: ti.f32) -> ti.f32:
    """One instruction on a GPU. On the CPU it is a call to the C library for each number."""
    return ti.select(x > LOWEST, ti.exp(x), 0.0)


@ti.func
def polynomial_exp(x: ti.f32) -> ti.f32:
    """Plain arithmetic, so a CPU can do several at once: e^x = 2^whole · 2^fraction."""
    power = x * LOG2_E
    whole = ti.cast(ti.select(x > LOWEST, power, 0.0) - 0.5, ti.i32)  # the nearest, as power ≤ 0
    fraction = power - whole
    series = COEFFICIENTS[0]
    for coefficient in ti.static(COEFFICIENTS[1:]):
        series = series * fraction + coefficient
    two_to_whole = ti.bit_cast((whole + EXPONENT_BIAS) << FRACTION_BITS, ti.f32)
    return ti.select(x > LOWEST, two_to_whole * (1 + fraction * series), 0.0)
