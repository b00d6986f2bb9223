"""Start Taichi without harm to the process, and hold the program that it makes."""

import atexit
import contextlib
import ctypes
import gc
import io
import itertools
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import taichi as ti
from taichi.lang import impl

_unused_stack_sizes = itertools.count(1)


class Runtime:
    """The start of Taichi that is current when this is made. A `ti.init` or `ti.reset` ends it."""

    def __init__(self) -> None:
        self._runtime = impl.get_runtime()
        self._addresses: dict[Any, int] = {}

    @property
    def prog(self) -> Any:
        """Never keep it: a program that is destroyed late frees the next one's memory."""
        return self._runtime.prog

    @property
    def alive(self) -> bool:
        return self._runtime.prog is not None

    def was_started_with(self, **settings: Any) -> bool:
        """Whether it is alive, and has these arguments of `ti.init`."""
        if not self.alive:
            return False
        config = self.prog.config()
        return all(getattr(config, name) == value for name, value in settings.items())

    def before_end(self, tidy: Callable[[], None]) -> None:
        """Call `tidy` while the device is still there: before a `ti.init`, `ti.reset` or exit."""
        end = self._runtime.clear

        def tidy_and_end() -> None:
            atexit.unregister(tidy)
            self._runtime.clear = end
            tidy()
            end()

        atexit.register(tidy)
        self._runtime.clear = tidy_and_end

    def synchronize(self) -> None:
        self._runtime.prog.synchronize()

    def allocate(self, nbytes: int) -> Any:
        """An untyped block of device memory, or None if the driver has no room."""
        try:
            return self.prog.create_ndarray(ti.u32, (nbytes // 4,))
        except RuntimeError:
            return None

    def address(self, block: Any) -> int:
        """Where a block lies, on CUDA or the CPU."""
        if block not in self._addresses:
            self._addresses[block] = self.prog.get_ndarray_data_ptr_as_int(block)
        return self._addresses[block]

    def free(self, block: Any) -> None:
        self._addresses.pop(block, None)
        self.prog.delete_ndarray(block)

    def launch(self, code: Any, context: Any) -> None:
        self._runtime.prog.launch_kernel(code, context)


def start(**settings: Any) -> Runtime:
    """`ti.init`, but silent, with no fallback, and with the user's arithmetic left as it was."""
    if Runtime().alive:
        _expire_arrays()
    stray = os.environ.pop("TI_ARCH", None)  # it would override us, or abort the process
    try:
        with _keeping_float_mode(), contextlib.redirect_stdout(io.StringIO()):
            ti.init(enable_fallback=False, **settings)
    finally:
        if stray is not None:
            os.environ["TI_ARCH"] = stray
    return Runtime()


def choose_vulkan_device(index: int) -> None:
    """For the next start. Taichi reads $TI_VISIBLE_DEVICE only once in a process."""
    ti._lib.core.set_vulkan_visible_device(str(index))


@contextlib.contextmanager
def replaced(owner: Any, **attributes: Any) -> Iterator[None]:
    """Give a module or a configuration of Taichi's these attributes, for the block only."""
    usual = {name: getattr(owner, name) for name in attributes}
    try:
        for name, value in attributes.items():
            setattr(owner, name, value)
        yield
    finally:
        for name, value in usual.items():
            setattr(owner, name, value)


def compiling_afresh() -> contextlib.AbstractContextManager[None]:
    """In this block, a kernel's first launch compiles it, and loads nothing from a cache.

    The caches are keyed by the code and the settings, so we vary a setting that only automatic
    differentiation uses, and keep the result off the disk.
    """
    config = impl.current_cfg()
    return replaced(config, offline_cache=False, ad_stack_size=next(_unused_stack_sizes))


@contextlib.contextmanager
def _keeping_float_mode() -> Iterator[None]:
    """Taichi, as it starts, tells the calling thread to round every subnormal float to zero.

    NumPy shares that thread. No launch sets the mode again, so we undo it once.
    """
    c_library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    mode = ctypes.create_string_buffer(64)  # room for any platform's fenv_t
    c_library.fegetenv(mode)
    try:
        yield
    finally:
        c_library.fesetenv(mode)


class _Expired:
    """What a user's `ti.ndarray` or `ti.field` becomes when its memory goes."""

    def _refuse(self, *_: object) -> NoReturn:
        raise _ExpiredError(
            "this Taichi array was made before the backend was changed, and its memory is gone; "
            "make it again"
        )

    __getattr__ = __getitem__ = __setitem__ = _refuse


class _ExpiredError(ValueError, AttributeError):
    """An AttributeError too, for `hasattr` and for the tools that inspect every variable."""


def _expire_arrays() -> None:
    """After a restart, using one would crash, and collecting one could free a new array.

    Taichi keeps no list of them, and they may be older than our import, so only the garbage
    collector knows them all.
    """
    for thing in gc.get_objects():
        if issubclass(type(thing), ti.Ndarray | ti.Field):
            vars(thing).clear()
            thing.__class__ = _Expired
