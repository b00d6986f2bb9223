"""Submit Taichi's launches to Vulkan's driver ourselves, and keep them to submit again.

Taichi records each launch afresh, and holds it back until a wait, so host and device take turns.
Its wait also makes and destroys objects that cost more than most kernels. So we let it record a
launch once, into a command buffer that we then take. Repeating that is one call of the driver.
"""

import contextlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from course._taichi.commands import FREES, USES, Commands, Recorder, watching
from course._taichi.kernels import Kernel
from course._taichi.launching import compile_kernel
from course._taichi.runtime import Runtime
from course.runtime import vulkan_driver as driver
from course.runtime.interrupts import uninterrupted

MOST_KEPT = 1024  # launches, of 33 KB each on NVIDIA; a step of training has a few hundred


class Queue(Runtime):
    """A Runtime on Vulkan whose launches can be repeated. They keep their order with Taichi's.

    A command buffer that is dropped loses its launches, and makes Taichi abort as it ends. So
    Ctrl-C waits while one changes hands.
    """

    def __init__(self, lock: Any, empty_kernel: Kernel) -> None:
        """Callers hold `lock`. It keeps other threads' launches out of a buffer that we keep."""
        super().__init__()
        self._recorder, self._nothing = Recorder(self), compile_kernel(empty_kernel, ())
        self._kept: dict[Hashable, Commands] = {}
        self._kept_launches = 0
        self._seen: set[Hashable] = set()
        self._spent: list[Commands] = []  # to destroy after the next wait
        self._fence: driver.Fence | None = None
        self._needs_taichis_wait = True  # only there does it tidy up after its own launches
        self._is_closed = False
        ending = contextlib.ExitStack()
        ending.enter_context(watching(USES, lock, self._note_use))
        ending.enter_context(watching(FREES, lock, self.forget))
        ending.callback(self._close)
        self.before_end(ending.close)

    def address(self, block: Any) -> int:
        """Vulkan hides it. This number tells the blocks apart just as well."""
        return id(block)

    def repeat(self, key: Hashable, launches: Sequence[Callable[[], None]]) -> None:
        """Start the launches. Once the key has come up twice, they are no longer called."""
        if key in self._kept and not self._recorder.pending():
            self._submit(self._kept[key])
        elif self._is_closed or (key not in self._kept and self._is_new(key)):
            for launch in launches:
                launch()
        else:
            with uninterrupted():
                if earlier := self._recorder.take():
                    self._spent.append(earlier)
                    driver.end(earlier.buffer)
                    self._submit(earlier)
                if commands := self._kept.get(key) or self._keep(key, launches):
                    self._submit(commands)

    def synchronize(self) -> None:
        if self._needs_taichis_wait or self._recorder.pending() or not self._fence:
            super().synchronize()  # it waits for the whole queue, and so for ours too
        else:
            self._needs_taichis_wait = True  # if this one is interrupted
            self._fence.wait()
        self._needs_taichis_wait = False
        if self._spent:
            with uninterrupted():
                while self._spent:
                    self._spent.pop().destroy()

    def free(self, block: Any) -> None:
        if self._kept:
            self.forget()
        super().free(block)

    def forget(self) -> None:
        """Let go of every command buffer, and so of the memory that it holds."""
        with uninterrupted():
            self._spent += self._kept.values()
            self._kept, self._kept_launches = {}, 0
            self.synchronize()

    def _note_use(self) -> None:
        self._needs_taichis_wait = True

    def _close(self) -> None:
        self._is_closed = True  # a later `atexit` function may still launch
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

    def _keep(self, key: Hashable, launches: Sequence[Callable[[], None]]) -> Commands | None:
        """Record them. None if one took so long that Taichi has run them itself."""
        if self._kept_launches + len(launches) > MOST_KEPT:
            self.forget()
        remaining, commands = iter(launches), self._begin()
        try:
            for launch in remaining:
                self._recorder.restart_clock()
                launch()
                if not self._recorder.pending():
                    break
        except BaseException:
            if unfinished := self._recorder.take():
                self._spent.append(unfinished)
            raise
        if not self._recorder.take():
            for launch in remaining:
                launch()
            return None
        self._kept[key] = commands
        self._kept_launches += len(launches)
        driver.end(commands.buffer)
        return commands

    def _begin(self) -> Commands:
        """Any launch has Taichi begin a buffer, but for a single use. So we begin it again."""
        while not (commands := self._recorder.pending()):
            self.launch(self._nothing.machine_code, self._nothing.context([]))
        driver.begin_again(commands.buffer)
        return commands

    def _submit(self, commands: Commands) -> None:
        if not self._fence:
            self._fence = driver.Fence(commands.device, commands.queue)
        driver.submit(commands.queue, commands.buffer)
