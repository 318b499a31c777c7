"""A held-out test of the fit behind a value: whether its Bellman residuals hold a pattern where the policy goes.

A fit that leaves none solves the policy's Bellman equation, which is all that completeness is needed for.
"""

from dataclasses import replace

import numpy as np

from bellfit.approx.forest import Forest
from bellfit.base.statistics import spaced
from bellfit.diagnostics.completeness import MIN_ROWS, CompletenessTest, agreement
from bellfit.logs.sampling import halves
from bellfit.ope.estimate import Nuisances
from bellfit.ope.problem import Problem

_MAX_ROWS = 20_000  # that the forest searches


def residual_test(problem: Problem, fit: Nuisances, rng: np.random.Generator) -> CompletenessTest | None:
    """A forest seeks a pattern on half of the log, and the other half tests it. Return None if the log is too small."""
    log = problem.first.log
    sample = problem.first.sample
    unit, held = halves(log, rng)
    matters = (problem.first.probabilities[log.point, log.action] > 0) & (fit.weights > 0)
    searched = spaced(np.flatnonzero(matters & ~held), _MAX_ROWS)
    tested = np.flatnonzero(matters & held)
    if min(len(searched), len(tested)) < MIN_ROWS:
        return None
    rows = replace(sample.subset(sample.of_row[searched]), count=np.ones(len(searched)))
    finder = Forest(trees=10, min_leaf=max(5, round(np.sqrt(len(searched)) / 2))).bind(rows, rng)
    finder.adapt(fit.residuals[searched])
    finder.fit(fit.residuals[searched])
    pattern = finder.function()(log.states[log.point[tested]])[np.arange(len(tested)), log.action[tested]]
    targets = log.bellman_targets(fit.v, problem.gamma)[tested]
    p_value, error = agreement(fit.residuals[tested], pattern - pattern.mean(), unit[tested], np.abs(targets).max())
    return CompletenessTest(p_value, 1, error, min(1.0, error**2 / (targets.var() or 1)), len(tested))
