"""What every lesson must be, as committed and as a student gets it."""

import ast
import json
import re
import textwrap
from pathlib import Path

import pytest

from course.classroom.handout import student_copy
from course.classroom.lessons import (
    HIDDEN_TESTS,
    SOLUTION,
    lesson_paths,
    notebook_bytes,
    read_notebook,
)

MOST_BYTES = 500_000
A_PATH = re.compile(r"(?<![\w.:/<])(/(home|Users|root|tmp|work|var|opt|usr)/|[A-Z]:\\\\)")


@pytest.fixture(params=lesson_paths(), ids=lambda path: path.stem)
def path(request):
    return request.param


def code_cells(notebook):
    return [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]


def role(cell):
    marks = cell["metadata"].get("nbgrader", {})
    return "solution" if marks.get("solution") else "check" if marks.get("grade") else None


def test_is_committed_executed_with_pictures_and_without_clutter(path):
    notebook = read_notebook(path)
    cells = code_cells(notebook)
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    assert not [o for o in outputs if o["output_type"] == "error" or o.get("name") == "stderr"]
    assert [output for output in outputs if output.get("data", {}).pop("image/png", None)]
    assert "widgets" not in notebook["metadata"]
    assert "vnd.jupyter.widget" not in json.dumps(notebook)
    assert not A_PATH.search(json.dumps(notebook))
    assert path.stat().st_size < MOST_BYTES


def test_each_solution_is_followed_by_a_check_that_nbval_asserts(path):
    cells = code_cells(read_notebook(path))
    assert [role(cell) for cell in cells].count("check") >= 4
    for cell, following in zip(cells, cells[1:], strict=False):  # noqa: RUF007
        assert (role(cell) == "solution") == bool(SOLUTION.search(cell["source"]))
        assert (role(cell) == "solution") == (role(following) == "check")
        if role(following) == "check":
            assert ".require()" in HIDDEN_TESTS.search(following["source"])[2]
            assert ": passed" in json.dumps(following["outputs"])


def test_the_students_copy_gives_nothing_away(path):
    lesson = read_notebook(path)
    copy = student_copy(lesson)
    assert not re.search(
        r"(BEGIN|END) (SOLUTION|HIDDEN)|\.require\(", notebook_bytes(copy).decode()
    )
    for before, after in zip(code_cells(lesson), code_cells(copy), strict=True):
        assert (after["outputs"], after["execution_count"]) == ([], None)
        ast.parse(after["source"])
        solved = [textwrap.dedent(found[2]) for found in SOLUTION.finditer(before["source"])]
        assert after["source"].count("# YOUR CODE HERE") == len(solved)
        lost = len(before["source"].splitlines()) - len(after["source"].splitlines())
        assert not solved or lost == sum(len(region.splitlines()) for region in solved)


PLAY_WITH_THE_WIDGETS = """
from tests.widgets.controls import move
for widget in [*globals().values()]:
    if isinstance(widget, course.widgets.Explorer) and not hasattr(widget, "played_with"):
        widget.played_with = True
        for control in widget.controls.values():
            move(control, 0 if control.value is True else 1)
"""


def test_no_given_code_follows_a_blank_in_its_block(path):
    """The checker would take it for the student's, and call the blank a wrong answer."""
    for cell in code_cells(read_notebook(path)):
        for found in SOLUTION.finditer(cell["source"]):
            following = cell["source"][found.end() :].lstrip("\n")
            assert not re.match(rf"{found[1]}\S", following), cell["source"]


@pytest.mark.slow
def test_the_students_copy_runs_blank_wherever_its_controls_are_left(path, tmp_path, monkeypatch):
    nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")
    lesson = read_notebook(path)
    copy = nbformat.reads(notebook_bytes(student_copy(lesson)).decode(), 4)
    cells = code_cells(copy)
    copy.cells = [
        c for cell in cells for c in (cell, nbformat.v4.new_code_cell(PLAY_WITH_THE_WIDGETS))
    ]
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    nbclient.NotebookClient(copy, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    for before, after in zip(code_cells(lesson), cells, strict=True):
        if role(before) == "check":
            assert "not attempted" in after.outputs[0].data["text/plain"]
