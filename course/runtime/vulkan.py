"""Submit Taichi's launches to Vulkan's driver ourselves, and keep them to submit again.

Taichi records each launch afresh, and holds it back until a wait, so host and device take turns.
Its wait also makes and destroys objects that cost more than most kernels. So we let it record a
launch once, into a command buffer that we then take. Repeating that is one call of the driver.
"""

import ctypes
import functools
from collections.abc import Callable, Hashable, Sequence
from ctypes import POINTER, byref, c_uint, c_void_p, pointer
from typing import Any

import taichi as ti

from course._taichi.commands import Commands, Recorder
from course._taichi.launching import compile_kernel
from course._taichi.runtime import Runtime

MOST_KEPT = 1024  # launches, of 33 KB each on NVIDIA; a step of training has a few hundred
SUBMIT_INFO, BEGIN_INFO = 4, 42  # the driver's numbers for two types,
SIMULTANEOUS_USE = 4  # for a flag,
OUT_OF_MEMORY = -1, -2  # and for a status, on the host and on the device


class _SubmitInfo(ctypes.Structure):
    _fields_ = (
        ("type", c_uint),
        ("_", c_void_p * 4),  # no extension, and no semaphores to wait for
        ("count", c_uint),
        ("buffers", POINTER(c_void_p)),
        ("_", c_void_p * 2),  # nor to signal
    )


class _BeginInfo(ctypes.Structure):
    _fields_ = (("type", c_uint), ("_", c_void_p), ("flags", c_uint), ("_", c_void_p))


@functools.cache
def _driver() -> ctypes.CDLL:
    """A queue takes one call at a time. Taichi sees to that by holding the GIL, and so do we."""
    return ctypes.PyDLL("libvulkan.so.1")


def _call(function: str, *arguments: Any) -> None:
    if status := getattr(_driver(), function)(*arguments):
        error = MemoryError if status in OUT_OF_MEMORY else RuntimeError
        raise error(f"{function} failed with Vulkan's status {status}")


@ti.kernel
def _nothing():
    pass


class Queue(Runtime):
    """A Runtime on Vulkan whose launches can be repeated. They keep their order with Taichi's."""

    def __init__(self) -> None:
        super().__init__()
        self._recorder, self._nothing = Recorder(self), compile_kernel(_nothing, ())
        self._kept: dict[Hashable, Commands] = {}
        self._kept_launches = 0
        self._seen: set[Hashable] = set()
        self._spent: list[Commands] = []  # to destroy after the next wait
        self._queue = c_void_p()
        self._taichi_has_launched = True  # since its last wait, at which it tidies up
        self.before_end(self.forget)

    def address(self, block: Any) -> int:
        """Vulkan hides it. This number tells the blocks apart just as well."""
        return id(block)

    def launch(self, code: Any, context: Any) -> None:
        self._taichi_has_launched = True
        super().launch(code, context)

    def repeat(self, key: Hashable, launches: Sequence[Callable[[], None]]) -> None:
        """Start the launches. Once the key has come up twice, they are no longer called."""
        if key not in self._kept and self._is_new(key):
            for launch in launches:
                launch()
            return
        if earlier := self._recorder.take():
            self._taichi_has_launched = True
            self._spent.append(earlier)
            _call("vkEndCommandBuffer", earlier.buffer)
            self._submit(earlier)
        if key not in self._kept:
            if self._kept_launches + len(launches) > MOST_KEPT:
                self.forget()
            if (commands := self._record(launches)) is None:
                return
            self._kept[key] = commands
            self._kept_launches += len(launches)
        self._submit(self._kept[key])

    def synchronize(self) -> None:
        if self._taichi_has_launched or self._recorder.pending() or not self._queue:
            super().synchronize()  # it waits for the whole queue, and so for ours too
            self._taichi_has_launched = False
        else:
            _call("vkQueueWaitIdle", self._queue)
        while self._spent:
            self._spent.pop().destroy()

    def free(self, block: Any) -> None:
        if self._kept:
            self.forget()
        super().free(block)

    def forget(self) -> None:
        """Let go of every command buffer, and so of the memory that it holds."""
        kept, self._kept, self._kept_launches = self._kept, {}, 0
        self._spent += kept.values()
        self.synchronize()

    def _is_new(self, key: Hashable) -> bool:
        """Keeping a launch costs more than making it, and many never come up again."""
        if key in self._seen:
            return False
        if len(self._seen) >= MOST_KEPT:
            self._seen.clear()
        self._seen.add(key)
        return True

    def _record(self, launches: Sequence[Callable[[], None]]) -> Commands | None:
        """None if one took so long that Taichi has run them itself."""
        remaining = iter(launches)
        try:
            commands = self._begin()
            for launch in remaining:
                self._recorder.restart_clock()
                launch()
                if not self._recorder.pending():
                    break
            else:
                _call("vkEndCommandBuffer", commands.buffer)
                return self._recorder.take()
        except BaseException:
            if unfinished := self._recorder.take():
                self._spent.append(unfinished)
                _call("vkResetCommandBuffer", unfinished.buffer, 0)
            raise
        for launch in remaining:
            launch()
        return None

    def _begin(self) -> Commands:
        """Any launch has Taichi begin a buffer, but for a single use. So we begin it again."""
        while not (commands := self._recorder.pending()):
            self.launch(self._nothing.machine_code, self._nothing.context([]))
        _call("vkResetCommandBuffer", commands.buffer, 0)
        info = _BeginInfo(type=BEGIN_INFO, flags=SIMULTANEOUS_USE)
        _call("vkBeginCommandBuffer", commands.buffer, byref(info))
        return commands

    def _submit(self, commands: Commands) -> None:
        self._queue = commands.queue
        info = _SubmitInfo(type=SUBMIT_INFO, count=1, buffers=pointer(commands.buffer))
        _call("vkQueueSubmit", commands.queue, 1, byref(info), None)
