"""A held-out test of Bellman completeness: whether a linear class holds the backups of its own members.

A forest looks, on half of the log, for a pattern in what the class leaves of a backup. The other half tests that
pattern with the class refitted, so that the noise of the first fit cannot pass for one.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtr

from bellfit.approx.forest import Forest
from bellfit.approx.linear import Linear
from bellfit.approx.sample import Sample
from bellfit.approx.support import eligible_actions
from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.batch.bellman import support_of
from bellfit.logs.log import Log
from bellfit.mdp.measures.lstd import ROUNDING
from bellfit.mdp.measures.span import Span

_DEPTHS = (0, 1, 10)  # The members tested are these iterates of fitted Q iteration. The first backup is the reward.
MIN_ROWS = 60


@dataclass(frozen=True)
class CompletenessTest:
    p_value: float  # allows for the several members tested
    steps: int  # of rewards, in the backup that fits worst
    error: float  # the root mean square of the pattern found there, so about a lower bound on the class's own error
    share: float  # that pattern's share of the backup's variance
    rows: int  # held out


def completeness_test(
    log: Log, sample: Sample, linear: Linear, gamma: float, unit: Ints, held: Bools, rng: np.random.Generator
) -> CompletenessTest | None:
    """Return None if the log is too small for the class."""
    fitter = linear.bind(sample, rng)
    features = dense(fitter.features)[sample.of_point[log.point]]
    if min(held.sum(), (~held).sum()) < max(MIN_ROWS, 2 * features.shape[1] * sample.actions):
        return None
    sides = [
        (rows, Span(features[rows]))
        for side in (held, ~held)
        for action in range(sample.actions)
        if len(rows := np.flatnonzero(side & (log.action == action)))
    ]

    def left_over(values: Floats) -> Floats:
        """Fit the class to each half by itself."""
        residuals = np.empty_like(values)
        for rows, span in sides:
            residuals[rows] = span.residual(values[rows])
        return residuals

    searched = replace(sample.subset(sample.of_row[~held]), count=np.ones(np.count_nonzero(~held)))
    forest = Forest(trees=10, min_leaf=max(5, round(np.sqrt(searched.rows / sample.actions) / 2)))
    eligible = eligible_actions(support_of(sample)(sample.states), sample.allowed)
    depths = [depth for depth in _DEPTHS if not depth or (gamma and sample.successors.nnz)]
    v, tests = np.zeros(len(sample.states)), []
    for depth in range(depths[-1] + 1):
        if depth in depths:
            targets = log.bellman_targets(v[sample.of_point], gamma)
            residuals, finder = left_over(targets), forest.bind(searched, rng)
            finder.adapt(residuals[~held])
            finder.fit(residuals[~held])
            guess = finder.function()(sample.states)[sample.of_point[log.point], log.action]
            p_value, error = agreement(residuals[held], left_over(guess)[held], unit[held], np.abs(targets).max())
            share = min(1.0, error**2 / (targets[held].var() or 1))
            tests.append(CompletenessTest(min(1.0, p_value * len(depths)), depth + 1, error, share, int(held.sum())))
        v = np.where(eligible, fitter.fit(sample.targets(v, gamma)), -np.inf).max(axis=1)
    return min(tests, key=lambda test: test.p_value)


def dense(features: object) -> Floats:
    return np.asarray(features.toarray() if hasattr(features, "toarray") else features)


def agreement(residuals: Floats, pattern: Floats, unit: Ints, size: float) -> tuple[float, float]:
    """Return the one-sided p-value for residuals that follow the pattern, and the size of the part that does."""
    if min(residuals.std(), pattern.std()) <= 100 * ROUNDING * size:
        return 1.0, 0.0
    sums = np.bincount(np.unique(unit, return_inverse=True)[1], residuals / size * pattern / size)
    statistic = sums.sum() / (np.sqrt(len(sums)) * sums.std(ddof=1) or np.inf)
    return float(stdtr(len(sums) - 1, -statistic)), max(0.0, float(np.mean(residuals * pattern) / pattern.std()))
