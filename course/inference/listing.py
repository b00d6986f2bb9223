"""A program as text: each line is `name = op[attributes](inputs) -> type, {dims}, {strides}`."""

import difflib
from typing import TYPE_CHECKING, Any

import numpy as np

from course.ops.strides import strides_of

if TYPE_CHECKING:
    from course.inference.program import Instruction, Program

MOST_SHOWN = 10  # elements of a literal


def format_program(program: "Program") -> str:
    lines = []
    for instruction in program.instructions:
        typed = program.typed or instruction.value is not None
        line = format_instruction(instruction) if typed else format_call(instruction)
        buffer = program.buffers.get(instruction.name)
        lines.append(line if buffer is None else f"{line}  # buffer {buffer}")
    numbers = [int(name[1:]) for name in _names(program) if name[1:].isdecimal() and name[0] == "@"]
    lines.append(f"@{max(numbers, default=0) + 1} = @return({','.join(program.outputs)})")
    return "\n".join(lines)


def format_instruction(instruction: "Instruction") -> str:
    kind = "float" if instruction.dtype == np.float32 else instruction.dtype.name
    shape = instruction.shape
    return f"{format_call(instruction)} -> {kind}_type, {_text(shape)}, {_text(strides_of(shape))}"


def format_call(instruction: "Instruction") -> str:
    call = instruction.op
    if instruction.op == "@param":
        call += f":{instruction.name}"
    if instruction.value is not None:
        call += _text(instruction.value)
    if instruction.attributes:
        pairs = (f"{key}={_text(value)}" for key, value in instruction.attributes.items())
        call += f"[{','.join(pairs)}]"
    if instruction.inputs:
        call += f"({','.join(instruction.inputs)})"
    return f"{instruction.name} = {call}"


def format_difference(old: "Program", new: "Program") -> str:
    before, after = (format_program(program).splitlines()[:-1] for program in (old, new))
    lines = []
    for tag, i, j, k, m in difflib.SequenceMatcher(None, before, after, False).get_opcodes():
        if tag != "equal":
            lines += [f"- {line}" for line in before[i:j]] + [f"+ {line}" for line in after[k:m]]
    return "\n".join(lines)


def _names(program: "Program") -> list[str]:
    return [instruction.name for instruction in program.instructions]


def _text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return _text(value.ravel().tolist()) if value.size <= MOST_SHOWN else "{ ... }"
    if isinstance(value, tuple | list):
        return "{" + ", ".join(map(_text, value)) + "}"
    if isinstance(value, bool):
        return str(int(value))
    return f"{value:g}" if isinstance(value, float) else str(value)
