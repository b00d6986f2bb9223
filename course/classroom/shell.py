"""An IPython shell for a student's code. These functions run in a child process."""

import os
import sys
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from course.classroom.lessons import Output

MOST_CHARACTERS = 20_000


def start(folder: str) -> None:
    from course.runtime.backend import init  # the parent needs no Taichi

    os.chdir(folder)
    sys.path.insert(0, folder)
    os.environ.update(COURSE_THREADS="1", MPLBACKEND="agg", NBGRADER_EXECUTION="autograde")
    init("cpu")  # as a lesson's first cell does, but grading runs only its definitions
    config = Config({"HistoryManager": {"hist_file": ":memory:"}})
    shell = InteractiveShell.instance(config=config, ipython_dir=str(Path(folder, ".ipython")))
    shell.showtraceback = lambda *_, **__: None  # type: ignore[method-assign]  # slow, and unseen


def run(code: str) -> list[Output]:
    """What nbgrader marks by: an error, or a number for partial credit. Printing is dropped."""
    outcome = InteractiveShell.instance().run_cell(code, store_history=True)
    error = outcome.error_before_exec or outcome.error_in_exec
    if error is not None:
        message = str(error)
        if isinstance(error, SyntaxError) and error.text:
            message = f"{error.msg}\n  line {error.lineno}: {error.text.strip()}"
        return [error_output(type(error).__name__, message)]
    if type(outcome.result) in (int, float):
        data = {"text/plain": repr(outcome.result)}
        return [
            {"output_type": "execute_result", "data": data, "metadata": {}, "execution_count": None}
        ]
    return []


def error_output(name: str, message: str) -> Output:
    """An error, as a notebook stores it."""
    message = message[:MOST_CHARACTERS].encode(errors="replace").decode()
    return {"output_type": "error", "ename": name, "evalue": message, "traceback": [message]}
