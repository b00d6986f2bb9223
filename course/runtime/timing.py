"""An honest timer: warm up, wait for the device, and take the median."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

from course.runtime.arguments import whole_number
from course.runtime.backend import current, sync

# Seconds; a quicker job is repeated within each sample. The wait for a GPU can itself take 2 ms.
CPU_SAMPLE, GPU_SAMPLE = 2e-3, 30e-3
MOST_CALLS = 1000


@dataclass(frozen=True)
class Timing:
    """Seconds for one call, in each sample, and where they were measured."""

    samples: tuple[float, ...]
    device: str

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def spread(self) -> float:
        """Half the distance from the fastest sample to the slowest, as a share of the median."""
        return (max(self.samples) - min(self.samples)) / 2 / self.median

    def __repr__(self) -> str:
        return f"{format_seconds(self.median)} ± {self.spread:.0%} on {self.device}"


def format_seconds(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    value = seconds * scale
    return f"{value:.{2 if value < 10 else 1 if value < 100 else 0}f} {unit}"


def sample(job: Callable[[], object], calls: int, wait: Callable[[], object] = sync) -> float:
    """Seconds for one call. A launch only queues work, so the clock stops after `wait`."""
    wait()
    start = time.perf_counter()
    for _ in range(calls):
        job()
    wait()
    return (time.perf_counter() - start) / calls


def calls_to_fill(
    seconds: float, job: Callable[[], object], wait: Callable[[], object] = sync
) -> int:
    """A few quick calls are mostly the wait after them, so estimate again until it settles."""
    calls = 1
    while True:
        enough = max(1, min(MOST_CALLS, int(seconds / max(sample(job, calls, wait), 1e-9))))
        if enough < 2 * calls:
            return enough
        calls = enough


def measure(job: Callable[[], object], *, repeats: int = 7) -> Timing:
    """Time `job()`. The first call, which compiles the kernels, is not counted."""
    repeats = whole_number(repeats, "repeats", least=1)
    job()
    calls = calls_to_fill(GPU_SAMPLE if current().real_gpu else CPU_SAMPLE, job)
    return Timing(tuple(sample(job, calls) for _ in range(repeats)), str(current()))
