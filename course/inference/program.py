"""A program: a list of instructions, each of which names one value and says how to compute it."""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from course.inference.listing import format_difference, format_instruction, format_program
from course.inference.signature import Signature
from course.ops.strides import Shape
from course.runtime.annotations import Array

if TYPE_CHECKING:
    from course.inference.compiled import Compiled

PARAMETER, LITERAL = "@param", "@literal"
VIEWS = ("reshape", "identity")  # these share their input's memory, and launch nothing

Pass: TypeAlias = Callable[["Program"], "Program"]


@dataclass(frozen=True, eq=False, repr=False)
class Instruction:
    """name = op[attributes](inputs). No pass changes the value that a name stands for."""

    name: str
    op: str
    inputs: tuple[str, ...] = ()
    attributes: Mapping[str, Any] = field(default_factory=dict)
    shape: Shape = ()
    dtype: np.dtype[Any] = field(default=np.dtype(np.float32))
    value: Array | None = None  # of a literal
    label: str = ""  # what the ONNX file calls this value

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def launches(self) -> bool:
        """Whether it computes anything on the device."""
        return self.op not in (PARAMETER, LITERAL, *VIEWS)

    def __repr__(self) -> str:
        return format_instruction(self)


@dataclass(frozen=True, eq=False, repr=False)
class Program:
    """A model, for inputs of one shape. `course.inference.load` makes one.

    Open axes of the inputs are listed at a default size. `specialise` gives the same program for
    other inputs, by following `recipe`: parse the model again, and repeat the passes.
    """

    instructions: tuple[Instruction, ...]
    outputs: tuple[str, ...]
    signature: Signature
    recipe: Callable[[Mapping[str, Any]], "Program"] | None = None
    assumed: Mapping[str, Array] = field(default_factory=dict)  # inputs that shapes depend on
    buffers: Mapping[str, int] = field(default_factory=dict)  # see `reuse_buffers`
    typed: bool = True  # False: ONNX's own nodes, whose shapes must wait for the inputs

    @property
    def parameter_shapes(self) -> dict[str, tuple[int | str, ...] | None]:
        """Each input's declared shape. An open axis is given by its name."""
        return {name: declared.shape for name, declared in self.signature.inputs.items()}

    @property
    def output_names(self) -> list[str]:
        return [name for name, _ in self.signature.outputs]

    @functools.cached_property
    def _by_name(self) -> dict[str, Instruction]:
        labelled = {each.label: each for each in self.instructions if each.label}
        return labelled | {each.name: each for each in self.instructions}

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    def __getitem__(self, name: str) -> Instruction:
        """An instruction, by its name in the listing or in the ONNX file."""
        if name not in self:
            raise ValueError(f"name is {name!r}, but the program has no such value")
        return self._by_name[name]

    def __repr__(self) -> str:
        return format_program(self)

    def diff(self, other: "Program") -> str:
        """The lines of the listing that `other` lacks (-) and adds (+)."""
        return format_difference(self, other)

    def rewritten(self, instructions: Iterable[Instruction]) -> "Program":
        """A program with other instructions, for a pass to return."""
        return replace(self, instructions=tuple(instructions), recipe=None, buffers={})

    def fits(self, inputs: Mapping[str, Any]) -> bool:
        """Whether the program, as it is listed, is the one for these inputs."""
        return (
            self.typed
            and all(self[name].shape == value.shape for name, value in inputs.items())
            and all(np.array_equal(inputs[name], value) for name, value in self.assumed.items())
        )

    def specialise(self, inputs: Mapping[str, Any]) -> "Program":
        """This program for the shapes of `inputs`, and for their values where shapes need them."""
        arrays = self.signature.check(inputs)
        if self.fits(arrays):
            return self
        if self.recipe is None:
            raise ValueError(
                "this program was rewritten for other shapes; mark the function that rewrote it "
                "@compiler_pass, so that it can be repeated"
            )
        return replace(self.recipe(arrays), recipe=self.recipe)

    def compile(self, passes: Sequence[Pass] | None = None) -> "Compiled":
        """Apply the passes, by default `course.inference.PASSES`, and get ready to run."""
        from course.inference.compiled import Compiled

        return Compiled(self, passes)

    def values(self, inputs: Mapping[str, Any], *names: str) -> dict[str, Array]:
        """Run the program as it is listed, and return the named values, or all that it computes."""
        return self.compile(passes=()).values(inputs, *names)


def compiler_pass(rewrite: Pass) -> Pass:
    """Mark a function from program to program, so that it is repeated for each new shape."""

    @functools.wraps(rewrite)
    def repeatable(program: Program) -> Program:
        result, recipe = rewrite(program) if program.typed else program, program.recipe
        return replace(result, recipe=recipe and (lambda inputs: rewrite(recipe(inputs))))

    return repeatable
