"""Move any ipywidgets control to one of its ends."""

import datetime
import io

import ipywidgets
import numpy as np
from PIL import Image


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
