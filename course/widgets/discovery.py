"""Find the widgets without importing them, because matplotlib is slow to import.

A file in this folder declares what it offers with two literals:

    __all__ = ["StrideExplorer"]  # becomes course.widgets.StrideExplorer
    DRAWS = {"course.tracer.tracing.Trace": "TraceExplorer"}  # how a notebook shows that class
"""

import ast
import functools
import importlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def _declared(variable: str) -> Iterator[tuple[str, Any]]:
    """Each module that assigns a list or a dict to `variable`, with that value."""
    assignment = re.compile(rf"^{variable} = (\[.*?\]|\{{.*?\}})", re.MULTILINE | re.DOTALL)
    for path in sorted(Path(__file__).parent.glob("[a-z]*.py")):
        if found := assignment.search(path.read_text(encoding="utf-8")):
            yield f"course.widgets.{path.stem}", ast.literal_eval(found[1])


@functools.cache
def _homes() -> dict[str, str]:
    return {name: module for module, names in _declared("__all__") for name in names}


def public_names() -> list[str]:
    return sorted(_homes())


def find(name: str) -> Any:
    if name not in _homes():
        raise AttributeError(f"module 'course.widgets' has no attribute {name!r}")
    return getattr(importlib.import_module(_homes()[name]), name)


def register_drawings() -> None:
    """Teach the running IPython, if there is one, to draw the library's results."""
    shell = sys.modules["IPython"].get_ipython()
    if shell is None:
        return
    formatter = shell.display_formatter.mimebundle_formatter
    for module, drawings in _declared("DRAWS"):
        for drawn, drawer in drawings.items():
            home, _, name = drawn.rpartition(".")
            formatter.for_type_by_name(home, name, functools.partial(_bundle, module, drawer))


def _bundle(module: str, drawer: str, value: Any) -> Any:
    """A drawer returns HTML, a Picture or an Explorer. The value keeps its own text form."""
    drawing = getattr(importlib.import_module(module), drawer)(value)
    bundle = {"text/html": drawing} if isinstance(drawing, str) else drawing._repr_mimebundle_()
    return {**bundle, "text/plain": str(value)}
