"""The comparison of bandit learners, as rows and as a page."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

HEADER = ("learner", "regret", "relaxed regret", "std. error", "simple regret", "arms tried")


def _range(low: float, high: float) -> str:
    return " to ".join(dict.fromkeys((f"{low:,.2f}", f"{high:,.2f}")))


def adversary_sentence(summary: Mapping[str, Any]) -> str:
    pulls = summary["pulls"]
    adversary = summary["adversary"]
    return (
        f"In {pulls:,} pulls the best arm earns {pulls * summary['best_mean']:,.2f}. An adversary that knows the "
        f"reservoir, but not which arm is which, earns {_range(adversary['low'], adversary['high'])}."
    )


def comparison_rows(summary: Mapping[str, Any]) -> list[tuple[str, ...]]:
    return [
        (
            each["learner"],
            f"{each['regret']:,.2f}",
            _range(each["relaxed_low"], each["relaxed_high"]),
            f"{each['error']:,.2f}",
            f"{each['simple_regret']:.4f}",
            f"{each['arms_tried']:,.0f}",
        )
        for each in sorted(summary["learners"], key=lambda each: each["regret"])
    ]


def comparison_page(summary: Mapping[str, Any]) -> bytes:
    from bellfit.report.figures import plot
    from bellfit.report.page import render_page

    def draw(axes: "Axes") -> None:
        for each in summary["learners"]:
            axes.plot([0, *summary["checkpoints"]], [0, *each["curve"]], label=each["learner"])
        axes.set(xlabel="pulls", ylabel="regret")
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize="small")

    context = {"sentence": adversary_sentence(summary), "header": HEADER, "rows": comparison_rows(summary)}
    return render_page("bandit.html", {**summary, **context, "figure": plot(draw)})
