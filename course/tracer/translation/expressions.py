"""Expressions: each becomes a constant, or a Value that holds Python code."""

import ast
import functools
import inspect
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import taichi as ti

from course._taichi import MatrixType, StructType, matrix_ops
from course._taichi.kernels import is_func, is_kernel, is_simt, runs_at_compile_time
from course.tracer.execution.arithmetic import type_name
from course.tracer.findings import Unsupported
from course.tracer.translation.blocks import BLOCK_FUNCTIONS
from course.tracer.translation.constructors import construct, typed_struct
from course.tracer.translation.host_calls import is_host_maths, refuse_host_call, varies
from course.tracer.translation.intrinsics import FUNCTIONS, RANDOM_FUNCTIONS, crashes_cpu_compiler
from course.tracer.translation.operators import binary, choose, unary
from course.tracer.translation.places import Array, Element, Selection, entries, subscript
from course.tracer.translation.program import Frame
from course.tracer.translation.source import is_formula
from course.tracer.translation.values import Struct, Value, all_constant, lift
from course.tracer.translation.warps import NO_SHUFFLES, model_of, warp_call

SYMBOLS: dict[type[ast.AST], str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%",
    ast.Pow: "**", ast.LShift: "<<", ast.RShift: ">>", ast.BitAnd: "&", ast.BitOr: "|",
    ast.BitXor: "^", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==",
    ast.NotEq: "!=", ast.In: "in", ast.NotIn: "not in", ast.And: "and", ast.Or: "or",
    ast.UAdd: "+", ast.USub: "-", ast.Invert: "~", ast.Not: "not",
}  # fmt: skip
SWIZZLES = ("xyzw", "rgba", "stpq")  # v.x is v[0]
VECTOR_BUILTINS: dict[Any, Any] = {any: matrix_ops.any, all: matrix_ops.all}


@dataclass
class Method:
    """A `ti.func` with its first argument, such as `v.dot`."""

    function: Any
    owner: Any


class Expressions:
    """Evaluates the expressions of one frame. `inline` translates a call of a `ti.func`."""

    def __init__(self, frame: Frame, inline: Callable[..., Any]) -> None:
        self.frame, self.program, self.inline = frame, frame.program, inline

    def evaluate(self, node: ast.expr) -> Any:
        machine = self.program.machine
        statement_line = machine.line
        if not self.frame.source.is_built_in:
            machine.line = self.frame.source.line(node)
        result = self._evaluate(node)
        if isinstance(result, Element) and result.array.memory and not result.index:
            result = Element(self.program, result.array)  # a shared variable, read on this line
        machine.line = statement_line
        if isinstance(result, ti.Struct):  # a constant, made outside the kernel
            return Struct(result.to_dict(), result.methods)
        return lift(result.to_list()) if isinstance(result, ti.Matrix) else result

    def _evaluate(self, node: ast.expr) -> Any:
        evaluate = self.evaluate
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self.frame.look_up(name)
            case ast.Tuple(parts):
                return tuple(self.each(parts))
            case ast.List(parts):
                return self.each(parts)
            case ast.Dict(keys, parts) if all(keys):
                return dict(zip(self.each([*filter(None, keys)]), self.each(parts), strict=True))
            case ast.ListComp(element, clauses):
                return list(self._comprehension(element, clauses))
            case ast.GeneratorExp(element, clauses) if self.frame.source.is_python:
                return iter(list(self._comprehension(element, clauses)))
            case ast.BinOp(left, ast.MatMult(), right):
                return self.inline(matrix_ops.matmul, evaluate(left), evaluate(right))
            case ast.BinOp(left, op, right):
                return binary(SYMBOLS[type(op)], evaluate(left), evaluate(right))
            case ast.UnaryOp(op, operand):
                return unary(SYMBOLS[type(op)], evaluate(operand))
            case ast.BoolOp(op, parts):
                combine = functools.partial(binary, SYMBOLS[type(op)])
                return functools.reduce(combine, self.each(parts))
            case ast.Compare(first, ops, rest) if all(type(op) in SYMBOLS for op in ops):
                sides = self.each([first, *rest])
                tests = map(binary, [SYMBOLS[type(op)] for op in ops], sides, sides[1:])
                return functools.reduce(functools.partial(binary, "and"), tests)
            case ast.IfExp(test, chosen, other) if self.is_static(test):
                if not self.frame.source.is_python:
                    self._compile_both(chosen, other)
                return evaluate(chosen if evaluate(test) else other)
            case ast.IfExp(test, chosen, other):
                return choose(self.program, evaluate(test), evaluate(chosen), evaluate(other))
            case ast.Attribute(owner, name):
                return self._attribute(evaluate(owner), name)
            case ast.Subscript(base, index):
                return self._subscript(evaluate(base), evaluate(index))
            case ast.Slice(begin, end, step):
                return slice(*(part and evaluate(part) for part in (begin, end, step)))
            case ast.Call() if self.is_call_of(print, node):
                return None
            case ast.Call(function, arguments, keywords) if all(k.arg for k in keywords):
                callee = evaluate(function)
                if is_host_maths(callee) and not self._are_constant(arguments):
                    raise refuse_host_call(callee, ast.unparse(function))
                positional = self.each(arguments)
                named = {str(keyword.arg): evaluate(keyword.value) for keyword in keywords}
                return self._call(callee, ast.unparse(function), positional, named)
        raise Unsupported(f"the tracer does not model `{ast.unparse(node)}`")

    def _compile_both(self, *sides: ast.expr) -> None:
        """In `a if ti.static(test) else b`, Taichi inlines the calls of both before it chooses."""
        before = self.program.warp_calls
        self.each([*sides])
        if self.program.warp_calls > before:
            self.program.warn(
                "Taichi makes the calls on both sides of this choice, and the chosen ones twice",
                "Write an `if ti.static(...):` statement.",
            )

    def each(self, nodes: list[ast.expr]) -> list[Any]:
        results = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                results.extend(self.unpack(self.evaluate(node.value)))
            else:
                results.append(self.evaluate(node))
        return results

    def _are_constant(self, nodes: list[ast.expr]) -> bool:
        try:
            return not varies(self.each(nodes))
        except (Unsupported, TypeError):  # NumPy's habits come together: `x > 0`, `x[1:]`
            return False

    def unpack(self, thing: Any) -> Any:
        return entries(self.program, thing) if isinstance(thing, Value) else thing

    def is_call_of(self, function: Any, node: ast.expr) -> bool:
        """Taichi recognises `ti.static(...)` and its like by their spelling, before evaluating."""

        def resolve(part: ast.expr) -> Any:
            if isinstance(part, ast.Attribute):
                return getattr(resolve(part.value), part.attr, None)
            return self.frame.outer_names.get(part.id) if isinstance(part, ast.Name) else None

        return isinstance(node, ast.Call) and resolve(node.func) is function

    def is_static(self, node: ast.expr) -> bool:
        """Whether it is settled while Taichi compiles, as everything is in plain Python."""
        return self.frame.source.is_python or self.is_call_of(ti.static, node)

    def name_constants(self, target: ast.expr, thing: Any) -> None:
        """Give names without making variables, as `ti.static` does."""
        if isinstance(target, ast.Name):
            self.frame.names[target.id] = thing
        else:
            for part, item in self.pair_up(target, thing):
                self.name_constants(part, item)

    def pair_up(self, target: ast.expr, thing: Any) -> list[tuple[ast.expr, Any]]:
        """Match `a, b` with the parts of `thing`."""
        items = self.unpack(thing)
        if not isinstance(target, ast.Tuple) or len(target.elts) != len(items):
            raise Unsupported(f"`{ast.unparse(target)}` cannot take {len(items)} values")
        return list(zip(target.elts, items, strict=True))

    def _comprehension(self, element: ast.expr, clauses: list[ast.comprehension]) -> Iterator[Any]:
        if not clauses:
            self.program.visit(self.program.machine.line)
            yield self.evaluate(element)
            return
        for item in self.unpack(self.evaluate(clauses[0].iter)):
            with self.frame.scope():
                self.name_constants(clauses[0].target, item)
                if all(self.each(clauses[0].ifs)):
                    yield from self._comprehension(element, clauses[1:])

    def _attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Array) and name not in ("shape", "element_shape"):
            raise Unsupported(f"in a kernel, an array has no `{name}` that the tracer models")
        if isinstance(owner, Struct):
            if name in owner.methods:
                return Method(owner.methods[name], owner)
            if name not in owner.members:
                raise Unsupported(f"this struct has {', '.join(owner.members)}, but no `{name}`")
            return owner.members[name]
        if not isinstance(owner, Value):
            return getattr(owner, name)
        if name == "get_shape":
            return lambda: owner.shape
        if name in ("n", "m"):
            return owner.shape["nm".index(name)]
        for letters in SWIZZLES:
            if set(name) <= set(letters):
                parts = [subscript(self.program, owner, [letters.index(each)]) for each in name]
                return parts[0] if len(parts) == 1 else Selection(parts)
        if not hasattr(matrix_ops, name):
            raise Unsupported(f"in a kernel, a number or a vector has no `{name}`")
        return Method(getattr(matrix_ops, name), owner)

    def _subscript(self, base: Any, index: Any) -> Any:
        if isinstance(base, ti.Field):
            raise Unsupported("the tracer does not model fields", advice="Pass an ndarray.")
        if isinstance(base, Struct):
            return self._attribute(base, index)
        if not isinstance(base, Array | Value):
            return base[index]
        indices = list(index) if isinstance(index, tuple | list) else [index]
        for axis, part in enumerate(indices):
            if isinstance(part, slice):
                if isinstance(base, Array):
                    raise Unsupported("a kernel cannot slice an array", "Loop over the elements.")
                before, after = indices[:axis], indices[axis + 1 :]
                picks = range(base.shape[axis])[part]
                return Selection([self._subscript(base, [*before, i, *after]) for i in picks])
        return subscript(self.program, base, [] if index is None else indices)

    def _call(self, callee: Any, spelling: str, args: list[Any], named: dict[str, Any]) -> Any:
        if inspect.ismethod(callee) and is_func(callee.__func__):
            callee = Method(callee.__func__, callee.__self__)
        if isinstance(callee, Method):
            return self.inline(callee.function, callee.owner, *args, **named)
        if isinstance(callee, type(ti.f32) | MatrixType):
            return construct(self.program, callee, *args)
        if isinstance(callee, StructType):
            return typed_struct(self.program, callee, *args, **named)
        if callee is map:
            rows = zip(*args[1:], strict=False)
            return [self._call(args[0], spelling, [*row], {}) for row in rows]
        if translation := getattr(callee, "translation", None):
            return translation(self.program, *args, **named)
        if model_of(callee):
            return warp_call(self.program, callee, spelling, args, named)
        if isinstance(callee, Hashable):
            if callee in FUNCTIONS:
                result = FUNCTIONS[callee](*args, **named)
                if crashes_cpu_compiler(callee, result):
                    self.program.warn(
                        f"{spelling} of type {type_name(result.dtype)} crashes the CPU backend",
                        "Widen first: ti.cast(x, ti.i32).",
                    )
                return result
            if function := BLOCK_FUNCTIONS.get(callee) or RANDOM_FUNCTIONS.get(callee):
                return function(self.program, *args, **named)
            callee = VECTOR_BUILTINS.get(callee, callee)
        if is_func(callee):
            return self.inline(callee, *args, **named)

        module = getattr(callee, "__module__", None) or ""
        self.program.uses_blocks |= is_simt(callee)
        builds_a_type = module.startswith("taichi.types")
        if is_kernel(callee) or (module.startswith("taichi") and not builds_a_type):
            advice = NO_SHUFFLES if module.endswith(".subgroup") else ""
            raise Unsupported(f"the tracer does not model {spelling}", advice)
        if callee is not range and not all_constant(*args, *named.values()):
            is_helper = self.frame.source.is_python and inspect.isfunction(callee)
            if is_formula(callee) or runs_at_compile_time(callee) or is_helper:
                return self.inline(callee, *args, **named)
            raise refuse_host_call(callee, spelling)
        return callee(*args, **named)
