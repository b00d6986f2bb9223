"""Split a cell into statements, and tell definitions, which answers rely on, from the rest."""

import ast
from typing import NamedTuple

CHEAP_CALLS = frozenset({"ti", "math", "np", "int", "float", "len", "min", "max", "range", "tuple"})


class Statement(NamedTuple):
    """Code that can run alone. Comment lines stand in for what is above it in its cell."""

    code: str
    line: int
    defines: bool


def is_definition(statement: ast.stmt) -> bool:
    """True for an import, a function, a class, or a constant such as `TILE = 16` or a type."""
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
        return all(ast.unparse(call.func).partition(".")[0] in CHEAP_CALLS for call in calls)
    return isinstance(statement, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef)


def split(source: str) -> list[Statement]:
    """The top-level statements of a cell. One that does not parse stays whole, to fail when run."""
    from IPython.core.inputtransformer2 import TransformerManager

    try:
        python = TransformerManager().transform_cell(source)  # magics become calls
        groups: list[list[ast.stmt]] = []
        for node in ast.parse(python).body:
            if groups and node.lineno == groups[-1][-1].end_lineno:  # as in `a = 1; b = 2`
                groups[-1].append(node)
            else:
                groups.append([node])
        return [_statement(python.split("\n"), group) for group in groups]
    except (SyntaxError, ValueError, RuntimeError, MemoryError):
        return [Statement(source, 1, defines=True)]


def _statement(lines: list[str], nodes: list[ast.stmt]) -> Statement:
    first = min(node.lineno for node in [nodes[0], *getattr(nodes[0], "decorator_list", ())])
    code = "#\n" * (first - 1) + "\n".join(lines[first - 1 : nodes[-1].end_lineno])
    return Statement(code, first, all(map(is_definition, nodes)))
