"""Keep the pixels of an axis that has not changed. Ticks and labels are most of a redraw."""

from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import RendererAgg


class KeptAxis:
    """Stands in for the `draw` method of one x or y axis."""

    def __init__(self, axis: Any) -> None:
        self._axis = axis
        self._drawn_for: tuple[Any, ...] = ()
        self._patch: tuple[int, int, Any] | None = None  # left, bottom and pixels

    def __call__(self, renderer: Any) -> None:
        axis = self._axis
        if not (isinstance(renderer, RendererAgg) and axis.get_visible()):  # a PDF, say
            type(axis).draw(axis, renderer)
            return
        if self._looks(renderer) != self._drawn_for:
            self._patch = self._draw_alone(renderer)
            self._drawn_for = self._looks(renderer)  # drawing may have added ticks
        if self._patch:
            context = renderer.new_gc()
            renderer.draw_image(context, *self._patch)
            context.restore()

    def _looks(self, renderer: Any) -> tuple[Any, ...]:
        """What a widget may change between two draws."""
        axis, places = self._axis, self._axis.get_majorticklocs()
        texts = axis.label, *(tick.label1 for tick in axis.majorTicks)
        return (
            (renderer.width, renderer.height, renderer.dpi, axis.axes.bbox.bounds),
            (*axis.get_view_interval(), axis.get_scale(), axis.get_label_text()),
            (*places, *axis.major.formatter.format_ticks(places), *axis.get_minorticklocs()),
            [
                (
                    t.get_visible(),
                    str(t.get_color()),
                    t.get_rotation(),
                    hash(t.get_fontproperties()),
                )
                for t in texts
            ],
        )

    def _draw_alone(self, renderer: Any) -> tuple[int, int, Any] | None:
        glass = RendererAgg(renderer.width, renderer.height, renderer.dpi)
        glass.clear()
        type(self._axis).draw(self._axis, glass)
        pixels = np.asarray(glass.buffer_rgba())[::-1]  # draw_image wants the bottom row first
        rows, columns = (np.flatnonzero(pixels[..., 3].any(axis=across)) for across in (1, 0))
        if not len(rows):
            return None
        patch = pixels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        return int(columns[0]), int(rows[0]), patch.copy()


def keep_axes(figure: Any) -> None:
    """From now on, each axis of the figure is drawn again only if it has changed."""
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if not isinstance(axis.draw, KeptAxis):
                axis.draw = KeptAxis(axis)
