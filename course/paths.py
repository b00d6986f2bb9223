"""Paths as users type them."""

import os
from pathlib import Path


def expanded(path: str | os.PathLike[str]) -> Path:
    """The path, with `~` for a home folder.

    A name such as `~old.csv`, which is nobody's home, stays as it is; `Path.expanduser` would
    raise a RuntimeError for it.
    """
    return Path(os.path.expanduser(path))  # noqa: PTH111
