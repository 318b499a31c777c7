"""What `bellfit plan` found, as sentences and as a page."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FALLBACKS = {
    "model": "The states are few, so the plan is the best policy of a model that was measured in the simulator.",
    "classifier": "The plan is a classifier of states that imitates the expert's answers.",
    "scores": "The plan imitates the expert's answers by scoring where each action leads.",
}


def plan_sentences(summary: Mapping[str, Any]) -> list[str]:
    """Return what qualifies the status."""
    sentences = [*summary["reasons"], summary["proviso"], _FALLBACKS.get(summary["fallback"])]
    return [sentence for sentence in sentences if sentence]


def plan_page(summary: Mapping[str, Any]) -> bytes:
    """Return the report for the summary that the command prints with --json."""
    from matplotlib.ticker import MaxNLocator

    from bellfit.report.figures import COLOURS, plot
    from bellfit.report.page import render_page

    curve = [point for point in summary["curve"] if math.isfinite(point["high"])]

    def draw(axes: "Axes") -> None:
        queries = [point["expert_queries"] for point in curve]
        widths = [point["high"] - point["estimate"] for point in curve]
        returns = [point["estimate"] for point in curve]
        axes.errorbar(queries, returns, widths, marker="o", capsize=3, label="measured return, 95% interval")
        if summary["expert_value"] is not None:
            axes.axhline(summary["expert_value"], color=COLOURS[1], linestyle="--", label="the expert's value")
        elif (watched := summary["expert_return"]) is not None:
            axes.axhline(watched["estimate"], color=COLOURS[1], linestyle="--", label="the expert's measured return")
        elif summary["upper_bound"] is not None:
            axes.axhline(summary["upper_bound"], color=COLOURS[1], linestyle="--", label="bound on the expert's value")
        axes.set(xlabel="expert queries", ylabel="return")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.figure.legend(loc="outside upper center", ncols=2)

    figure = plot(draw) if len(curve) > 1 else None
    return render_page("plan.html", {"plan": summary, "sentences": plan_sentences(summary), "figure": figure})
