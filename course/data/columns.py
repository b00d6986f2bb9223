"""Deciding what each column of a table holds: numbers, labels or text of no use to a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from course.data.delimited import tidy
from course.data.numerals import MARKS, MISSING_NUMBERS, parse_number, readings

Column: TypeAlias = NDArray[np.float64] | list[str]

MOSTLY = 0.9  # with this share of numbers in a column, the other cells are taken for mistakes
EXACT_INTEGERS = 2**53


@dataclass(frozen=True)
class Places:
    """Where a table's rows came from, so that a message can point at one."""

    source: str
    unit: str  # "line" or "row"
    numbers: Sequence[Any]

    def of(self, row: int) -> str:
        return f"{self.unit} {self.numbers[row]} of {self.source}"


def parse_columns(
    table: dict[str, Column], places: Places, decimal: str | None, point_is_usual: bool
) -> tuple[dict[str, NDArray[np.float64]], dict[str, str]]:
    """Return the columns of numbers, and for each other column a cell that shows it to be text.

    A column such as 3.750, which reads two ways, follows the columns that read only one way.
    """
    numbers = {name: column for name, column in table.items() if isinstance(column, np.ndarray)}
    columns = {name: column for name, column in table.items() if isinstance(column, list)}
    marks = MARKS if decimal is None else (decimal,)
    options = {name: readings(cells, marks) for name, cells in columns.items()}
    marks_in_use = {mark for found in options.values() if len(found) == 1 for mark in found}
    text = {}
    for name, found in options.items():
        if not found:
            text[name] = _text_cell(name, columns[name], places, marks)
        elif len(found) == 1 or np.array_equal(found["."], found[","], equal_nan=True):
            numbers[name] = next(iter(found.values()))
        elif len(marks_in_use) == 1:
            numbers[name] = found[next(iter(marks_in_use))]
        elif point_is_usual and not marks_in_use and "," not in "".join(columns[name]):
            numbers[name] = found["."]
        else:
            row = int(np.nanargmax(abs(found["."] - found[","]) > 0))
            raise ValueError(
                f"{columns[name][row]!r} in column {name!r}, {places.of(row)}, may mean "
                f"{found['.'][row]:g} or {found[','][row]:g}. Say which with "
                "read_table(..., decimal='.') or decimal=','"
            )
    return {name: numbers[name] for name in table if name in numbers}, text


def _text_cell(name: str, cells: Sequence[str], places: Places, marks: Sequence[str]) -> str:
    """Return a cell that is no number; but raise if the column is one of numbers, mistyped."""
    filled = [cell for cell in cells if cell.strip().lower() not in MISSING_NUMBERS]
    words = {cell for cell in set(filled) if all(parse_number(cell, m) is None for m in MARKS)}
    text = [cell for cell in filled if cell in words]
    if len(text) > (1 - MOSTLY) * len(filled):
        return text[0]
    misfits = ([cell for cell in filled if parse_number(cell, mark) is None] for mark in marks)
    cell = (text or min(misfits, key=len))[0]
    fault = "is not a number" if text else "has the wrong decimal mark"
    raise ValueError(
        f"{cell!r} in the numeric column {name!r}, {places.of(list(cells).index(cell))}, {fault}. "
        "Correct or empty the cell, or choose other columns with read_table(..., features=[...])"
    )


def parse_labels(cells: Sequence[str]) -> NDArray[Any]:
    """Return the labels as numbers if they all plainly are, and otherwise as text."""
    spellings, rows = np.unique(np.array(cells, str), return_inverse=True)
    labels = [tidy(spelling) for spelling in spellings.tolist()]
    if labels and all(map(_is_plain_number, labels)):
        found = list(readings(labels, MARKS).values())
        if found and abs(found[0]).max() < EXACT_INTEGERS:
            whole = (found[0] % 1 == 0).all()
            if "," not in "".join(labels) or np.array_equal(found[0], found[-1]):
                return found[0].astype(np.int64 if whole else np.float64)[rows]
    return np.array(labels)[rows]


def _is_plain_number(label: str) -> bool:
    """Neither a word such as "true", nor a code such as 007, whose zeros matter."""
    return label[-1].isdigit() and not (label[0] == "0" and label[1:2].isdigit())
