"""`trace`: run a kernel thread by thread, in Python."""

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from course.tracer.findings import Finding
from course.tracer.results import Access, Counts, Layout, Line, Loop

MAX_STEPS = 200_000


@dataclass
class Trace:
    """Everything that a kernel did.

    Attributes:
        findings: The mistakes and warnings, in the order of their discovery.
        arrays: The array arguments as the kernel left them, by parameter name.
        result: What the kernel returned.
        complete: False if an `unsupported` or `endless` finding stopped the trace.
        uses_blocks: True if the kernel uses `ti.simt`, which the CPU backend cannot run.
        counts: What it cost.
        accesses: Every access to an array or a shared variable, in the order it was traced.
        loops: The parallel loops and the serial code between them.
        memory: The arrays and shared variables, by name.
        source: The lines of the kernel, and of the functions that it calls.
    """

    findings: list[Finding] = field(default_factory=list)
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    result: Any = None
    complete: bool = True
    uses_blocks: bool = False
    counts: Counts = field(default_factory=Counts)
    accesses: list[Access] = field(default_factory=list)
    loops: list[Loop] = field(default_factory=list)
    memory: dict[str, Layout] = field(default_factory=dict)
    source: list[Line] = field(default_factory=list)


def trace(kernel: Any, *args: Any, max_steps: int = MAX_STEPS) -> Trace:
    """Interpret `kernel(*args)` thread by thread, on copies of the arrays.

    A wrong kernel gives findings and never raises. Arguments that do not fit the kernel raise
    TypeError. After `max_steps` loop iterations, over all threads, it stops as `endless`.
    """
    return Trace([Finding("unsupported", "the tracer models no statement yet")], complete=False)
