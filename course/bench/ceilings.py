"""Measure the two things that limit every kernel: memory bandwidth and arithmetic."""

from collections.abc import Callable

import taichi as ti

from course import ops
from course.bench.results import Roofline
from course.runtime.annotations import Octets, Quads
from course.runtime.backend import current
from course.runtime.binding import long_tasks, simd
from course.runtime.dtypes import zeros
from course.runtime.launch import launch
from course.runtime.timing import sample

CHAINS = 10  # independent multiply-adds, so that none waits for the one before
ROUNDS = 1000
SAMPLES = 5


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


def _least_seconds(job: Callable[[], object], calls: int) -> float:
    job()
    return min(sample(job, calls) for _ in range(SAMPLES))


def roofline() -> Roofline:
    """Measure this device. A ceiling is the best sample seen, not the median."""
    backend = current()
    real_gpu = backend.real_gpu
    calls = 40 if real_gpu else 1  # so that the wait at the end of a sample hardly counts
    stream = zeros(((512 if real_gpu else 128) << 16, 4))  # MB; several times any cache
    numbers = zeros((1 << 19 if real_gpu else 1 << 12, 8))
    bandwidth = 2 * stream.nbytes / _least_seconds(lambda: launch(_stream, stream, 0.5), calls)
    if not backend.software:  # some devices read faster than they read and write
        reading = _least_seconds(lambda: ops.sum(stream.reshape(-1, 1 << 14), axis=1), calls)
        bandwidth = max(bandwidth, stream.nbytes / reading)
    computing = _least_seconds(lambda: launch(_multiply_add, numbers, 0.5, ROUNDS), calls)
    return Roofline(bandwidth, 2 * numbers.size * CHAINS * ROUNDS / computing, str(backend))
