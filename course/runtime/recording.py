"""Record the launches of a step once, then replay them without the Python around them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral

from course.runtime.backend import session
from course.runtime.binding import Batch, Launch, joined
from course.runtime.cuda import Graph
from course.runtime.memory import Buffer, Lender, Pool

_active: ContextVar["Recording | None"] = ContextVar("recording", default=None)


class Recording:
    """A sequence of launches. It holds on to the Tensors that they use."""

    def __init__(self) -> None:
        self._session = session()
        self._launches: list[Launch] = []
        self._checks: list[Callable[[], None]] = []
        self._lender: Lender | None = None
        self._counters: list[tuple[Callable[[int], object], int]] = []  # and how often in a pass
        self._has_run = False
        self._steps: list[Launch | Graph | Batch] | None = None

    def __len__(self) -> int:
        return len(self._launches)

    def __repr__(self) -> str:
        return f"Recording({len(self)} launches on {self._session.backend.name})"

    def run(self, times: int = 1) -> None:
        """Replay. Each pass sees what the last one wrote, and what `Tensor.write` has put in."""
        if not isinstance(times, Integral) or times < 0:
            raise ValueError(f"times is {times!r}, but must be a whole number from 0")
        if not self._session.alive:
            raise ValueError(
                f"this step was recorded on {self._session.backend.name} before the backend was "
                "changed or restarted; record it again"
            )
        outer = _active.get()
        if outer is self:
            raise ValueError("a step can run only after its `with course.record()` block")
        if outer is not None:
            outer._launches += self._launches * times
            outer._checks += self._checks
            outer._counters += [(count, often * times) for count, often in self._counters]
            return
        for check in self._checks:
            check()
        for _ in range(times):
            for step in self._fastest_form():
                step.run()
            self._has_run = True
            for count, often in self._counters:
                count(often)

    def _fastest_form(self) -> Sequence[Launch | Graph | Batch]:
        """Joined from the second pass on: by then the driver has every kernel."""
        if self._steps is None and self._has_run:
            self._steps = joined(self._launches)
        return self._steps or self._launches


@contextmanager
def record() -> Iterator[Recording]:
    """Inside the block, ops on Tensors are checked and recorded, not run.

    >>> with course.record() as step:
    ...     course.ops.matmul(a, b, out=c)
    >>> step.run(times=100)
    """
    recording = Recording()
    token = _active.set(recording)
    try:
        yield recording
    finally:
        if recording._lender:
            recording._lender.close()
        _active.reset(token)


@contextmanager
def not_recording() -> Iterator[None]:
    """Run launches at once even inside `record`: for set-up that is done only once."""
    token = _active.set(None)
    try:
        yield
    finally:
        _active.reset(token)


def is_recording() -> bool:
    return _active.get() is not None


def submit(launch: Launch) -> None:
    """Run the launch, or add it to the recording."""
    if (recording := _active.get()) is None:
        launch.run()
    else:
        recording._launches.append(launch)


def reuse_memory() -> None:
    """From here on, let the recording in progress reuse the memory of Tensors that are gone.

    A step of training then needs no more memory recorded than it does as a plain loop.
    """
    if (recording := _active.get()) is not None and recording._lender is None:
        recording._lender = Lender()


def take_memory(pool: Pool, nbytes: int) -> Buffer:
    """For a Tensor that launches will fill."""
    recording = _active.get()
    if recording is None:
        return pool.take(nbytes)
    buffer = recording._lender.take(pool, nbytes) if recording._lender else pool.take(nbytes)
    buffer.filled_by_replay = True
    return buffer


def before_replay(check: Callable[[], None]) -> None:
    """Have the recording in progress call `check` at the start of every `run`."""
    recording = _active.get()
    assert recording is not None
    recording._checks.append(check)


def each_run(count: Callable[[int], object]) -> None:
    """Call `count(1)` now; or, in a recording, tell `count` of each pass that gets this far."""
    if (recording := _active.get()) is None:
        count(1)
    else:
        recording._counters.append((count, 1))
