"""The page of `bellfit plan`."""

import math
from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bellfit.report.figures import COLOURS, plot
from bellfit.report.page import render_page


def plan_page(summary: Mapping[str, Any]) -> bytes:
    """Return the report for the summary that the command prints with --json."""
    curve = [point for point in summary["curve"] if math.isfinite(point["high"])]

    def draw(axes: Axes) -> None:
        queries = [point["expert_queries"] for point in curve]
        widths = [point["high"] - point["estimate"] for point in curve]
        returns = [point["estimate"] for point in curve]
        axes.errorbar(queries, returns, widths, marker="o", capsize=3, label="measured return, 95% interval")
        if summary["expert_value"] is not None:
            axes.axhline(summary["expert_value"], color=COLOURS[1], linestyle="--", label="the expert's value")
        elif summary["upper_bound"] is not None:
            axes.axhline(summary["upper_bound"], color=COLOURS[1], linestyle="--", label="bound on the expert's value")
        axes.set(xlabel="expert queries", ylabel="return")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.figure.legend(loc="outside upper center", ncols=2)

    return render_page("plan.html", {"plan": summary, "figure": plot(draw) if len(curve) > 1 else None})
