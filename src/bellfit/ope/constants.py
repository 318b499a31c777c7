"""What each action is worth if it is always taken, and whether a policy beats the best of them."""

from dataclasses import dataclass

import numpy as np

from bellfit.logs.schema import Label
from bellfit.ope.evaluation import Evaluation, act_alike, against, together
from bellfit.ope.interval import Interval
from bellfit.ope.problem import Problem
from bellfit.ope.scoring import Scorer
from bellfit.ope.sensitivity import allowing_for
from bellfit.ope.settings import SETTINGS
from bellfit.policies.rules import Always


@dataclass(frozen=True)
class Constant:
    action: Label
    value: Interval
    improvement: Interval  # on the baseline; these hold together


@dataclass(frozen=True)
class Constants:
    scored: list[Constant]
    unscored: int  # how many rarer actions were left out
    best: Label | None  # of those that the log can score
    personalising: Interval  # the policy's value less the best constant's


def constants_beside(
    evaluation: Evaluation, scorer: Scorer, confounding: float, only_action: int | None, favourite: int | None = None
) -> Constants:
    """Score the commonest actions, and the one that the policy takes most, which is the likeliest to be best.

    `only_action` is the policy's action if it has no other, whatever the folds' policies did. `favourite` is a better
    guess at the best. Among many actions a few more would say little, and each costs an estimate.
    """
    assert evaluation.problem is not None
    log = scorer.structure.log
    rows = np.bincount(log.action, minlength=len(log.actions))
    use = evaluation.problem.first.probabilities.sum(axis=0)
    favourite = int(use.argmax()) if favourite is None else favourite
    rows[favourite if only_action is None else only_action] += log.transitions
    count = 1 if log.schema.amounts else 2 if len(rows) > 2 * SETTINGS.max_constants else SETTINGS.max_constants
    labels = [log.schema.actions[code] for code in np.sort(np.argsort(-rows, kind="stable")[:count])]
    own = [_scored(Always(label), evaluation, scorer) for label in labels]
    baseline = evaluation.baseline
    paired = together(own if baseline is None else [against(one, baseline) for one in own], scorer.level)
    paired = [allowing_for(one, confounding, scorer.level) for one in paired]
    scored = [Constant(label, one.value, one.improvement) for label, one in zip(labels, paired, strict=True)]
    values = {one.action: one.value.estimate for one in scored if one.value.estimate is not None}
    best = max(values, key=values.__getitem__, default=None)
    if only_action is not None and log.schema.actions[only_action] == best:
        margin = Interval(0.0, 0.0, 0.0)
    else:
        margin = _margin([against(evaluation, one) for one in own], confounding, scorer.level)
    return Constants(scored, len(log.actions) - len(labels), best, margin)


def _scored(policy: Always, evaluation: Evaluation, scorer: Scorer) -> Evaluation:
    problem = Problem(scorer.structure, policy)
    for known in (evaluation.baseline, evaluation):
        if known and known.problem and known.estimate and act_alike(known.problem, problem):
            return scorer.judge(problem, known.estimate)
    return scorer.score(policy)


def _margin(margins: list[Evaluation], confounding: float, level: float) -> Interval:
    """Return an interval for the least of the margins.

    A policy beats the best constant only if it beats each, so the lower limit needs no widening (Berger, 1982).
    """
    known = [one for one in margins if one.improvement.estimate is not None]
    if not known:
        return Interval()
    return Interval(
        min(one.improvement.estimate or 0.0 for one in known),
        min(allowing_for(one, confounding, level).improvement.low or 0.0 for one in known),
        min(allowing_for(one, confounding, level).improvement.high or 0.0 for one in together(known, level)),
    )
