"""Handing out the lessons, and marking them."""

from course.classroom.handout import write_notebooks

__all__ = ["write_notebooks"]
