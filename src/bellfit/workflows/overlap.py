"""Allowing for episodes that chose a policy, where a log is too plain to show whether it holds any."""

import numpy as np
from scipy.special import ndtri

from bellfit.base.arrays import sums
from bellfit.ope.evaluation import Evaluation
from bellfit.ope.influence import studentised
from bellfit.ope.scoring import Scorer
from bellfit.policies.recognition import Recognised
from bellfit.policies.targets import LearnedTarget


def allowing_for_overlap(evaluation: Evaluation, found: Recognised | None, scorer: Scorer) -> Evaluation:
    """Widen by the winner's curse that so much overlap would bring if all actions tied.

    Each decision of the policy then took the action with the largest noise, and part of that noise is here again.
    """
    problem = evaluation.problem
    estimate = evaluation.estimate
    if not (found and found.correlation and problem and estimate and isinstance(problem.policy, LearnedTarget)):
        return evaluation
    nuisances = (estimate.fitted or estimate).nuisances
    if not nuisances:
        return evaluation
    log = problem.first.log
    fit = problem.data.fetch(nuisances[0])
    decision = problem.policy.decisions_at(log)[log.point]
    rows = np.ones(log.transitions) if log.count is None else log.count
    variances = sums(decision, (fit.weights * studentised(fit)) ** 2 / rows)
    # States that never repeat show an overlap themselves, and a smooth fit does not decide in each of them anew.
    errors = np.sqrt(variances[sums(decision, rows) > 1] * problem.data.transitions / log.transitions)
    curse = found.correlation * _expected_maximum(len(log.actions)) * errors.sum()
    return scorer.judge(problem, estimate.with_bias(overlap=float(curse)))


def _expected_maximum(count: int) -> float:
    """Of so many standard normal draws (Blom, 1958)."""
    return float(ndtri((count - 0.375) / (count + 0.25)))
