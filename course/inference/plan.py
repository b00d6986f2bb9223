"""A program on the device: its buffers allocated, and its launches recorded once."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from course.inference.limits import check_memory
from course.inference.passes import buffer_sizes
from course.inference.primitives import PRIMITIVES
from course.inference.program import LITERAL, VIEWS, Instruction, Program
from course.ops.convolution.op import Convolution
from course.ops.layout import copy_range
from course.ops.pointwise import relu
from course.runtime.annotations import Array
from course.runtime.arguments import check_indices
from course.runtime.backend import session
from course.runtime.dtypes import convert
from course.runtime.recording import Recording, not_recording, record
from course.runtime.swapping import swaps
from course.runtime.tensor import Tensor, empty, tensor
from course.runtime.workspace import sharing_workspace


class Plan:
    """Load the inputs, `run`, and read the outputs from `tensor`.

    `uploaded` holds the weights that are on the device, for plans of one program to share.
    """

    def __init__(self, program: Program, uploaded: dict[Any, Any] | None = None) -> None:
        sizes = buffer_sizes(program)
        weights = sum(each.nbytes for each in program.instructions if each.op == LITERAL)
        check_memory(sum(sizes.values()) + weights, "the model's weights and buffers")
        self.program = program
        self._made_for = session(), dict(swaps())
        self._uploaded = {} if uploaded is None else uploaded
        with not_recording(), sharing_workspace():
            self._buffers = {key: empty((-(-n // 4),), np.uint32) for key, n in sizes.items()}
            self.steps = [
                (each, self._record(each)) for each in program.instructions if each.launches
            ]
            for name in program.outputs:
                self.tensor(name)
        with record() as self._everything:
            for _, step in self.steps:
                step.run()

    @property
    def is_current(self) -> bool:
        """Whether the backend, and the kernels that `course.use` has swapped, are as they were."""
        return self._made_for == (session(), dict(swaps()))

    def tensor(self, name: str) -> Tensor:
        """Where a value is. A later instruction may reuse the buffer, unless it is an output."""
        instruction = self.program[name]
        if instruction.op in VIEWS:
            return self.tensor(instruction.inputs[0]).reshape(instruction.shape)
        if instruction.value is not None:
            if name not in self._uploaded:
                self._uploaded[name] = tensor(instruction.value)
            return self._uploaded[name]  # type: ignore[no-any-return]
        buffer = self.program.buffers.get(instruction.name, instruction.name)
        return self._buffers[buffer].view(instruction.shape, instruction.dtype)

    def load(self, inputs: Mapping[str, Tensor | Array]) -> None:
        for instruction, _ in self.steps:
            if instruction.op == "gather" and (name := instruction.inputs[1]) in inputs:
                length = self.program[instruction.inputs[0]].shape[instruction.attributes["axis"]]
                check_indices(inputs[name], f"input {name!r}", length, least=-length)
        for name, value in inputs.items():
            copy_into(value, self.tensor(name))

    def run(self) -> None:
        self._everything.run()

    def run_slowly(self) -> Iterator[tuple[Instruction, Array]]:
        """Run one instruction at a time, and read each result before its buffer is reused."""
        for instruction, step in self.steps:
            step.run()
            yield instruction, self.tensor(instruction.name).numpy()

    def _record(self, instruction: Instruction) -> Recording:
        # A program that was fused before `course.use` began still hands its ReLUs over.
        if unfuse := instruction.attributes.get("relu") and "relu" in swaps():
            instruction = replace(instruction, attributes={**instruction.attributes, "relu": False})
        operands, launch = self._operands(instruction), PRIMITIVES[instruction.op].launch
        assert launch is not None
        out = self.tensor(instruction.name)
        sums = empty(out.shape) if unfuse else out
        with record() as step:
            if instruction.size:
                launch(*operands, out=sums, **instruction.attributes)
            if unfuse:
                relu(sums, out=out)
        return step

    def _operands(self, instruction: Instruction) -> list[Any]:
        """A convolution's literal weight and bias arrive packed."""
        names = instruction.inputs
        weights: list[Any] = [self.program[name].value for name in names[1:3]]
        if instruction.op != "convolution" or any(weight is None for weight in weights):
            return [self.tensor(name) for name in names]
        if instruction.name not in self._uploaded:
            self._uploaded[instruction.name] = Convolution(*weights, **instruction.attributes)
        packed = self._uploaded[instruction.name]
        return [self.tensor(names[0]), packed, None, *map(self.tensor, names[3:])]


def copy_into(source: Tensor | Array, target: Tensor) -> Tensor:
    if not isinstance(source, Tensor):
        target.write(source)
    elif source.dtype == target.dtype:
        copy_range(source, target, source.size)
    else:
        convert(source, target.dtype, target)
    return target
