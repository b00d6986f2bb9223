"""Turn a kernel and its arguments into a launch that can be repeated cheaply.

This and `parameters` call below Taichi's public interface. A `ti.ndarray` has one shape and
dtype for life, but to a compiled kernel an array is only an address and some sizes. We give it
the address of an untyped block and the sizes of the Tensor. So a reshape is free, any block can
be reused, and what Taichi works out at every call is worked out once.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from course.runtime.backend import LOCK, Session
from course.runtime.blocks import refuse_blocks
from course.runtime.memory import Buffer
from course.runtime.parameters import (
    STORED_AS,
    Context,
    View,
    check_arguments,
    element_shape,
    scalar_setter,
)

Kernel = Callable[..., Any]

MOST_QUEUED = 128  # Vulkan drivers have crashed on longer queues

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


def long_tasks(kernel: Kernel) -> Kernel:
    """On the CPU, have `launch` deal this kernel's iterations out `block_dim` at a time.

    By default a thread takes at least 512, so a loop over a few hundred tiles uses one core.
    """
    _switched_off.setdefault((kernel, "cpu"), []).append("make_cpu_multithreading_loop")
    return kernel


class Compiled(NamedTuple):
    kernel: Any
    code: Any
    scalar_setters: list[Any]  # for each parameter; None for an array or a template
    elements: list[tuple[int, ...] | None]  # for an array, the last axes, which make one element


@dataclass(slots=True)
class Launch:
    """A compiled kernel with its arguments. It keeps their memory alive."""

    session: Session
    compiled: Compiled
    settings: list[tuple[Any, tuple[Any, ...]]]
    arguments: Sequence[Any]
    context: Any = None  # kept on Vulkan; elsewhere a launch uses it up

    def run(self) -> None:
        session = self.session
        with LOCK:
            if (context := self.context) is None:
                context = self.compiled.kernel.make_launch_context()
                for setter, values in self.settings:
                    setter(context, *values)
                self.context = context if session.backend.name == "vulkan" else None
            session.runtime.prog.launch_kernel(self.compiled.code, context)
            session.queued += 1
            if session.queued >= MOST_QUEUED and session.backend.name == "vulkan":
                session.sync()


def bind(session: Session, kernel: Kernel, arguments: Sequence[Any]) -> Launch:
    compiled = _compile(session, kernel, arguments)
    settings: list[tuple[Any, tuple[Any, ...]]] = []
    slot = 0  # templates have none
    for value, setter, element in zip(
        arguments, compiled.scalar_setters, compiled.elements, strict=True
    ):
        if setter is not None:
            settings.append((setter, ((slot,), value)))
        elif element is not None:
            axes = len(value.shape) - len(element)
            if element and value.shape[axes:] != element:
                raise ValueError(
                    f"{kernel.__name__}: a Tensor of shape {value.shape} must end in {element}"
                )
            settings += _array_settings(slot, value, value.shape[:axes])
        else:
            continue
        slot += 1
    return Launch(session, compiled, settings, arguments)


def _array_settings(slot: int, view: View, shape: tuple[int, ...]) -> list[Any]:
    if not isinstance(view.memory, Buffer):
        host = ((slot,), view.memory.ctypes.data, view.memory.nbytes, shape, 0)
        return [(Context.set_arg_external_array_with_shape, host)]
    sizes = [(Context.set_struct_arg_int, ((slot, 0, axis), n)) for axis, n in enumerate(shape)]
    return [(Context.set_arg_ndarray, ((slot,), view.memory.block)), *sizes]


def _compile(session: Session, kernel: Kernel, arguments: Sequence[Any]) -> Compiled:
    """Compile once for each set of dtypes, ranks and templates; never for a new shape."""
    source = kernel._primal  # type: ignore[attr-defined]
    key = (
        kernel,
        *[(value.dtype, len(value.shape)) if type(value) is View else None for value in arguments],
        *[arguments[i] for i in source.template_slot_locations if i < len(arguments)],
    )
    if key not in session.compiled:
        check_arguments(source, arguments)
        if not (session.backend.is_gpu or kernel.__module__.startswith("course.")):
            refuse_blocks(kernel, source.func.__name__)
        stored = [  # without their memory: Taichi keeps the arguments that it compiled for
            View(None, value.shape, STORED_AS.get(value.dtype, value.dtype))
            if type(value) is View
            else value
            for value in arguments
        ]
        with LOCK:
            lowered = source.compiled_kernels[source.ensure_compiled(*stored)]
            code = _machine_code(session, kernel, lowered)
        kinds = [parameter.annotation for parameter in source.arguments]
        setters, elements = [*map(scalar_setter, kinds)], [*map(element_shape, kinds)]
        session.compiled[key] = Compiled(lowered, code, setters, elements)
    compiled: Compiled = session.compiled[key]
    return compiled


def _machine_code(session: Session, kernel: Kernel, lowered: Any) -> Any:
    program = session.runtime.prog
    config = program.config()
    switches = _switched_off.get((kernel, session.backend.name), [])
    usual = {switch: getattr(config, switch) for switch in switches}
    try:
        for switch in switches:
            setattr(config, switch, False)
        return program.compile_kernel(config, program.get_device_caps(), lowered)
    except RuntimeError as error:
        if "at_buffer failed" not in str(error):
            raise
        raise ValueError(
            f"{kernel.__name__} does not compile for Vulkan, where Taichi has no atomic, such as "
            "+=, on a float in shared memory"
        ) from error
    finally:
        for switch, value in usual.items():
            setattr(config, switch, value)
