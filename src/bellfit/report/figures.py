"""Plots in the house style, as images that a page can embed."""

import base64
import io
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6b6b6b", "#f0e442")  # Okabe and Ito

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A label with dollar signs is text.
    "svg.fonttype": "none",
    "svg.hashsalt": "bellfit",  # The same plot gives the same bytes.
    "font.size": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "legend.frameon": False,
}


def plot(draw: Callable[[Axes], object], *, width: float = 6.4, height: float = 3.4) -> str:
    """Let `draw` fill one pair of axes, and return the picture as a data URL for an `<img>`."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(width, height), layout="constrained")
        draw(figure.add_subplot())
        image = io.BytesIO()
        figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
