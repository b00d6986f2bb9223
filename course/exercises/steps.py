"""The steps of a check that touch the answer. They run in the child process."""

import pickle
import sys
from collections.abc import Callable, Iterable
from typing import Any
from unittest import mock

import numpy as np
import taichi as ti
from taichi.lang import impl
from taichi.lang.simt import block

from course.exercises import errors
from course.exercises.arguments import Case, Rng
from course.tracer.findings import Finding
from course.tracer.tracing import Trace, trace

_state: dict[str, Any] = {}


def start() -> None:
    """One thread makes every run repeatable, and debug mode checks the indices."""
    ti.init(ti.cpu, debug=True, cpu_max_num_threads=1, offline_cache=False, enable_fallback=False)
    _state.update(program=impl.get_runtime().prog, packages=_packages())


def is_fresh() -> bool:
    """False once an answer has restarted Taichi, or imported a module that may yet be edited."""
    return impl.get_runtime().prog is _state["program"] and _packages() <= _state["packages"]


def _packages() -> set[str]:
    return {name.partition(".")[0] for name in sys.modules} - sys.stdlib_module_names


def load(packed: bytes, path: list[str]) -> list[Finding]:
    """Unpack the answer for the steps that follow."""
    sys.path[:] = path
    try:
        _state["answer"] = pickle.loads(packed)
    except Exception as error:
        return [errors.not_carried(error)]
    return []


def compile_kernel(case: Case) -> tuple[list[Finding], bool]:
    """Taichi's own complaints, and whether the kernel uses blocks, which the CPU cannot run.

    Only Taichi's front end runs here. It accepts barriers if it believes itself on Vulkan.
    """
    allocate = impl.expr_init_shared_array
    with (
        mock.patch.object(block, "arch_uses_spv", return_value=True) as barrier,
        mock.patch.object(impl, "expr_init_shared_array", wraps=allocate) as shared_array,
    ):
        try:
            _state["answer"]._primal.ensure_compiled(*case)
        except Exception as error:
            return [errors.from_taichi(error)], False
    return [], barrier.called or shared_array.called


def trace_kernel(case: Case) -> Trace:
    try:
        return trace(_state["answer"], *case)
    except Exception as error:
        finding = Finding("unsupported", f"The tracer could not follow this kernel: {error!r}")
        return Trace([finding], complete=False)


def run_kernel(case: Case) -> tuple[list[Finding], Case]:
    """Launch the kernel, and return its arguments as it left them."""
    try:
        _state["answer"](*case)
        ti.sync()
    except Exception as error:
        return [errors.from_taichi(error)], case
    return [], case


def judge_function(judge: Callable[[Any, Rng], Iterable[str]], seed: int) -> list[Finding]:
    """The first complaint of a host exercise's judge."""
    try:
        complaint = next(iter(judge(_state["answer"], np.random.default_rng(seed))), None)
    except (Exception, SystemExit) as error:
        return [errors.from_python(error, _state["answer"])]
    return [Finding("wrong-value", complaint)] if complaint else []
