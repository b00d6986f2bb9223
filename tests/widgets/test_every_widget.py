"""Move every control of every widget to its extremes."""

import datetime
import io

import pytest

ipywidgets = pytest.importorskip("ipywidgets")

import numpy as np  # noqa: E402
from PIL import Image  # noqa: E402

import course  # noqa: E402
from course.widgets.discovery import _declared  # noqa: E402
from course.widgets.explorer import Explorer  # noqa: E402

PUBLIC = [getattr(course.widgets, name) for name in dir(course.widgets)]
EXPLORERS = [c for c in PUBLIC if isinstance(c, type) and issubclass(c, Explorer) and c != Explorer]


def photo():
    file = io.BytesIO()
    pixels = np.random.default_rng(0).integers(0, 256, (40, 50, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(file, "png")
    return {
        "name": "<b>$^$.png",
        "type": "image/png",
        "size": file.tell(),
        "content": file.getbuffer(),
        "last_modified": datetime.datetime(2020, 1, 1),
    }


def extremes(control):
    """The trait to set, and its two most different values."""
    if isinstance(control, ipywidgets.FileUpload):
        return "value", [(), (photo(),)]
    if isinstance(control, ipywidgets.SelectMultiple):
        return "index", [(), tuple(range(len(control.options)))]
    if control.has_trait("index"):
        return "index", [0, len(control.options) - 1] if control.options else [None, None]
    if isinstance(control.value, bool):
        return "value", [False, True]
    if isinstance(control.value, str):
        return "value", ["", "<b> $^$ né " * 3]
    if isinstance(control, ipywidgets.FloatLogSlider):
        return "value", [control.base**control.min, control.base**control.max]
    if isinstance(control.value, tuple):
        return "value", [(control.min, control.min), (control.min, control.max)]
    if control.has_trait("max"):
        return "value", [control.min, control.max]
    return "value", [-(10**6), 10**6]


def move(control, end):
    trait, values = extremes(control)
    setattr(control, trait, values[end])


def unlabelled(figure):
    def named(axis):
        group = getattr(axis.axes, f"get_shared_{axis.axis_name}_axes")().get_siblings(axis.axes)
        return any(getattr(axes, f"get_{axis.axis_name}label")() for axes in group)

    def numbered(axis):  # words on the ticks explain themselves
        labels = [label.get_text() for label in axis.get_ticklabels()]
        return axis.get_visible() and labels and not any(text[:1].isalpha() for text in labels)

    return [
        f"{axis.axis_name} of {axes.get_title() or axes}"
        for axes in figure.axes
        if axes.axison and axes.get_visible()
        for axis in (axes.xaxis, axes.yaxis)
        if numbered(axis) and not named(axis)
    ]


@pytest.mark.parametrize("explorer", EXPLORERS, ids=lambda explorer: explorer.__name__)
def test_every_control_at_its_extremes(explorer, cpu):
    widget = explorer.example()
    bundle = widget._repr_mimebundle_()
    assert "application/vnd.jupyter.widget-view+json" in bundle
    assert np.asarray(Image.open(io.BytesIO(bundle["image/png"]))).std() > 0
    assert unlabelled(widget.figure) == []

    pictures = {widget.png}
    for end in (0, 1):  # one after another, which ends with all of them at that extreme
        for control in widget.controls.values():
            move(control, end)
            pictures.add(widget.png)
        for button in widget.buttons.values():
            button.click()
            pictures.add(widget.png)
    for control in widget.controls.values():
        move(control, 0)
    if widget.errors:
        raise widget.errors[0]
    assert len(pictures) > 1


def test_no_two_files_offer_the_same_name():
    for variable in ("__all__", "DRAWS"):
        names = [name for _, declared in _declared(variable) for name in declared]
        assert names
        assert len(names) == len(set(names))
