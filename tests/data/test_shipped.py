import subprocess
import sys

import pytest

from course.data import bundled


def test_every_shipped_file_is_credited():
    credits = bundled("CREDITS.md")
    files = [path for path in credits.parent.iterdir() if path.is_file() and path != credits]
    text = credits.read_text(encoding="utf-8")
    assert files
    assert [path.name for path in files if f"`{path.name}`" not in text] == []


@pytest.mark.parametrize("name", ["iris.csv", "../tables.py", ""])
def test_an_unknown_name_lists_the_real_ones(name):
    with pytest.raises(ValueError, match=r"penguins\.csv"):
        bundled(name)


def test_importing_the_readers_loads_nothing_heavy():
    heavy = "{'pandas', 'pooch', 'PIL', 'taichi'}"
    code = f"import sys, course.data; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
