"""A CSV file or a DataFrame, reduced to what a classifier needs: numbers and labels."""

import os
import re
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from course.data.columns import Column, Places, parse_columns, parse_labels
from course.data.delimited import fold, read_grid, tidy
from course.data.labels import split_missing
from course.data.notices import listed, notice
from course.data.numerals import MARKS, MISSING_LABELS
from course.paths import expanded

DataFrame: TypeAlias = Any  # pandas is slow to import, and whoever has a DataFrame has done so

PANDAS_BLANK = re.compile(r"Unnamed: \d+")  # what read_csv calls a column without a name


@dataclass(frozen=True, eq=False)
class Table:
    """One row of `features` for each of the `labels`, and a name for each of its columns."""

    features: NDArray[np.float64]
    labels: NDArray[Any]
    feature_names: list[str]


@dataclass(frozen=True)
class Sheet:
    """The labelled rows of a file or a DataFrame, before any column is judged."""

    columns: dict[str, Column]
    labels: NDArray[Any]
    places: Places
    set_aside: Sequence[Any]  # the numbers of the rows that are already known to be incomplete
    point_is_usual: bool  # whether 3.750 is under four when nothing else tells


def read_table(
    path: str | os.PathLike[str] | DataFrame,
    target: str,
    *,
    features: Sequence[str] | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
) -> Table:
    """Read a CSV file or a DataFrame whose column `target` holds the labels.

    Columns of text are dropped, and then incomplete rows, each with a notice. `features` names
    the columns to keep instead. `decimal` is "." or ",", for a table that does not show which.
    """
    if decimal is not None and decimal not in MARKS:
        raise ValueError(f"decimal was {decimal!r}; it must be '.' or ','")
    if isinstance(features, str):
        raise TypeError(f"features was {features!r}; it must be a list of column names")
    if is_frame(path):
        return frame_table(path, target, features, decimal)
    sheet = _file_sheet(expanded(path), str(target), features, encoding)
    return _clean(sheet, decimal, chosen=features is not None)


def is_frame(value: object) -> bool:
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


def frame_table(
    frame: DataFrame, target: Any, features: Sequence[str] | None, decimal: str | None = None
) -> Table:
    """Clean a DataFrame. `target` is the name of one of its columns, or the labels themselves."""
    header = _frame_header(frame)
    source, target_index = "the DataFrame", None
    if isinstance(target, str | int):
        target_index = _find("target", str(target), header, source)
        target = frame.iloc[:, target_index]
    labels, missing = split_missing(target, len(frame))
    kept = frame[~missing]
    chosen = _choose(header, target_index, features, source)
    columns = {name: _frame_column(kept.iloc[:, index]) for name, index in chosen.items()}
    places = Places(source, "row", kept.index)
    sheet = Sheet(columns, labels, places, list(frame.index[missing]), point_is_usual=True)
    return _clean(sheet, decimal, chosen=features is not None)


def frame_features(frame: DataFrame, features: Sequence[str] | None) -> NDArray[np.float64]:
    """Return a DataFrame's columns as numbers, with every row: NaN stands for a missing value."""
    header = _frame_header(frame)
    chosen = _choose(header, None, features, "the DataFrame")
    columns = {name: _frame_column(frame.iloc[:, index]) for name, index in chosen.items()}
    places = Places("the DataFrame", "row", frame.index)
    numbers, text = parse_columns(columns, places, None, point_is_usual=True)
    _refuse_text(text, places.source)
    return np.column_stack(list(numbers.values()))


def _frame_header(frame: DataFrame) -> list[str]:
    return ["" if PANDAS_BLANK.fullmatch(str(name)) else tidy(str(name)) for name in frame.columns]


def _frame_column(series: Any) -> Column:
    series = series.infer_objects()
    if series.dtype.kind in "biuf":
        return np.asarray(series.to_numpy(np.float64, na_value=np.nan))
    return ["" if gap else str(cell) for cell, gap in zip(series, series.isna(), strict=True)]


def _file_sheet(path: Path, target: str, features: Sequence[str] | None, encoding: str) -> Sheet:
    grid = read_grid(path, target, encoding)
    target_index = _find("target", target, grid.header, str(path))
    cells = np.array(grid.rows, object).reshape(-1, len(grid.header))
    lines = np.array(grid.lines)
    labelled = np.array([fold(cell) not in MISSING_LABELS for cell in cells[:, target_index]], bool)
    chosen = _choose(grid.header, target_index, features, str(path))
    return Sheet(
        {name: cells[labelled, index].tolist() for name, index in chosen.items()},
        parse_labels(cells[labelled, target_index].tolist()),
        Places(str(path), "line", lines[labelled].tolist()),
        set_aside=sorted(grid.short_lines + lines[~labelled].tolist()),
        point_is_usual=grid.delimiter == ",",
    )


def _find(argument: str, name: str, header: list[str], source: str) -> int:
    """Return a column's index. Letter case counts only where it tells two columns apart."""
    matches = [index for index, other in enumerate(header) if other == name]
    matches = matches or [index for index, other in enumerate(header) if fold(other) == fold(name)]
    if not matches:
        raise ValueError(
            f"{argument} was {name!r}; it must be one of the columns of {source}: "
            f"{listed([repr(other) for other in header], 40)}"
        )
    if len(matches) > 1:
        raise ValueError(f"{source} has {len(matches)} columns named {name!r}: rename one")
    return matches[0]


def _choose(
    header: list[str], target_index: int | None, features: Sequence[str] | None, source: str
) -> dict[str, int]:
    """Return the name and index of each column that may become a feature."""
    if features is None:
        indices = [index for index in range(len(header)) if index != target_index]
        # A column without a name is usually the row number, from which a model would "learn".
        if unnamed := [index + 1 for index in indices if not header[index]]:
            notice(f"{source}: dropped the columns that have no name: number {listed(unnamed)}")
        indices = [index for index in indices if header[index]]
    else:
        known = {name: index for index, name in enumerate(header) if name}
        counts = Counter(header)
        indices = [
            known[name] if counts[name] == 1 else _find("a feature", name, header, source)
            for name in map(str, features)
        ]
        if target_index in indices:
            raise ValueError("features names the target's column; it must name only others")
    for name, count in Counter(header[index] for index in indices).items():
        if count > 1:
            raise ValueError(f"{source} has {count} columns named {name!r}: rename one")
    return {header[index]: index for index in indices}


def _clean(sheet: Sheet, decimal: str | None, chosen: bool) -> Table:
    """Drop the columns that are not numbers, unless they were `chosen`, and then the gaps."""
    source = sheet.places.source
    if not len(sheet.labels):
        raise ValueError(f"{source} has no complete row with a label")
    numbers, text = parse_columns(sheet.columns, sheet.places, decimal, sheet.point_is_usual)
    text |= {name: "" for name, values in numbers.items() if np.isnan(values).all()}
    if chosen:
        _refuse_text(text, source)
    names = [name for name in sheet.columns if name not in text]
    if not names:
        raise ValueError(f"{source} has no column of numbers, only {_described(text) or 'labels'}")
    if text:
        notice(f"{source}: dropped the columns that are not numbers: {_described(text)}")

    features = np.column_stack([numbers[name] for name in names])
    if len(infinite := np.argwhere(np.isinf(features))):
        row, column = infinite[0]
        raise ValueError(f"column {names[column]!r} is infinite in {sheet.places.of(row)}")
    complete = _complete_rows(features, names, sheet)
    _point_out_twins(sheet.labels, source)
    return Table(features[complete], sheet.labels[complete], names)


def _complete_rows(features: NDArray[np.float64], names: list[str], sheet: Sheet) -> Any:
    gaps = np.isnan(features)
    complete = ~gaps.any(axis=1)
    places = sheet.places
    if not complete.any():
        raise ValueError(
            f"every row of {places.source} has a missing value, most often in column "
            f"{names[gaps.sum(axis=0).argmax()]!r}. Choose other columns with "
            "read_table(..., features=[...])"
        )
    rows = np.flatnonzero(~complete).tolist()
    if dropped := [*sheet.set_aside, *(places.numbers[row] for row in rows)]:
        notice(
            f"{places.source}: dropped {len(dropped):,} of {len(dropped) + complete.sum():,} rows, "
            f"which have missing values: {places.unit} {listed(dropped)}"
        )
    return complete


def _point_out_twins(labels: NDArray[Any], source: str) -> None:
    """Only warn: 'Cat' and 'cat.' are one class mistyped, but 'A' and 'a' may be two."""
    seen: dict[str, str] = {}
    for label in np.unique(labels).tolist() if labels.dtype.kind == "U" else []:
        twin = seen.setdefault(fold(label).rstrip("."), label)
        if twin != label:
            notice(f"{source}: the labels {twin!r} and {label!r} look alike, but are two classes")
            return


def _refuse_text(text: dict[str, str], source: str) -> None:
    if text:
        raise ValueError(f"features must be numbers, but {source} has {_described(text)}")


def _described(text: dict[str, str]) -> str:
    examples = {name: f"holds {cell[:30]!r}" if cell else "empty" for name, cell in text.items()}
    return listed([f"{name!r} ({example})" for name, example in examples.items()], 40)
