"""Turn a kernel and its arguments into a launch that can be repeated cheaply.

A kernel gets the address of an untyped block and the sizes of the Tensor. So a reshape is free,
any block can be reused, and what Taichi works out at every call is worked out once.
"""

import itertools
import math
import struct
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from course._taichi import launching
from course._taichi.kernels import Kernel as Kernel
from course._taichi.kernels import parameters
from course.runtime import cuda, vulkan
from course.runtime.backend import LOCK, Session
from course.runtime.memory import Buffer
from course.runtime.parameters import STORED_AS, View, check_arguments, element_shape, refuse_blocks

# Vulkan drivers have crashed on longer queues. Each launch there also holds a copy of its host
# arrays until the next wait, so they count too.
MOST_QUEUED = 128
HOST_BYTES_AS_A_LAUNCH = 128 << 10

_switched_off: dict[tuple[Kernel, str], list[str]] = {}  # compiler switches, by kernel and backend


def simd(kernel: Kernel) -> Kernel:
    """On the CPU, have `launch` compile this kernel's vector arithmetic to SIMD instructions.

    By default Taichi breaks every vector into scalars. Kept whole, vectors are several times
    faster, but Taichi handles less: use lengths that are powers of two, and no `ti.Matrix`.
    Arithmetic, `max`, `select` and `sum` work; a cast, `exp` or `abs` of a whole vector aborts.
    """
    _switched_off.setdefault((kernel, "cpu"), []).append("real_matrix_scalarize")
    return kernel


def wide_reads(kernel: Kernel) -> Kernel:
    """On CUDA, have `launch` read a vector element of an array with one instruction, not four."""
    _switched_off.setdefault((kernel, "cuda"), []).append("real_matrix_scalarize")
    return kernel


def many_variables(kernel: Kernel) -> Kernel:
    """On CUDA, skip a pass of Taichi's that takes seconds on such a kernel. LLVM repeats it."""
    _switched_off.setdefault((kernel, "cuda"), []).append("cfg_optimization")
    return kernel


def long_tasks(kernel: Kernel) -> Kernel:
    """On the CPU, have `launch` deal this kernel's iterations out `block_dim` at a time.

    By default a thread takes at least 512, so a loop over a few hundred tiles uses one core.
    """
    _switched_off.setdefault((kernel, "cpu"), []).append("make_cpu_multithreading_loop")
    return kernel


class Slot(NamedTuple):
    """A parameter that is given at each launch. A template is not."""

    place: int
    setter: launching.Setter | None  # of a scalar
    element: tuple[int, ...]  # of an array: the axes that make one element


@dataclass(slots=True, eq=False)
class Compiled:
    code: launching.Code
    slots: list[Slot]
    vector_slots: list[Slot]  # the arrays whose elements have axes
    layout: struct.Struct  # of the arguments on CUDA
    is_ours: bool  # the library's
    returns: bool  # a value, which Taichi waits for
    function: cuda.Function | None = None  # once Taichi has launched it there


@dataclass(slots=True)
class Launch:
    """A compiled kernel with its arguments. It keeps their memory alive."""

    session: Session
    compiled: Compiled
    arguments: Sequence[Any]
    settings: list[launching.Setting] | None = None
    context: Any = None  # kept on Vulkan; elsewhere a launch uses it up
    weight: int = 1  # in the queue

    def run(self) -> None:
        with LOCK:
            if direct := self.direct():
                assert self.session.stream
                self.session.stream.launch(*direct)
            elif key := self.key():
                Batch(key, [self]).run()
            else:
                self.through_taichi()
                _count_queued(self.session, self.weight)

    def direct(self) -> tuple[cuda.Function, bytes] | None:
        """What CUDA's driver needs for this launch, if it can do without Taichi."""
        if (function := self.compiled.function) and (packed := self._packed()) is not None:
            return function, packed
        return None

    def key(self) -> Hashable:
        """What tells this launch from every other, if Vulkan's driver can repeat it; or None."""
        if type(self.session.runtime) is vulkan.Queue and (packed := self._packed()) is not None:
            return self.compiled, packed
        return None

    def elements(self) -> float:
        """Of the largest array. A user's kernel may count on Taichi's grid, so it has no bound."""
        sizes = (math.prod(value.shape) for value in self.arguments if type(value) is View)
        return max(sizes, default=0) if self.compiled.is_ours else math.inf

    def through_taichi(self) -> None:
        session, code = self.session, self.compiled.code
        if self.settings is None:
            self.settings = self._settings()
        context = self.context or code.context(self.settings)
        session.runtime.launch(code.machine_code, context)
        if session.backend.name == "vulkan":
            self.context = context
        elif session.backend.name == "cuda" and (packed := self._packed()) is not None:
            first = launching.cuda_launch(code, context)
            if first and first.arguments.startswith(packed):
                session.stream = session.stream or cuda.Stream(session.runtime, session.pool)
                self.compiled.function = cuda.Function(first)

    def _settings(self) -> list[launching.Setting]:
        settings: list[launching.Setting] = []
        for slot, (place, setter, element) in enumerate(self.compiled.slots):
            if setter:
                settings.append((setter, ((slot,), self.arguments[place])))
                continue
            memory, shape, _ = self.arguments[place]
            shape = shape[: -len(element)] if element else shape
            if type(memory) is Buffer:
                settings += launching.device_array(slot, memory.block, shape)
            else:
                settings += launching.host_array(slot, memory, shape)
                self.weight += memory.nbytes // HOST_BYTES_AS_A_LAUNCH
        return settings

    def _packed(self) -> bytes | None:
        """The arguments as a CUDA kernel reads them, or None if Taichi must see to one."""
        if self.compiled.returns:
            return None
        values: list[Any] = []
        for place, setter, element in self.compiled.slots:
            value = self.arguments[place]
            if setter:
                values += value if isinstance(value, tuple | list) else (value,)
            elif type(value.memory) is Buffer:
                values += value.shape[: -len(element)] if element else value.shape
                values.append(self.session.runtime.address(value.memory.block))
            else:
                return None
        try:
            return self.compiled.layout.pack(*values)
        except (struct.error, OverflowError):  # Taichi wraps such a number, or complains of it
            return None


class Batch(NamedTuple):
    """Launches that Vulkan's driver gets as one command buffer."""

    key: Hashable
    launches: Sequence[Launch]

    def run(self) -> None:
        session = self.launches[0].session
        assert isinstance(session.runtime, vulkan.Queue)
        with LOCK:
            session.runtime.repeat(self.key, [launch.through_taichi for launch in self.launches])
            _count_queued(session, len(self.launches))


def _count_queued(session: Session, weight: int) -> None:
    if session.backend.name == "vulkan":
        session.queued += weight
        if session.queued >= MOST_QUEUED:
            session.sync()


def joined(launches: Sequence[Launch]) -> list[Launch | cuda.Graph | Batch]:
    """The same work, with few calls of the driver for each run that can do without Taichi."""
    steps: list[Launch | cuda.Graph | Batch] = []
    for can, group in itertools.groupby(launches, lambda each: bool(each.direct() or each.key())):
        run = list(group)
        if not can:
            steps += run
        elif stream := run[0].session.stream:
            nodes = [(*direct, each.elements()) for each in run if (direct := each.direct())]
            with LOCK:
                steps.append(cuda.Graph(stream, nodes))
        else:
            starts = range(0, len(run), MOST_QUEUED)
            steps += [Batch(object(), run[start : start + MOST_QUEUED]) for start in starts]
    return steps


def bind(session: Session, kernel: Kernel, arguments: Sequence[Any]) -> Launch:
    compiled = _compile(session, kernel, arguments)
    for place, _, element in compiled.vector_slots:
        if (shape := arguments[place].shape)[-len(element) :] != element:
            raise ValueError(f"{kernel.__name__}: a Tensor of shape {shape} must end in {element}")
        if span := arguments[place].memory.span:  # a CPU crashes on a vector that is not aligned
            if span.start % (wanted := math.gcd(element[-1] * arguments[place].dtype.itemsize, 64)):
                raise ValueError(
                    f"{kernel.__name__} needs an address that is a multiple of {wanted}, and that "
                    "of a shared array is not; share its clone(), or copy it with course.tensor"
                )
    return Launch(session, compiled, arguments)


def _compile(session: Session, kernel: Kernel, arguments: Sequence[Any]) -> Compiled:
    """Compile once for each set of dtypes, ranks and templates; never for a new shape."""
    key = (
        kernel,
        *[(value.dtype, len(value.shape)) if type(value) is View else None for value in arguments],
        *[arguments[i] for i in launching.template_places(kernel) if i < len(arguments)],
    )
    compiled: Compiled | None = session.compiled.get(key)
    if compiled is None:
        check_arguments(kernel, arguments)
        is_ours = kernel.__module__.startswith("course.")
        if not (session.backend.is_gpu or is_ours):
            refuse_blocks(kernel, kernel.__name__)
        stored = [  # without their memory: Taichi keeps the arguments that it compiled for
            View(None, value.shape, STORED_AS.get(value.dtype, value.dtype))
            if type(value) is View
            else value
            for value in arguments
        ]
        switched_off = _switched_off.get((kernel, session.backend.name), [])
        with LOCK:
            code = launching.compile_kernel(kernel, stored, switched_off)
        slots, layout = [], ""
        for place, parameter in enumerate(parameters(kernel)):
            if setter := launching.scalar_setter(parameter.annotation):
                slots.append(Slot(place, setter, ()))
                layout += launching.scalar_format(parameter.annotation)
            elif (element := element_shape(parameter.annotation)) is not None:
                slots.append(Slot(place, None, element))
                layout += launching.array_format(len(arguments[place].shape) - len(element))
        vector_slots = [slot for slot in slots if slot.element]
        returns = launching.returns_a_value(kernel)
        compiled = Compiled(code, slots, vector_slots, struct.Struct(layout), is_ours, returns)
        session.compiled[key] = compiled
    return compiled
