"""Measure the two things that limit every kernel: memory bandwidth and arithmetic."""

import taichi as ti

from course.bench.results import Roofline
from course.runtime.annotations import Octets, Quads
from course.runtime.backend import current
from course.runtime.binding import long_tasks, simd
from course.runtime.dtypes import zeros
from course.runtime.launch import launch
from course.runtime.timing import measure

CHAINS = 10  # independent multiply-adds, so that none waits for the one before
ROUNDS = 1000


@simd
@ti.kernel
def _stream(x: Quads, factor: ti.f32):
    for i in range(x.shape[0]):
        x[i] = x[i] * factor


@long_tasks
@simd
@ti.kernel
def _multiply_add(x: Octets, factor: ti.f32, rounds: ti.i32):
    for i in range(x.shape[0]):
        step = x[i]
        chains = [step + float(chain) for chain in ti.static(range(CHAINS))]
        for _ in range(rounds):
            for chain in ti.static(range(CHAINS)):
                chains[chain] = chains[chain] * factor + step
        for chain in ti.static(range(1, CHAINS)):
            chains[0] += chains[chain]
        x[i] = chains[0] * 1e-6


def roofline() -> Roofline:
    """Measure this device. A ceiling is the best sample seen, not the median."""
    backend = current()
    real_gpu = backend.is_gpu and not backend.software
    stream = zeros(((512 if real_gpu else 128) << 16, 4))  # MB; several times any cache
    numbers = zeros((1 << 19 if real_gpu else 1 << 12, 8))
    moving = measure(lambda: launch(_stream, stream, 0.5), repeats=5)
    computing = measure(lambda: launch(_multiply_add, numbers, 0.5, ROUNDS), repeats=5)
    return Roofline(
        bandwidth=2 * stream.nbytes / min(moving.samples),
        flops=2 * numbers.size * CHAINS * ROUNDS / min(computing.samples),
        device=str(backend),
    )
