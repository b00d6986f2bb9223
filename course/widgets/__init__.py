"""Explorers and plots. Each name loads on first use, from the file whose `__all__` lists it."""

from course.widgets.discovery import find as __getattr__  # noqa: F401
from course.widgets.discovery import public_names as __dir__

__all__ = __dir__()
