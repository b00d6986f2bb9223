"""How many workers may share the tables."""

from course.runtime.backend import current

GPU_WORKERS = 2048
WORDS_PER_WORKER = 250  # learning takes steps one after another, and a short text has few
TOLERATED_PUSH = 64.0  # measured: twice this still trains as well as one worker does


def count_workers(words: int, push: float) -> int:
    """As many as the hardware can use, and the text can stand.

    A worker computes its update from rows that others are changing. If too many push one row at
    once, each unaware of the rest, together they overshoot, just as too high a rate would. `push`
    is the sum of the rates that one worker has under way on the busiest row, on average.
    """
    backend = current()
    hardware = GPU_WORKERS if backend.is_gpu else backend.threads
    return max(1, int(min(hardware, words / WORDS_PER_WORKER, TOLERATED_PUSH / push)))
