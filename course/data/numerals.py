"""Numbers as people write them in tables: 1234.5, 1,234.5, 1.234,5 and 1 234,5."""

import math
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

MARKS = (".", ",")

SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
# In a column of labels, "none" or "-" may well be a class, so fewer spellings mean "missing".
MISSING_LABELS = {"", "na", "n/a", "<na>", "nan", "null", "?"} | SPREADSHEET_ERRORS
MISSING_NUMBERS = MISSING_LABELS | {"none", "n.a.", ".", "-", "--", "–", "—"}
WORDS = {
    **dict.fromkeys(MISSING_NUMBERS, math.nan),
    **dict.fromkeys(["inf", "+inf", "infinity"], math.inf),
    **dict.fromkeys(["-inf", "-infinity"], -math.inf),
    "true": 1.0,
    "false": 0.0,
}

PLAIN_CHARACTERS = re.compile(r"[-+.0-9eE ]*")
ACCOUNTS_NEGATIVE = re.compile(r"\((\d.*)\)|(\d.*)-")  # (12.5) and 12.5- both mean -12.5
FULL_WIDTH = {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}
TO_ASCII = {**FULL_WIDTH, ord("\N{MINUS SIGN}"): "-"}
SPACERS = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}'’"


def _grammar(mark: str, thousands: str) -> tuple[re.Pattern[str], dict[int, str | None]]:
    """Return the pattern of a number, and the translation that lets `float` read it."""
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{thousands}]\d{{3}})+"
    pattern = rf"[-+]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?"
    return re.compile(pattern), str.maketrans({**dict.fromkeys(thousands), mark: "."})


GRAMMARS = {".": _grammar(".", "," + SPACERS), ",": _grammar(",", "." + SPACERS)}


def parse_number(cell: str, mark: str) -> float | None:
    """Read a cell with this decimal mark: NaN if it is missing, None if it is no number."""
    text = cell.translate(TO_ASCII).strip().lower()
    if negative := ACCOUNTS_NEGATIVE.fullmatch(text):
        text = "-" + (negative[1] or negative[2])
    pattern, translation = GRAMMARS[mark]
    return float(text.translate(translation)) if pattern.fullmatch(text) else WORDS.get(text)


def readings(cells: Sequence[str], marks: Sequence[str]) -> dict[str, NDArray[np.float64]]:
    """Return a column's values under each decimal mark that makes sense of all its cells.

    Text has no reading and 39,1 has one. 3750 has two that agree; 3.750 has two that do not.
    """
    results = {mark: _parse_column(cells, mark) for mark in marks}
    return {mark: values for mark, values in results.items() if values is not None}


def _parse_column(cells: Sequence[str], mark: str) -> NDArray[np.float64] | None:
    text = "".join(cells)
    if (mark == "." or "." not in text) and PLAIN_CHARACTERS.fullmatch(text):
        try:
            return np.array(cells, np.float64)  # the usual column needs no grammar
        except ValueError:
            pass
    values = []
    for cell in cells:
        if (value := parse_number(cell, mark)) is None:
            return None
        values.append(value)
    return np.array(values)
