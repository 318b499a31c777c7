"""Hidden confounding and the reviewer's checks, in plain sentences."""

from itertools import pairwise
from typing import Any

from bellfit.diagnostics.balance import Placebo
from bellfit.diagnostics.review import RARE, Review
from bellfit.diagnostics.subgroups import Levels, Subgroup
from bellfit.ope.interval import Interval
from bellfit.ope.propensity import Driver
from bellfit.ope.sensitivity import MAX_STRENGTH
from bellfit.report.answer import Names, in_words
from bellfit.report.findings import Finding
from bellfit.report.wording import cell, counted, natural, percent

UNBALANCED = 0.1  # standard deviations, the usual mark (Austin, 2009)

_AFRESH = "That is for a hidden cause drawn afresh at each step. One that lasts through an episode can do more."
_HUGE = 1000  # A larger factor on odds only says that the choice was fixed.


def _factor(factor: float) -> str:
    if factor > _HUGE:
        return f"over {_HUGE:,}"
    digits = 3 if factor < 1.01 else 2 if factor < 1.5 else 1 if factor < 10 else 0
    return f"{factor:,.{digits}f}"


def on_breakdown(breakdown: float | None, drivers: list[Driver], names: Names, has_steps: bool) -> str:
    action = names.of_action(drivers[0].action) if drivers else "an action"
    action = "an amount" if names.are_amounts else action
    size = f"over {_factor(MAX_STRENGTH)}" if breakdown is None else _factor(breakdown)
    needed = f"For the gain to be in doubt, a hidden cause must change the odds of {action} by a factor of {size}."
    recorded = "No recorded column clearly changes them."
    if drivers:
        recorded = f"The strongest recorded one, `{drivers[0].column}`, changes them by {_factor(drivers[0].strength)}."
    return " ".join([needed, recorded] + [_AFRESH] * has_steps)


def on_confounding(strength: float, has_steps: bool) -> str:
    allowed = f"The intervals allow for a hidden cause that changes an action's odds up to {strength:g} times."
    return " ".join([allowed, "The estimates assume none."] + [_AFRESH] * has_steps)


def subgroup_rows(levels: Levels, subgroups: list[Subgroup]) -> list[dict[str, Any]]:
    names = [cell(levels.schema, levels.column, value).strip("`") for value in levels.values]
    if levels.are_bands:
        inner = [f"{low} to under {high}" for low, high in pairwise(names[1:])]
        names = [f"under {names[1]}", *inner, f"{names[-1]} or more"]
    is_label = levels.schema.columns[levels.column].categories is not None
    listed = len(names)
    names += ["all others", "empty"]
    ordered = sorted(subgroups, key=lambda one: (max(one.level, listed - 1), is_label and natural(names[one.level])))
    return [
        {"name": names[one.level], "share": one.share, "value": one.value, "improvement": one.improvement}
        for one in ordered
    ]


def subgroup_cells(name: str, share: float, value: Interval, improvement: Interval) -> list[str]:
    return [name, percent(share), in_words(value), in_words(improvement)]


def on_overlap(review: Review) -> str:
    overlap = review.overlap
    rare = f"in {percent(overlap.rare_share)} of them" if overlap.rare_share else "in none"
    return (
        f"In a typical logged decision, the policy's action had a chance of {overlap.median:.0%}. "
        f"It was below {RARE:.0%} {rare}."
    )


def on_balance(review: Review) -> str:
    if not review.balance:
        return "No column varies, so there is nothing to balance."
    before = sum(abs(one.before) > UNBALANCED for one in review.balance)
    after = sum(abs(one.after) > UNBALANCED for one in review.balance)
    return (
        f"Before weighting, {before or 'none'} of the {counted(len(review.balance), 'column')} differed by over "
        f"{UNBALANCED} standard deviations. After it, {after or 'none'} did."
    )


def on_placebo(placebo: Placebo | None) -> str:
    if placebo is None:
        return "No column varies, so there is no placebo."
    effect = (
        f"The policy cannot affect `{placebo.column}` as it stood before the action. A raw comparison shows "
        f"{placebo.unadjusted:.2f} standard deviations of an effect on it, and the analysis {in_words(placebo.effect)}."
    )
    if placebo.is_adjusted_for:
        scope = "This column is recorded in the state, so it tests the weights, and not for a hidden cause."
        return f"{effect} {'That is no effect' if placebo.passed else 'So the weights are off'}. {scope}"
    if placebo.passed:
        return f"{effect} That is no effect, as it should be."
    return (
        f"{effect} So something outside the state goes with the choices. Adjust for this column, or doubt the answer."
    )


def on_comparability(review: Review | None) -> Finding:
    question = "Are the rows that score the policy like the situations that it meets?"
    if review is None:
        return Finding("comparability", question, "not tested", ["The log cannot score this policy."])
    placebo = review.placebo
    is_off = placebo is not None and not placebo.passed and abs(placebo.effect.estimate or 0) > UNBALANCED
    sentences = [on_overlap(review), on_balance(review), on_placebo(review.placebo)]
    return Finding("comparability", question, "problem" if is_off else "ok", sentences)
