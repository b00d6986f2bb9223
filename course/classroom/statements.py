"""Tell a cell's definitions, which answers may rely on, from its demonstrations."""

import ast

CHEAP_CALLS = frozenset({"ti", "math", "np", "int", "float", "len", "min", "max", "range", "tuple"})


def is_definition(statement: ast.stmt) -> bool:
    """True for an import, a function, a class, or a constant such as `TILE = 16` or a type."""
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        calls = (node for node in ast.walk(statement) if isinstance(node, ast.Call))
        return all(ast.unparse(call.func).partition(".")[0] in CHEAP_CALLS for call in calls)
    return isinstance(statement, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef)
