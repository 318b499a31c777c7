"""Limits in plain sentences, and the gain against the budget as a plot."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from bellfit.logs.schema import Label
from bellfit.ope.evaluation import Evaluation
from bellfit.ope.interval import Interval
from bellfit.report.answer import Names, capitalised, in_words
from bellfit.report.wording import number


@dataclass(frozen=True)
class LimitStatus:
    """How the learned policy stands with one limit."""

    name: Label  # of the outcome, or of the action
    kind: Literal["outcome", "share"]
    limit: float
    value: Interval  # at the level of 95%, whatever that of the other intervals
    baseline_value: Interval
    holds: bool  # whether the whole interval is within the limit
    price: float  # the reward that one more unit of the outcome, or one more such decision, would buy
    curve: list[list[float]]  # by the fitted values, how much more than the policy other budgets spend and earn

    @property
    def binds_baseline(self) -> bool:
        return self.baseline_value.low is not None and self.baseline_value.low > self.limit


def subject(status: LimitStatus, names: Names) -> str:
    return f"`{status.name}`" if status.kind == "outcome" else f"the share of {names.of_action(status.name)}"


def _subjects(statuses: Sequence[LimitStatus], names: Names) -> str:
    return f"the limit{'s' * (len(statuses) > 1)} on " + " and ".join(subject(one, names) for one in statuses)


def headline(plain: str, evaluation: Evaluation, statuses: Sequence[LimitStatus], names: Names) -> str:
    """Qualify the recommendation, which weighs the reward alone."""
    unshown = [one for one in statuses if not one.holds]
    broken = [one for one in statuses if one.binds_baseline]
    if unshown:
        if evaluation.recommendation == "adopt":
            return f"{capitalised(names.policy)} earns more, but is not shown to keep to {_subjects(unshown, names)}."
        return f"{plain} {capitalised(names.policy)} is not shown to keep to {_subjects(unshown, names)}."
    if not broken or evaluation.recommendation == "adopt":
        return plain
    earns = "earns no more" if evaluation.recommendation == "keep" else "is not shown to earn more"
    return (
        f"{capitalised(names.policy)} keeps to {_subjects(broken, names)}, and {names.baseline} does not. "
        f"The policy {earns}."
    )


def on_price(status: LimitStatus, names: Names) -> str:
    if not status.price:
        return f"The limit on {subject(status, names)} costs nothing: the policy would spend no more without it."
    unit = f"unit of `{status.name}`" if status.kind == "outcome" else f"decision for {names.of_action(status.name)}"
    return f"By the fitted values, one more {unit} would buy about {number(status.price)} in `{names.reward}`."


def rows(statuses: Sequence[LimitStatus], names: Names) -> list[list[str]]:
    """Return each limit's subject, its size, the policy's and the baseline's spend, and whether it holds."""
    return [
        [
            subject(one, names),
            f"{one.limit:g}",
            in_words(one.value),
            in_words(one.baseline_value),
            "yes" if one.holds else "not shown",
        ]
        for one in statuses
    ]


def curve_plot(status: LimitStatus, names: Names) -> str | None:
    if len(status.curve) < 2 or status.value.estimate is None:
        return None
    from bellfit.report.figures import COLOURS, plot

    spent = status.value.estimate
    more, gain = np.array(status.curve).T
    if status.kind == "share":
        more = more.clip(-spent, 1 - spent)

    def draw(axes: Any) -> None:
        axes.axhline(0, color="#dde2e8", linewidth=1)
        axes.plot(spent + more, gain, label="other budgets")
        axes.plot([spent], [0], "o", color=COLOURS[1], label="this policy")
        axes.axvline(status.limit, color=COLOURS[6], linestyle="--", linewidth=1, label="the limit")
        axes.set_xlabel(subject(status, names).replace("`", "")[:60])
        axes.set_ylabel(f"{names.reward[:30]}, against this policy")
        axes.legend(loc="lower right")

    return plot(draw)
