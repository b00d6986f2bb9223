"""Device memory: untyped blocks, kept for reuse because asking the driver is slow."""

import bisect
import functools
import math
import re
from collections import defaultdict, deque
from pathlib import Path
from time import monotonic
from typing import Any
from weakref import WeakSet

from course._taichi.runtime import Runtime
from course.runtime.sizes import ceil_div

SMALLEST_BLOCK = 256
SIZES_PER_DOUBLING = 8  # so a block is at most an eighth larger than was asked for
MOST_SPARE_BYTES = 256 << 20  # beyond the most that was in use in the last RECENT_SECONDS
RECENT_SECONDS = 10
LARGE_BLOCK = 16 << 20
MEMINFO = Path("/proc/meminfo")


@functools.lru_cache(maxsize=256)
def block_size(nbytes: int) -> int:
    """Round up to one of few sizes, so that similar requests can share a block."""
    step = max(SMALLEST_BLOCK, (1 << nbytes.bit_length()) // (2 * SIZES_PER_DOUBLING))
    return max(1, ceil_div(nbytes, step)) * step


def room_on_host(held_bytes: int) -> float:
    """Linux grants memory that it does not have, and kills the process that then uses it."""
    if not MEMINFO.exists():
        return math.inf
    kilobytes = {
        name: int(size) for name, size in re.findall(r"(\w+): +(\d+)", MEMINFO.read_text())
    }
    free = 1024 * (kilobytes["MemAvailable"] + kilobytes["SwapFree"])
    total = 1024 * (kilobytes["MemTotal"] + kilobytes["SwapTotal"])
    return min(free, total - held_bytes)  # a block that is not yet written still counts as free


class Buffer:
    """A block in use. It goes back to the pool when the last Tensor that views it is gone.

    Kernels run in the order of their launches, so the next owner cannot overtake a queued kernel.
    """

    lasting: "Buffer | None" = None  # of a loan: the Buffer that recorded launches hold
    span: range | None = None  # its addresses, once another library has them too
    filled_by_replay = False  # made in a recording, so it holds garbage until that runs
    changes = 0  # how often its values have been replaced

    def __init__(self, pool: "Pool | Lender", block: Any, nbytes: int) -> None:
        self.pool, self.block, self.nbytes = pool, block, nbytes
        self.index_ranges: dict[Any, tuple[int, int]] = {}  # kept by `arguments.check_indices`

    def mark_changed(self) -> None:
        self.changes += 1
        self.index_ranges.clear()

    def overlaps(self, other: "Buffer") -> bool:
        if self.span is None or other.span is None:
            return other is self
        return max(self.span.start, other.span.start) < min(self.span.stop, other.span.stop)

    def __del__(self) -> None:
        self.pool.returned.append((self.lasting or self.block, self.nbytes))  # on any thread


class Lender:
    """Memory for the values inside one recording.

    A recorded launch holds its Buffers, so they never go back to the pool. So a Tensor gets only a
    loan of one. When the loan ends, a later value of the same recording can have the block.
    """

    def __init__(self) -> None:
        self._spare: defaultdict[int, list[Buffer]] = defaultdict(list)
        self.returned: deque[tuple[Any, int]] = deque()

    def take(self, pool: "Pool", nbytes: int) -> Buffer:
        while self.returned:
            lasting, size = self.returned.popleft()
            self._spare[size].append(lasting)
        spare = self._spare[block_size(nbytes)]
        lasting = spare.pop() if spare else pool.take(nbytes)
        loan = Buffer(self, lasting.block, lasting.nbytes)
        loan.lasting = lasting
        return loan

    def close(self) -> None:
        """From now on, a loan that ends lets go of its block."""
        self._spare.clear()
        self.returned = deque(maxlen=0)


class Pool:
    """The blocks of one session."""

    def __init__(self, runtime: Runtime, on_host: bool) -> None:
        self._runtime, self._on_host = runtime, on_host
        self._spare: defaultdict[int, list[Any]] = defaultdict(list)
        self.returned: deque[tuple[Any, int]] = deque()
        self.held_bytes = 0  # taken from the driver: in use or spare
        self.peak_bytes = 0  # the most that it has been
        self._busiest = 0, monotonic()  # the most bytes in use recently, and when
        self.lent: WeakSet[Any] = WeakSet()  # to other libraries, through DLPack

    @property
    def used_bytes(self) -> int:
        return self.held_bytes - self._spare_bytes()

    def take(self, nbytes: int) -> Buffer:
        size = block_size(nbytes)
        self._collect()
        spare = self._spare.get(size)
        return Buffer(self, spare.pop() if spare else self._allocate(size), size)

    def release_spare(self) -> None:
        """Give the driver every block that no Tensor uses."""
        self._collect()
        self._runtime.synchronize()
        for size, blocks in self._spare.items():
            for block in blocks:
                self._runtime.free(block)
                self.held_bytes -= size
        self._spare.clear()

    def _collect(self) -> None:
        """In a fixed order, so that each pass of a loop makes the very launches of the last."""
        while self.returned:
            block, size = self.returned.popleft()
            bisect.insort(self._spare[size], block, key=id)

    def _spare_bytes(self) -> int:
        self._collect()
        return sum(size * len(blocks) for size, blocks in self._spare.items())

    def _allocate(self, size: int) -> Any:
        """A step of training frees nearly all that it took, and the next step wants it again."""
        used, now = self.used_bytes, monotonic()
        if used > self._busiest[0] or now - self._busiest[1] > RECENT_SECONDS:
            self._busiest = used, now
        if self.held_bytes - self._busiest[0] > MOST_SPARE_BYTES:
            self.release_spare()
        block = self._ask_driver(size)
        if block is None and self._spare_bytes():
            self.release_spare()
            block = self._ask_driver(size)
        if block is None:
            raise MemoryError(
                f"the device is out of memory: it has no {size / 2**20:,.0f} MB to add to the "
                f"{self.held_bytes / 2**20:,.0f} MB that Tensors use"
            )
        self.held_bytes += size
        self.peak_bytes = max(self.peak_bytes, self.held_bytes)
        return block

    def _ask_driver(self, size: int) -> Any:
        if self._on_host and size >= LARGE_BLOCK and size > room_on_host(self.held_bytes):
            return None
        return self._runtime.allocate(size)
