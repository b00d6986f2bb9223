"""The exercises, and the checker that the notebooks, the tests and the grader share."""

from course.exercises.arguments import floats, integers, zeros
from course.exercises.checking import check
from course.exercises.definition import Exercise, HostExercise, exercise, host_exercise
from course.exercises.lookup import get, hint, names
from course.exercises.verdict import CheckFailed, Verdict

__all__ = [
    "CheckFailed",
    "Exercise",
    "HostExercise",
    "Verdict",
    "check",
    "exercise",
    "floats",
    "get",
    "hint",
    "host_exercise",
    "integers",
    "names",
    "zeros",
]
