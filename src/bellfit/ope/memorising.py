"""A model that was fitted to the very log that scores it, and handed over as a plain function or a column.

It agrees with the logged action where that was lucky. That fools importance weights, and any fit with a feature for
agreeing with the policy. A fit without one is not fooled.
"""

from dataclasses import replace

import numpy as np

from bellfit.approx.regions import grow_regions
from bellfit.base.statistics import spaced
from bellfit.ope.estimate import Estimate
from bellfit.ope.lstd.estimator import GrownFit
from bellfit.ope.problem import Problem
from bellfit.ope.settings import SETTINGS
from bellfit.policies.targets import FunctionTarget, TargetAction, TargetProbs

_MAX_ROWS = 4000
_MAX_LEAVES = 64


def checked_for_memorising(problem: Problem, estimate: Estimate, rng: np.random.Generator) -> Estimate:
    """Return the estimate, or the one that is blind to agreement if that is clearly lower, widened to cover both."""
    is_opaque = isinstance(problem.policy, FunctionTarget | TargetAction | TargetProbs)
    if not (is_opaque and problem.structure.index is None and _is_ragged(problem)):
        return estimate
    blind = GrownFit.of(problem, rng, sees_agreement=False).estimate()
    excess = estimate.value - blind.value
    error = np.sqrt(estimate.variance_of_difference(blind))
    if excess <= SETTINGS.disagreement_score * error + blind.bias + estimate.bias or not blind.stable:
        return estimate
    covering = blind.with_bias(memorising=excess + 2 * float(np.sqrt(estimate.variance)))
    return replace(covering, gaps=estimate.gaps)


def _is_ragged(problem: Problem) -> bool:
    """Whether a tree that has seen the policy's choices at half of the rows often misses those at the others."""
    log = problem.first.log.observed
    points = spaced(log.point, _MAX_ROWS)
    choices = problem.first.probabilities[points].argmax(axis=1)
    if log.schema.amounts:  # Neighbouring amounts are nearly one choice.
        choices = 1 * (choices > np.median(choices))
    half = len(points) // 2
    seen, unseen = log.states[points[:half]], log.states[points[half:]]
    regions = grow_regions(log.schema, seen, choices[:half], np.ones(half), max_leaves=_MAX_LEAVES)
    votes = np.zeros((len(regions), choices.max() + 1))
    np.add.at(votes, (regions.locate(seen)[0], choices[:half]), 1)
    misses = np.mean(votes.argmax(axis=1)[regions.locate(unseen)[0]] != choices[half:])
    return bool(misses > SETTINGS.ragged_share * np.mean(choices != np.bincount(choices).argmax()))
