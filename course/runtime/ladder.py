"""An op with several named versions, from the plainest to the fastest."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, ParamSpec

from course.runtime.backend import current
from course.runtime.devices import BACKENDS

P = ParamSpec("P")
GPUS = ("cuda", "vulkan")
CPU = ("cpu",)


@dataclass(frozen=True)
class Rung:
    """One version. `run` launches its kernels on Tensors that the op has already checked."""

    name: str
    run: Callable[..., None]
    backends: tuple[str, ...] = BACKENDS

    @property
    def idea(self) -> str:
        """What this version gains over the last."""
        return " ".join((inspect.getdoc(self.run) or "").split("\n\n")[0].split())


class Ladder(Generic[P]):
    """An op, callable as the function that it wraps, which also knows its versions."""

    def __init__(self, op: Callable[P, Any], rungs: tuple[Rung, ...]) -> None:
        functools.update_wrapper(self, op)
        self._op = op
        self.rungs = {rung.name: rung for rung in rungs}

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Any:
        return self._op(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<op {self._op.__name__}: {', '.join(self.rungs)}>"

    @property
    def versions(self) -> list[str]:
        """The names of the versions that run on this backend, the plainest first."""
        backend = current().name
        return [name for name, rung in self.rungs.items() if backend in rung.backends]

    def rung(self, version: str) -> Rung:
        found = self.rungs.get(version) if isinstance(version, str) else None
        if found is None or current().name not in found.backends:
            only = f", which runs only on {' and '.join(found.backends)}" if found else ""
            raise ValueError(
                f"version is {version!r}{only}; on {current().name}, {self._op.__name__} has "
                f"{', '.join(self.versions)}"
            )
        return found


def ladder(*rungs: Rung) -> Callable[[Callable[P, Any]], Ladder[P]]:
    return lambda op: Ladder(op, rungs)
