"""Take from Taichi the Vulkan command buffer into which it records its launches.

Taichi has no call for this, so we read its C++ objects, and only where `is_open_to_us()`.
"""

import contextlib
import ctypes
import time
from collections.abc import Callable, Iterator
from ctypes import c_int64, c_void_p
from typing import Any, NamedTuple

import taichi as ti

from course._taichi.launching import PROGRAM_TO_BACKEND, follow, inner_object
from course._taichi.runtime import Runtime, replaced

# Offsets in bytes.
PROGRAM_TO_RECORDER = (PROGRAM_TO_BACKEND, 48)  # → gfx_runtime_
RECORDER_TO_LIST, RECORDER_TO_TIME = 88, 96  # current_cmdlist_, current_cmdlist_pending_since_
LIST_TO_DEVICE = (40, 8)  # VulkanCommandList.buffer_ → device
LIST_TO_QUEUE = (24, 16)  # VulkanCommandList.stream_ → queue_
LIST_TO_BUFFER = (40, 16)  # VulkanCommandList.buffer_ → buffer
LIST_TO_DESTRUCTOR = (0, 8)  # its table of methods → the second

# The methods by which anyone's Python reaches the device, by class.
USES = {
    "Program": ("launch_kernel", "synchronize"),
    "SNode": ("read_int", "read_uint", "read_float", "write_int", "write_uint", "write_float"),
    "Ndarray": ("read_int", "read_uint", "read_float", "write_int", "write_float"),
    "CompiledGraph": ("jit_run",),
}
FREES = {"SNodeTree": ("destroy_snode_tree",)}  # the memory of fields


class Commands(NamedTuple):
    """A command buffer. It keeps alive the arguments and the memory that its launches use."""

    device: c_void_p  # the driver's handles
    queue: c_void_p
    buffer: c_void_p
    owner: int  # Taichi's object

    def destroy(self) -> None:
        """Only once the device has finished them."""
        destructor = follow(self.owner, *LIST_TO_DESTRUCTOR)
        ctypes.PYFUNCTYPE(None, c_void_p)(destructor)(self.owner)


class Recorder:
    """The part of Taichi that records launches, and submits them at a wait or after 2 ms."""

    def __init__(self, runtime: Runtime) -> None:
        recorder = follow(inner_object(runtime.prog), *PROGRAM_TO_RECORDER)
        self._list = c_void_p.from_address(recorder + RECORDER_TO_LIST)
        self._since = c_int64.from_address(recorder + RECORDER_TO_TIME)

    def pending(self) -> Commands | None:
        """What Taichi has recorded, and not yet submitted."""
        if (owner := self._list.value) is None:
            return None
        paths = LIST_TO_DEVICE, LIST_TO_QUEUE, LIST_TO_BUFFER
        device, queue, buffer = (c_void_p(follow(owner, *path)) for path in paths)
        return Commands(device, queue, buffer, owner)

    def take(self) -> Commands | None:
        """From here on, the pending commands are the caller's to submit and to destroy."""
        commands, self._list.value = self.pending(), None
        return commands

    def restart_clock(self) -> None:
        """Count the 2 ms from now."""
        self._since.value = time.time_ns()


@contextlib.contextmanager
def watching(methods: dict[str, Any], lock: Any, before: Callable[[], None]) -> Iterator[None]:
    """In this block these methods hold the lock, and call `before` first, on any thread."""

    def watched(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            with lock:
                before()
                return method(*arguments)

        return call

    with contextlib.ExitStack() as stack:
        for class_name, names in methods.items():
            owner = getattr(ti._lib.core, class_name)
            wrapped = {name: watched(getattr(owner, name)) for name in names}
            stack.enter_context(replaced(owner, **wrapped))
        yield
