"""Finding, restoring and running a notebook, without any kernels."""

import json

import pytest

from course.classroom.submissions import read_submission, restore


def cell(source, name=None, **marks):
    metadata = {"nbgrader": {"grade_id": name, **marks}} if name else {}
    return {"cell_type": "code", "metadata": metadata, "source": source}


MASTER = {
    "metadata": {},
    "cells": [
        cell("a = 'secret'", "a-answer", solution=True),
        cell("assert a == 1", "a", grade=True, points=1),
        cell("b = 'secret'", "b-answer", solution=True),
        cell("assert b == 2", "b", grade=True, points=1),
    ],
}


def sources(*cells):
    return [each["source"] for each in restore(list(cells), MASTER)["cells"]]


def test_checks_come_back_after_their_answers_and_solutions_never_do():
    assert sources(cell("a = 1", "a-answer"), cell("a = 5")) == [
        *("a = 1", "assert a == 1", "a = 5", "assert b == 2")
    ]
    assert sources(cell("x", "b"), cell("y", "b"), cell("z", "a")) == [
        *("x", "assert b == 2", "assert a == 1")
    ]


@pytest.mark.parametrize(
    ("files", "marked", "note"),
    [
        (["l.ipynb"], "l.ipynb", ""),
        (["L (1).ipynb.json"], "L (1).ipynb.json", "in place of l.ipynb"),
        (["l.ipynb", "m.ipynb"], "l.ipynb", "not m.ipynb"),
        (["m.ipynb", "n.ipynb"], None, "any of m.ipynb, n.ipynb"),
        ([], None, "there is no l.ipynb"),
    ],
)
def test_which_file_is_marked(tmp_path, files, marked, note):
    (tmp_path / "scratch.ipynb").write_text(json.dumps({"cells": [cell("1")]}))
    for file in files:
        (tmp_path / file).write_text(json.dumps({"cells": [cell(file, "a-answer")]}))
    cells, said = read_submission(tmp_path, "l.ipynb", MASTER)
    assert [each["source"] for each in cells] == ([marked] if marked else [])
    assert note in said
    assert bool(said) == bool(note)


@pytest.mark.parametrize("content", [b"", b"\xff\xfe\x00", b"{}", b'{"cells": [3]}', b"[" * 10**5])
def test_a_damaged_file_gives_a_note(tmp_path, content):
    (tmp_path / "l.ipynb").write_bytes(content)
    cells, note = read_submission(tmp_path, "l.ipynb", MASTER)
    assert cells == []
    assert note.startswith("l.ipynb cannot be read")


def test_a_hang_and_a_crash_cost_one_statement_each(tmp_path):
    pytest.importorskip("nbgrader")
    from course.classroom.executing import Run

    answer = "a = abs(-1)\nwhile True: pass\nimport os; os.abort()\nb = 3"
    notebook = restore([cell(answer, "b-answer")], MASTER)
    Run(tmp_path, time_limit=60).execute(notebook)
    errors = {c["source"]: [o["ename"] for o in c["outputs"]] for c in notebook["cells"]}
    assert errors == {
        answer: ["TimeLimit", "Crash"],
        "assert a == 1": [],
        "assert b == 2": ["AssertionError"],
    }
