"""What a run of `explore` found, as sentences and as a page."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 100


def exploration_sentences(summary: Mapping[str, Any]) -> list[str]:
    sentences = [
        f"{summary['method']} played {summary['episodes']:,} episodes, with {summary['steps']:,} steps in all."
    ]
    if summary["stopped_by"] != "episodes":
        cause = "It was interrupted" if summary["stopped_by"] == "interrupt" else "The time ran out"
        sentences.append(f"{cause}, so the final policy is the best so far.")
    if summary["final_error"] is None:
        sentences.append("Too few episodes were left to test the final policy.")
    else:
        sentences.append(
            f"The final policy returned {summary['final_return']:.4g} on average in {summary['test_episodes']:,} fresh "
            f"episodes (standard error {summary['final_error']:.2g})."
        )
    if summary["optimum"] is not None:
        sentences.append(f"The best possible is {summary['optimum']:.4g}, and the regret was {summary['regret']:.5g}.")
    return [*sentences, *summary["notes"]]


def exploration_page(summary: Mapping[str, Any]) -> bytes:
    from bellfit.report.figures import plot
    from bellfit.report.page import render_page

    returns, optimum = np.asarray(summary["returns"]), summary["optimum"]
    ends = np.unique(np.linspace(0, len(returns), _POINTS + 1).astype(int))
    totals = np.append(0, returns.cumsum())[ends]
    reference = returns[-max(summary["test_episodes"], 1) :].mean() if optimum is None else optimum

    def draw_returns(axes: "Axes") -> None:
        axes.stairs(np.diff(totals) / np.diff(ends), ends, baseline=None, linewidth=1.5, label="mean return")
        if optimum is not None:
            axes.axhline(optimum, color="C1", linestyle="--", label="optimum")
        axes.axvspan(
            len(returns) - summary["test_episodes"], len(returns), color="0.92", zorder=0, label="final policy"
        )
        axes.set(xlabel="episode", ylabel="return")
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3)

    def draw_regret(axes: "Axes") -> None:
        axes.plot(ends, reference * ends - totals)
        axes.set(xlabel="episode", ylabel="regret")

    context = {"sentences": exploration_sentences(summary), "curve": plot(draw_returns), "shortfall": plot(draw_regret)}
    return render_page("explore.html", {**summary, **context})
