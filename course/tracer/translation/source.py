"""A kernel's or a function's source, parsed."""

import ast
import builtins
import functools
import inspect
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from course.tracer.findings import Unsupported
from course.tracer.results import Line


@dataclass(frozen=True)
class Source:
    function: Callable[..., Any]
    signature: inspect.Signature
    tree: ast.FunctionDef
    lines: tuple[Line, ...]

    @property
    def is_taichis_own(self) -> bool:
        """`ti.math` and the vector methods are written in Taichi, and are traced like any code."""
        return (self.function.__module__ or "").startswith("taichi.")

    def line(self, node: ast.stmt | ast.expr) -> Line:
        return self.lines[node.lineno - 1]

    def outer_names(self) -> Mapping[str, Any]:
        """The Python names that the function can see, as they are now."""
        cells = zip(
            self.function.__code__.co_freevars, self.function.__closure__ or (), strict=True
        )
        enclosing = {name: cell.cell_contents for name, cell in cells}
        return ChainMap(enclosing, self.function.__globals__, vars(builtins))


@functools.lru_cache(maxsize=256)
def parse(decorated: Callable[..., Any]) -> Source:
    function = inspect.unwrap(decorated)
    try:
        texts, first = inspect.getsourcelines(function)
    except OSError:
        raise Unsupported(
            f"the source of {function.__name__} cannot be found",
            advice="Define it in a file or in a notebook cell.",
        ) from None
    margin = texts[0][: len(texts[0]) - len(texts[0].lstrip())]
    texts = [text.removeprefix(margin).rstrip() for text in texts]
    tree = ast.parse("\n".join(texts)).body[0]
    assert isinstance(tree, ast.FunctionDef)
    lines = tuple(Line(function.__name__, number, text) for number, text in enumerate(texts, first))
    return Source(function, inspect.signature(function), tree, lines)
