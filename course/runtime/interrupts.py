"""Put off Ctrl-C, for work that must not be left half done."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def on_interrupt(handler: Callable[[], None]) -> Iterator[None]:
    """In this block Ctrl-C calls the handler instead. Only the main thread gets signals."""
    earlier = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(earlier):
        yield
        return
    try:
        signal.signal(signal.SIGINT, lambda *_: handler())
        yield
    finally:
        signal.signal(signal.SIGINT, earlier)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C takes effect at the end of this block."""
    pressed: list[bool] = []
    with on_interrupt(lambda: pressed.append(True)):
        yield
    if pressed:
        signal.raise_signal(signal.SIGINT)
