"""Figures for findings. Nothing is drawn until a page asks for it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from bellfit.studies.frame.finding import Draw

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def lines(
    x: ArrayLike,
    measured: Mapping[str, ArrayLike],
    predicted: Mapping[str, ArrayLike] | None = None,
    *,
    xlabel: str,
    ylabel: str,
    logx: bool = False,
    logy: bool = False,
) -> Draw:
    """Plot measurements as solid lines and predictions as dashed ones. A single number is a level line."""

    def draw(axes: "Axes") -> None:
        from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

        places = np.asarray(x)
        for curves, style in ((measured, "o-" if len(places) <= 20 else "-"), (predicted or {}, "--")):
            for label, y in curves.items():
                axes.plot(places, np.broadcast_to(np.asarray(y), places.shape), style, label=label, markersize=4)
        axes.set(xlabel=xlabel, ylabel=ylabel, xscale="log" if logx else "linear", yscale="log" if logy else "linear")
        if not logx and np.issubdtype(places.dtype, np.integer):
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
        for axis, is_log in ((axes.xaxis, logx), (axes.yaxis, logy)):
            if is_log:  # The default labels are mathematical text, which the house style turns off.
                low, high = axis.get_view_interval()
                axis.set_major_locator(
                    LogLocator(subs=(1,) if high > 200 * low else (1, 2, 5) if high > 5 * low else "all")
                )
                axis.set_major_formatter(StrMethodFormatter("{x:g}"))
                axis.set_minor_formatter(NullFormatter())
        _legend_above(axes)

    return draw


def bars(labels: Sequence[str], heights: Mapping[str, ArrayLike], *, ylabel: str) -> Draw:
    """Plot one group of bars a label, with one bar for each named series."""

    def draw(axes: "Axes") -> None:
        axes.set(ylabel=ylabel)
        places = np.arange(len(labels))
        width = 0.8 / len(heights)
        for index, (name, values) in enumerate(heights.items()):
            drawn = axes.bar(places - 0.4 + (index + 0.5) * width, np.asarray(values), width, label=name)
            axes.bar_label(drawn, fmt="%.3g", fontsize="small")
        axes.set_xticks(places, labels)
        axes.margins(y=0.1)
        _legend_above(axes)

    return draw


def _legend_above(axes: "Axes") -> None:
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, fontsize="small")
