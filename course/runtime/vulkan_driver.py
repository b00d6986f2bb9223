"""The few calls of Vulkan's driver that we make ourselves."""

import ctypes
import functools
import time
from ctypes import POINTER, byref, c_uint, c_uint64, c_void_p, pointer
from typing import Any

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


def begin_again(buffer: c_void_p) -> None:
    """Empty a command buffer, and begin it as one that can be in the queue several times."""
    _call("vkResetCommandBuffer", buffer, 0)
    _call("vkBeginCommandBuffer", buffer, byref(_Info(type=BEGIN_INFO, flags=SIMULTANEOUS_USE)))


def end(buffer: c_void_p) -> None:
    _call("vkEndCommandBuffer", buffer)


def submit(queue: c_void_p, buffer: c_void_p) -> None:
    info = _SubmitInfo(type=SUBMIT_INFO, count=1, buffers=pointer(buffer))
    _call("vkQueueSubmit", queue, 1, byref(info), None)


class Fence:
    """Tells the host when a queue has finished its work."""

    def __init__(self, device: c_void_p, queue: c_void_p) -> None:
        self._device, self._queue, self._handle = device, queue, c_void_p()
        _call("vkCreateFence", device, byref(_Info(type=FENCE_INFO)), None, byref(self._handle))

    def wait(self) -> None:
        """If this is interrupted, wait in another way before the next call."""
        status = functools.partial(_driver().vkGetFenceStatus, self._device, self._handle)
        deadline = time.perf_counter() + POLL_SECONDS
        _call("vkResetFences", self._device, 1, byref(self._handle))
        _call("vkQueueSubmit", self._queue, 0, None, self._handle)
        while status() == NOT_READY and time.perf_counter() < deadline:
            pass
        _call("vkWaitForFences", self._device, 1, byref(self._handle), True, FOREVER)

    def destroy(self) -> None:
        _driver().vkDestroyFence(self._device, self._handle, None)
