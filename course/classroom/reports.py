"""The table of grades and the feedback pages. Whatever a student wrote stays text in both."""

import csv
import io
from collections.abc import Callable, Iterable
from html import escape
from typing import Any

from course.classroom.lessons import Cell, Notebook, marks

FORMULA_SIGNS = ("=", "+", "-", "@")
PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<title>{title}</title>
<style>
body {{ font: 16px/1.5 sans-serif; max-width: 56em; margin: 2em auto; padding: 0 1em }}
pre {{ background: #f5f5f5; padding: 0.7em 1em; white-space: pre-wrap }}
pre.error {{ border-left: 4px solid #D55E00 }}
h2 {{ font-size: 1.15em; border-top: 1px solid #ddd; padding-top: 0.8em }}
</style>
<h1>{title}</h1>
{body}
</html>
"""


def grades_table(book: Any, note: Callable[[str, str, str], str]) -> str:
    """A CSV with a row for each student. A cell is empty where nothing was handed in."""
    assignments = sorted(book.assignments, key=lambda assignment: assignment.name)
    exercises = [
        (cell.id, f"{notebook.name}/{cell.name}")
        for assignment in assignments
        for notebook in assignment.notebooks
        for cell in [*notebook.grade_cells, *notebook.task_cells]
    ]
    text = io.StringIO()
    table = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    table.writerow(["student", *(_text(n) for _, n in exercises), "late penalty", "total", "notes"])
    for student in sorted(book.students, key=lambda student: student.id):
        marked = [notebook for handed in student.submissions for notebook in handed.notebooks]
        points = {grade.cell_id: grade.score for notebook in marked for grade in notebook.grades}
        penalty = sum(notebook.late_submission_penalty or 0 for notebook in marked)
        notes = [note(student.id, n.assignment.assignment.name, n.name) for n in marked]
        table.writerow(
            [
                _text(student.id),
                *(points.get(cell, "") for cell, _ in exercises),
                penalty,
                max(sum(points.values()) - penalty, 0),
                _text("; ".join(filter(None, notes))),
            ]
        )
    return text.getvalue()


def _text(text: str) -> str:
    """A spreadsheet would run a cell that starts like a formula. An apostrophe stops it."""
    return f"'{text}" if text.lstrip().startswith(FORMULA_SIGNS) else text


def feedback_page(marked: Any, notebook: Notebook) -> str:
    """For each exercise: its points, the answer, and what the checker found."""
    grades = {grade.name: grade for grade in marked.grades}
    parts = [f"<p>{marked.score:g} of {marked.max_score:g} points.</p>"]
    if marked.late_submission_penalty:
        parts.append(f"<p>Less {marked.late_submission_penalty:g} for lateness.</p>")
    if note := notebook["metadata"]["marking"]["note"]:
        parts.append(f"<p>Note: {escape(note)}.</p>")
    answers, others = [], []
    for cell in notebook["cells"]:
        if marks(cell).get("solution"):
            answers.append(cell)
        if marks(cell).get("grade"):
            grade = grades[marks(cell)["grade_id"]]
            parts.append(f"<h2>{escape(grade.name)}: {grade.score:g} of {grade.max_score:g}</h2>")
            parts += [f"<pre>{escape(_numbered(answer))}</pre>" for answer in answers]
            parts += _errors(answers if cell in answers else [*answers, cell])
            answers = []
        elif not cell["metadata"]:
            others.append(cell)
    if errors := _errors(others):
        parts += ["<h2>Errors in other cells, which cost nothing</h2>", *errors]
    title = escape(f"{marked.name}: {marked.student.id}")
    return PAGE.format(title=title, body="\n".join(parts))


def _numbered(cell: Cell) -> str:
    return "\n".join(f"{n:3}  {line}" for n, line in enumerate(cell["source"].split("\n"), 1))


def _errors(cells: Iterable[Cell]) -> list[str]:
    errors = [o for cell in cells for o in cell.get("outputs", ()) if o["output_type"] == "error"]
    texts = [f"{e['ename']}: {e['evalue']}".removeprefix("CheckFailed: ") for e in errors]
    return [f'<pre class="error">{escape(text)}</pre>' for text in texts]
