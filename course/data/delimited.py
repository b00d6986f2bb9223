"""Cutting a CSV file into a header and rows of text cells.

The caller knows the name of one column. That settles what would otherwise be two guesses: the
header is the line that holds the name, and the delimiter is the one that sets it apart.
"""

import csv
import itertools
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from course.data.notices import notice
from course.data.unpacking import OPENERS

DELIMITERS = ",;\t|"
MAX_BYTES = 1 << 30
HEADER_SEARCH_LINES = 100
BYTE_ORDER_MARK = "\ufeff"
SUMMARIES = {"total", "totals", "grand total", "sum", "average", "mean"}


@dataclass
class Grid:
    """A file's cells. Each row is as long as the header, and `lines` says where it was."""

    delimiter: str
    header: list[str]
    rows: list[list[str]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    short_lines: list[int] = field(default_factory=list)  # left out, as their cells may be shifted


def tidy(text: str) -> str:
    """Remove the differences that nobody can see: extra spaces, and how an accent is coded."""
    return unicodedata.normalize("NFC", " ".join(text.replace(BYTE_ORDER_MARK, "").split()))


def fold(name: str) -> str:
    """Return the form in which "Body mass" and "body_mass" are equal."""
    return tidy(unicodedata.normalize("NFKC", name).replace("_", " ")).casefold()


def read_grid(path: Path, column: str, encoding: str) -> Grid:
    """Read the table in `path` whose header names `column`."""
    if (size := path.stat().st_size) > MAX_BYTES:
        raise ValueError(f"{path} has {size:,} bytes; the limit for a table is {MAX_BYTES:,}")
    if path.suffix.lower() in (".zip", *OPENERS):
        raise ValueError(f"{path} is compressed; unpack it, and name the CSV file inside")
    try:
        with path.open(encoding=encoding) as file:
            lines = (line.lstrip(BYTE_ORDER_MARK).rstrip(" \n") + "\n" for line in file)
            head = list(itertools.islice(lines, HEADER_SEARCH_LINES))
            start, delimiter = _find_header(head, column, path)
            records = _records(itertools.chain(head[start:], lines), delimiter, start, path)
            return _fill(Grid(delimiter, _trimmed(next(records)[1])), records, path)
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding} text. Save it as CSV in UTF-8, or name its encoding, "
            "as in read_table(..., encoding='cp1252') or encoding='utf-16'"
        ) from error
    except LookupError as error:
        raise ValueError(f"encoding was {encoding!r}, which Python does not know") from error


def _find_header(head: list[str], column: str, path: Path) -> tuple[int, str]:
    """Return the header's index among the lines, and its delimiter."""
    splits = {
        (index, delimiter): names
        for index in range(len(head))
        for delimiter in DELIMITERS
        if (names := _names(head, index, delimiter))
    }
    widths = {
        place: len(names)
        for place, names in splits.items()
        if len(names) > 1 and fold(column) in map(fold, names)
    }
    if widths:  # a title such as "Target,species" is far narrower than the header below it
        return next(place for place, width in widths.items() if 2 * width > max(widths.values()))
    if "\0" in "".join(head[:1]):
        raise UnicodeError
    if not splits:
        raise ValueError(f"{path} is empty")
    widest = max(splits.values(), key=len)
    if len(widest) == 1:
        raise ValueError(f"{path} has no columns separated by commas, semicolons or tabs")
    shown = ", ".join(map(repr, widest[:40]))
    raise ValueError(f"target was {column!r}; it must be one of the columns of {path}: {shown}")


def _names(head: list[str], index: int, delimiter: str) -> list[str]:
    try:
        return _trimmed(next(csv.reader(head[index:], delimiter=delimiter, skipinitialspace=True)))
    except csv.Error:  # with the wrong delimiter, a wide line is one overlong cell
        return []


def _trimmed(cells: list[str]) -> list[str]:
    """Tidy a header's cells, without the empty ones that spreadsheets leave at its end."""
    names = [tidy(cell) for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


def _records(
    lines: Iterable[str], delimiter: str, skipped: int, path: Path
) -> Iterator[tuple[int, list[str]]]:
    """Yield each record that is not blank, with the number of the line on which it starts."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line} of {path} has an unmatched quote ({error})") from error


def _fill(grid: Grid, records: Iterator[tuple[int, list[str]]], path: Path) -> Grid:
    width = len(grid.header)
    for line, cells in records:
        if any(map(str.strip, cells[width:])):
            raise ValueError(
                f"line {line} of {path} has {len(cells)} cells, but the header names {width}. "
                f"Name every column, and put quotes round a cell that holds {grid.delimiter!r}"
            )
        if len(cells) < width:
            grid.short_lines.append(line)
        elif tidy(cells[0]) != grid.header[0] or _trimmed(cells) != grid.header:
            grid.rows.append(cells[:width])  # files joined end to end repeat their header
            grid.lines.append(line)
    _drop_summaries(grid, path)
    return grid


def _drop_summaries(grid: Grid, path: Path) -> None:
    """Remove the row of totals under a spreadsheet, unless "total" is a value like any other."""
    while grid.rows and fold(word := grid.rows[-1][0]).rstrip(":") in SUMMARIES:
        if any(row[0] == word for row in grid.rows[:-1]):
            return
        grid.rows.pop()
        notice(f"{path}: dropped line {grid.lines.pop()}, which is a summary ({word!r})")
