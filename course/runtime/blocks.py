"""Spot a kernel that uses a GPU's blocks. On the CPU, Taichi would abort the process."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

GPU_ONLY_NAMES = frozenset({"simt", "SharedArray"})


def refuse_blocks(kernel: Callable[..., Any], name: str) -> None:
    if _needs_gpu(kernel):
        raise ValueError(
            f"the {name} kernel uses ti.simt, which the cpu backend lacks; course.check and "
            "course.trace can still run it"
        )


@functools.cache
def _needs_gpu(kernel: Callable[..., Any]) -> bool:
    """Whether the kernel, or a ti.func that it calls, reaches for `ti.simt`."""
    waiting, seen = [inspect.unwrap(kernel)], set()
    while waiting:
        function = waiting.pop()
        seen.add(function)
        scope = inspect.getclosurevars(function)
        if GPU_ONLY_NAMES.intersection(function.__code__.co_names):
            return True
        for value in (*scope.globals.values(), *scope.nonlocals.values()):
            home = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", "")
            if str(home).startswith("taichi.lang.simt"):
                return True
            if getattr(value, "_is_taichi_function", False) and inspect.unwrap(value) not in seen:
                waiting.append(inspect.unwrap(value))
    return False
