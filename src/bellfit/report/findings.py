"""What each check of a log found, in plain sentences."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from bellfit.base.plain import plain
from bellfit.diagnostics.action_coverage import LogCoverage
from bellfit.diagnostics.amplification import Amplification
from bellfit.diagnostics.completeness import CompletenessTest
from bellfit.diagnostics.markov import MarkovTest
from bellfit.logs.schema import Schema
from bellfit.ope.evaluation import Evaluation
from bellfit.report.spots import DescribedSpot
from bellfit.report.wording import number, percent, where

LEVEL = 0.05
_NOTABLE_MISFIT = 0.02  # of the variation. A large log shows a pattern in the residuals of any fit.
_FEW_ROWS = 30
_MAX_SENTENCES = 4

Status = Literal["ok", "problem", "not tested", "advice"]


@dataclass(frozen=True)
class Finding:
    name: str
    question: str
    status: Status
    sentences: list[str]


def _some(names: list[str]) -> str:
    more = len(names) - _MAX_SENTENCES
    return ", ".join(f"`{name}`" for name in names[:_MAX_SENTENCES]) + (f" and {more} more" if more > 0 else "")


def _chance(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"


def on_coverage(coverage: LogCoverage, schema: Schema) -> Finding:
    total, sentences = sum(one.rows for one in coverage.actions), []
    holes = sorted((region for region in coverage.regions if region.missing), key=lambda region: -region.rows)
    for region in holes[:_MAX_SENTENCES]:
        spilled = any(n for n, one in zip(region.counts, coverage.actions, strict=True) if one.action in region.missing)
        verb = ("is" if len(region.missing) == 1 else "are") + (" almost" if spilled else "")
        share = percent(region.rows / total)
        place = where(schema, coverage.places, region.place)
        sentences.append(f"{_some(region.missing)} {verb} never taken {place}, which is {share} of the log.")
    if holes:
        sentences.append("The log cannot score a policy that does otherwise there.")
    if rare := [one.action for one in coverage.actions if one.rows < _FEW_ROWS]:
        sentences.append(f"The log has fewer than {_FEW_ROWS} rows of {_some(rare)}, which is too few to judge by.")
    if len(coverage.actions) == 1:
        sentences.append("The log has a single action, so it shows no alternative.")
    rarest = min(coverage.actions, key=lambda one: one.rows)
    fine = f"No region clearly lacks an action. The rarest action, `{rarest.action}`, has {rarest.rows:,} rows."
    return Finding(
        "coverage", "Is every action tried everywhere?", "problem" if sentences else "ok", sentences or [fine]
    )


def described_coverage(coverage: LogCoverage, schema: Schema) -> dict[str, Any]:
    """Return the counts with each region in words."""
    regions = [
        {
            "where": where(schema, coverage.places, one.place),
            "rows": one.rows,
            "counts": one.counts,
            "missing": one.missing,
        }
        for one in coverage.regions
    ]
    return {"actions": plain(coverage.actions), "regions": regions, "region_count": coverage.region_count}


def on_memory(test: MarkovTest | None) -> Finding:
    def finding(status: Status, *sentences: str) -> Finding:
        return Finding("memory", "Do the state columns hold all that matters?", status, list(sentences))

    if test is None:
        return finding("not tested", "Too few rows have both a past and a like row in another episode.")
    if test.p_value >= LEVEL:
        return finding(
            "ok",
            f"In {test.pairs:,} pairs of rows with like states and one action, the past adds nothing clear to what the "
            f"state predicts ({_chance(test.p_value)}).",
        )
    return finding(
        "problem",
        f"Between rows with like states and one action, {percent(test.share)} of the variation in {test.outcome} is "
        f"explained by {test.past} ({_chance(test.p_value)}).",
        "So the state leaves something out, and values may be off by more than their intervals say. Add a column that "
        "holds this history, or what lies behind it.",
    )


def on_completeness(test: CompletenessTest | None, fit: str) -> Finding:
    def finding(status: Status, *sentences: str) -> Finding:
        return Finding("completeness", f"Can {fit} follow the rewards, step after step?", status, list(sentences))

    if test is None:
        return finding("not tested", "The log has too few rows for this fit, or the fit has too many weights.")
    if test.p_value >= LEVEL:
        return finding(
            "ok", f"On {test.rows:,} held-out rows, a forest finds nothing that it misses ({_chance(test.p_value)})."
        )
    what = "the reward" if test.steps == 1 else f"its own forecast of {test.steps} steps' rewards"
    return finding(
        "problem",
        f"On {test.rows:,} held-out rows it misses {what} by about {number(test.error)} or more, which is "
        f"{percent(test.share)} of the variation ({_chance(test.p_value)}).",
        "This class is not Bellman complete, so `fqi` and `fqe` with it alone may drift.",
    )


def on_residuals(test: CompletenessTest | None) -> Finding:
    def finding(status: Status, *sentences: str) -> Finding:
        return Finding("completeness", "Does the fit behind the value follow the rewards?", status, list(sentences))

    if test is None:
        return finding("not tested", "Too few rows do as the policy does, or the log cannot score it.")
    where = f"On {test.rows:,} held-out rows that do as the policy does, a forest finds"
    if test.p_value >= LEVEL:
        return finding("ok", f"{where} nothing that the fit misses ({_chance(test.p_value)}).")
    found = (
        f"{where} that the fit misses by about {number(test.error)}, which is {percent(test.share)} of the variation "
        f"({_chance(test.p_value)})."
    )
    if test.share < _NOTABLE_MISFIT:
        return finding("ok", found, "That is too little to matter.")
    return finding(
        "problem",
        found,
        "The value then rests on the weights alone. Add columns that make the pattern plain, such as a product or a "
        "ratio of the present ones.",
    )


def on_amplification(terms: Amplification | None, fit: str) -> Finding:
    def finding(status: Status, *sentences: str) -> Finding:
        return Finding("lstd", f"Is {fit} stable for this policy?", status, list(sentences))

    if terms is None:
        return finding("not tested", "The log has too few rows for this fit, or the fit has too many weights.")
    margin = f"{number(terms.sigma_min)}, with a standard error of {number(terms.sigma_min_error)}"
    sentences = [
        f"The log may not fix the fit at all: the smallest singular value of its equations is {margin}."
        if terms.singular
        else f"The log fixes the fit: the smallest singular value of its equations is {margin}."
    ]
    if diverges := terms.growth > 1 + 1e-6:
        sentences.append(f"Iterating the fit diverges: each step multiplies its error by {terms.growth:.4g}.")
    if terms.projected_norm is None:
        sentences.append(
            f"One step of the policy stretches an error by at least {terms.projected_norm_at_least:.3g}. "
            "The states hardly repeat, so the log gives no upper limit."
        )
    elif terms.unseen_share:
        sentences.append(
            f"One step of the policy stretches an error by up to {terms.projected_norm:.3g} within the log, but "
            f"{percent(terms.unseen_share)} of its next choices are not in the log, so there is no upper limit."
        )
    else:
        sentences.append(f"One step of the policy stretches an error by up to {terms.projected_norm:.3g}.")
    if terms.bound is not None:
        sentences.append(f"So the error of LSTD is at most about {terms.bound:.3g} times that of the best such fit.")
    return finding("problem" if terms.singular or diverges else "ok", *sentences)


def on_more_data(evaluation: Evaluation, reasons: list[str], spots: list[DescribedSpot]) -> Finding:
    sentences = []
    for spot in spots:
        if not spot.rows:
            choice = (
                "the policy's actions that the log lacks" if spot.action is None else f"`{spot.action}` {spot.where}"
            )
            time = percent(spot.policy_share)
            sentences.append(
                f"Try {choice}. The scored episodes never do, and the policy spends {time} of its time so."
            )
    width = evaluation.width
    if evaluation.value.estimate is None or width is None:
        sentences = sentences or reasons
    elif whole := width.noise + width.approximation + (width.gaps_below + width.gaps_above) / 2:
        sentences += [
            f"Twice as many rows of `{spot.action}` {spot.where} would add {percent(spot.log_share)} to the log, and "
            f"narrow the interval by about {percent(spot.narrowing * width.noise / whole)}."
            for spot in spots
            if spot.rows
        ][:_MAX_SENTENCES]
        gain = percent((1 - np.sqrt(0.5)) * width.noise / whole)
        sentences.append(
            f"Twice as many episodes of the same kind would narrow it by about {gain}, through less noise."
        )
        if width.noise < whole / 2:
            cause = "the fit's own error" if width.approximation > whole - width.noise - width.approximation else "gaps"
            sentences.append(
                f"Most of the width is not noise, and comes from {cause}. Rows made by the policy itself help most."
            )
    return Finding("more_data", "What data would narrow the interval most?", "advice", sentences)
