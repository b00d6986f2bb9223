"""The table of operators, and the walk through a graph that applies it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

from course.inference.builder import Builder, Value
from course.inference.graph import Graph, GraphNode
from course.inference.limits import UnsupportedError

Tensors: TypeAlias = tuple[Value, ...]  # what ONNX calls a sequence
Operator: TypeAlias = Callable[..., Value | Sequence[Value | Tensors]]
Registered = TypeVar("Registered", bound=Operator)

OPERATORS: dict[str, Operator] = {}
REQUIRED: Any = object()


@dataclass(frozen=True)
class Node:
    """What an operator is told, besides its inputs."""

    source: GraphNode
    builder: Builder
    scope: Mapping[str, Value]
    opset: int

    @property
    def operator(self) -> str:
        return self.source.operator

    def wants(self, output: int) -> bool:
        return any(self.source.outputs[output:])

    def get(self, attribute: str, default: Any = REQUIRED) -> Any:
        value = self.source.attributes.get(attribute, default)
        if value is REQUIRED:
            raise ValueError(f"it lacks {attribute}")
        return value

    def setting(self, name: str, given: Value | None, default: Any = REQUIRED) -> Any:
        """Numbers that were an attribute in old opsets, and are an input in new ones."""
        return self.get(name, default) if given is None else given.constant().ravel().tolist()

    def choice(self, attribute: str, *choices: Any) -> Any:
        """One of the choices, the first by default."""
        value = self.get(attribute, choices[0])
        if value not in choices:
            raise UnsupportedError(f"{attribute}={value!r} is not supported")
        return value


def operator(*names: str) -> Callable[[Registered], Registered]:
    """Register `function(node, *inputs)`. An input that is left out arrives as None."""

    def register(function: Registered) -> Registered:
        OPERATORS.update(dict.fromkeys(names, function))
        return function

    return register


def translate(
    graph: Graph, builder: Builder, outer: Mapping[str, Value], opset: int
) -> list[Value]:
    """Add the graph's instructions, and return its outputs."""
    scope = dict(outer)

    def look_up(name: str) -> Value:
        if name not in scope:
            if name not in graph.weights:
                raise ValueError(f"nothing in the model makes the value {name!r}")
            scope[name] = builder.literal(graph.weights[name], label=name)
        return scope[name]

    for source in graph.nodes:
        if any(isinstance(value, Graph) for value in source.attributes.values()):
            scope.update({name: look_up(name) for name in graph.weights})  # a branch may use any
        inputs = [look_up(name) if name else None for name in source.inputs]
        results = _apply(Node(source, builder, scope, opset), inputs)
        for name, result in zip(source.outputs, results, strict=False):
            scope[name] = result
            if isinstance(result, Value) and not builder[result.name].label:
                builder.instructions[result.name] = replace(builder[result.name], label=name)
    return [look_up(name) for name in graph.outputs]


def _apply(node: Node, inputs: list[Value | None]) -> Sequence[Any]:
    where = f"the {node.operator} node that makes {', '.join(map(repr, node.source.outputs))}"
    try:
        results = OPERATORS[node.operator](node, *inputs)
    except UnsupportedError as error:
        raise UnsupportedError(f"{where} is refused: {error}") from None
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        shapes = ", ".join(str(value.shape) for value in inputs if isinstance(value, Value))
        raise ValueError(f"{where}, from shapes {shapes}, is invalid: {error}") from error
    return [results] if isinstance(results, Value) else results


@operator("If")
def branch(node: Node, condition: Value) -> list[Value]:
    """Exporters branch on shapes, which are known here."""
    taken = node.get("then_branch" if condition.constant().item() else "else_branch")
    return translate(taken, node.builder, node.scope, node.opset)
