"""Submit Taichi's launches to Vulkan's driver ourselves, and keep them to submit again.

Taichi records each launch afresh, and holds it back until a wait, so host and device take turns.
Its wait also makes and destroys objects that cost more than most kernels. So we let it record a
launch once, into a command buffer that we then take. Repeating that is one call of the driver.
"""

import contextlib
import ctypes
import functools
import time
from collections.abc import Callable, Hashable, Sequence
from ctypes import POINTER, byref, c_uint, c_uint64, c_void_p, pointer
from typing import Any

import taichi as ti

from course._taichi.commands import Commands, Recorder
from course._taichi.launching import compile_kernel
from course._taichi.runtime import Runtime, taking_turns

MOST_KEPT = 1024  # launches, of 33 KB each on NVIDIA; a step of training has a few hundred
POLL_SECONDS = 2e-3  # then a wait puts the thread to sleep; waking takes as long as a small kernel

SUBMIT_INFO, FENCE_INFO, BEGIN_INFO = 4, 8, 42  # the driver's numbers for types of structure,
SIMULTANEOUS_USE = 4  # for a flag,
NOT_READY, OUT_OF_MEMORY = 1, (-1, -2)  # and for statuses
FOREVER = c_uint64(-1)


class _SubmitInfo(ctypes.Structure):
    _fields_ = (
        ("type", c_uint),
        ("_", c_void_p * 4),  # no extension, and no semaphores to wait for
        ("count", c_uint),
        ("buffers", POINTER(c_void_p)),
        ("_", c_void_p * 2),  # nor to signal
    )


class _Info(ctypes.Structure):
    _fields_ = (("type", c_uint), ("_", c_void_p), ("flags", c_uint), ("_", c_void_p))


@functools.cache
def _driver() -> ctypes.CDLL:
    """A queue takes one call at a time. Taichi sees to that by holding the GIL, and so do we."""
    return ctypes.PyDLL("libvulkan.so.1")


def _call(function: str, *arguments: Any) -> None:
    if status := getattr(_driver(), function)(*arguments):
        error = MemoryError if status in OUT_OF_MEMORY else RuntimeError
        raise error(f"{function} failed with Vulkan's status {status}")


class _Fence:
    """Tells the host when a queue has finished its work."""

    def __init__(self, device: c_void_p, queue: c_void_p) -> None:
        self._device, self._queue, self._handle = device, queue, c_void_p()
        _call("vkCreateFence", device, byref(_Info(type=FENCE_INFO)), None, byref(self._handle))

    def wait(self) -> None:
        status = functools.partial(_driver().vkGetFenceStatus, self._device, self._handle)
        deadline = time.perf_counter() + POLL_SECONDS
        _call("vkResetFences", self._device, 1, byref(self._handle))
        _call("vkQueueSubmit", self._queue, 0, None, self._handle)
        try:
            while status() == NOT_READY and time.perf_counter() < deadline:
                pass
        finally:  # even after an interrupt, since a fence that is in use cannot be reset
            _call("vkWaitForFences", self._device, 1, byref(self._handle), True, FOREVER)

    def destroy(self) -> None:
        _driver().vkDestroyFence(self._device, self._handle, None)


@ti.kernel
def _nothing():
    pass


class Queue(Runtime):
    """A Runtime on Vulkan whose launches can be repeated. They keep their order with Taichi's."""

    def __init__(self, lock: Any) -> None:
        """Callers hold `lock`. It keeps other threads' launches out of a buffer that we keep."""
        super().__init__()
        self._recorder, self._nothing = Recorder(self), compile_kernel(_nothing, ())
        self._kept: dict[Hashable, Commands] = {}
        self._kept_launches = 0
        self._seen: set[Hashable] = set()
        self._spent: list[Commands] = []  # to destroy after the next wait
        self._fence: _Fence | None = None
        self._taichi_has_launched = True  # since its last wait, at which it tidies up
        self._ending = contextlib.ExitStack()
        self._ending.enter_context(taking_turns(lock))
        self._ending.callback(self._close)
        self.before_end(self._ending.close)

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
        if self._taichi_has_launched or self._recorder.pending() or not self._fence:
            super().synchronize()  # it waits for the whole queue, and so for ours too
            self._taichi_has_launched = False
        else:
            self._fence.wait()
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

    def _close(self) -> None:
        self.forget()
        if fence := self._fence:
            self._fence = None
            fence.destroy()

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
        info = _Info(type=BEGIN_INFO, flags=SIMULTANEOUS_USE)
        _call("vkBeginCommandBuffer", commands.buffer, byref(info))
        return commands

    def _submit(self, commands: Commands) -> None:
        self._fence = self._fence or _Fence(commands.device, commands.queue)
        info = _SubmitInfo(type=SUBMIT_INFO, count=1, buffers=pointer(commands.buffer))
        _call("vkQueueSubmit", commands.queue, 1, byref(info), None)
