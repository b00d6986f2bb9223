import subprocess
import sys

import pytest

ipywidgets = pytest.importorskip("ipywidgets")

import matplotlib  # noqa: E402

from course.widgets.explorer import Explorer  # noqa: E402
from course.widgets.picture import drawing  # noqa: E402


class Reciprocal(Explorer):
    size = (2, 1.5)

    def __init__(self):
        self.draws, self.bar = 0, []
        super().__init__(
            n=ipywidgets.IntSlider(2, min=0, max=9),
            echo=ipywidgets.IntSlider(),
            buttons={"Work": self.work},
        )

    def work(self):
        self.bar = [(self._bar.value, self._bar.layout.display) for _ in self.progress("abc")]

    def build(self):
        (self.line,) = self.figure.subplots().plot([0, 1], [0, 1])

    def draw(self):
        self.draws += 1
        self.line.set_ydata([0, 1 / self.state["n"]])
        self.controls["echo"].value = self.state["n"]
        self.caption = "<i>caption</i>"


def test_a_move_redraws_once_on_the_same_axes():
    widget = Reciprocal()
    before, axes = widget.png, widget.figure.axes
    widget.controls["n"].value = 5
    assert widget.png != before
    assert (widget.draws, widget.figure.axes, widget.state) == (2, axes, {"n": 5, "echo": 5})
    widget.set(n=2, echo=7)
    assert (widget.draws, widget.png) == (3, before)


def test_an_error_in_a_callback_is_kept_and_shown_and_the_widget_recovers():
    widget = Reciprocal()
    widget.controls["n"].value = 0
    assert [type(error) for error in widget.errors] == [ZeroDivisionError]
    assert "ZeroDivisionError" in widget._status.value
    widget.controls["n"].value = 1
    assert "&lt;i&gt;caption" in widget._status.value


def test_set_raises():
    with pytest.raises(ZeroDivisionError):
        Reciprocal().set(n=0)
    with pytest.raises(ValueError, match="no control 'm'; try n, echo"):
        Reciprocal().set(m=1)


def test_progress_shows_only_during_the_work():
    widget = Reciprocal()
    widget.buttons["Work"].click()
    assert widget.bar == [(0, None), (1, None), (2, None)]
    assert widget._bar.layout.display == "none"


def test_a_picture_has_the_style_and_leaves_the_users_settings():
    before = matplotlib.rcParams["axes.prop_cycle"]
    with drawing((2, 1)) as picture:
        (line,) = picture.figure.subplots().plot([0, 1])
    assert line.get_color() == "#0072B2"
    assert picture.png.startswith(b"\x89PNG")
    assert matplotlib.rcParams["axes.prop_cycle"] == before


def test_importing_course_in_ipython_is_enough_to_draw_a_verdict():
    script = """
import sys
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance()
import course
assert "matplotlib" not in sys.modules and "taichi" not in sys.modules
bundle, _ = shell.display_formatter.format(course.check("relu", None))
assert "course-verdict" in bundle["text/html"] and "signature" in bundle["text/plain"]
"""
    subprocess.run([sys.executable, "-c", script], check=True)
