"""The best policy of the state alone, where something else also drove the logged actions.

That may be an adjusting column, or a cause that only the logged propensities show.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bellfit.approx.support import Support
from bellfit.base.arrays import Floats, sums
from bellfit.base.progress import Progress
from bellfit.base.statistics import spaced
from bellfit.learning.last_backup import LastBackup, greedy_targets, one_step
from bellfit.learning.learner import Learned, Learner
from bellfit.learning.scores import logged_shares, region_propensities
from bellfit.learning.settings import SETTINGS
from bellfit.logs.log import Log
from bellfit.ope.structure import LogStructure
from bellfit.policies.policy import Policy


@dataclass(frozen=True)
class Deconfounded:
    inner: Learner

    def fit(self, structure: LogStructure, rng: np.random.Generator, progress: Progress) -> Learned:
        log = structure.log
        if log.time_limit is not None and log.schema.adjusting == 1:
            return self._weighted(_without_clock(structure), rng, progress)
        learned = self._weighted(structure, rng, progress)
        if not log.schema.adjusting:
            return learned

        # Fit again on the state alone, to targets without what the adjusting columns add whatever the action.
        typical = spaced(log.states[log.point, -log.schema.adjusting :], SETTINGS.typical_rows)
        observed = structure.changed(_observed)
        change = partial(_marginal, learned.policy, structure.gamma, typical, observed.support, structure.support)
        return self.inner.fit(structure.changed(change, gamma=0.0), rng, progress)

    def _weighted(self, structure: LogStructure, rng: np.random.Generator, progress: Progress) -> Learned:
        """Weigh the rows by their propensities only where that changes the fit (DuMouchel and Duncan, 1983)."""
        learned = self.inner.fit(structure, rng, progress)
        if learned.backup is None or not _propensities_matter(structure, learned.backup):
            return learned
        return self.inner.fit(structure.changed(partial(_by_propensity, structure.support)), rng, progress)


def _observed(log: Log) -> Log:
    return log.observed


def _without_clock(structure: LogStructure) -> LogStructure:
    log = structure.log
    # Where only a time limit ends episodes, every policy collects equally many rewards, so their mean changes no
    # choice. A fit without the clock has less to lose at each end once it is taken out.
    ends_only_at_limit = not log.terminated[log.step < (log.time_limit or 0) - 1].any()
    return structure.changed(partial(_less, float(log.reward.mean()) if ends_only_at_limit else 0.0))


def _less(level: float, log: Log) -> Log:
    return replace(log.observed, reward=log.reward - level)


def _shares(support: Support, log: Log) -> Floats:
    return logged_shares(support(log.states[log.point, : len(support.low)]), log.action)


def _by_propensity(support: Support, log: Log) -> Log:
    """Stabilised inverse probability weights (Robins, Hernan and Brumback, 2000)."""
    assert log.propensity is not None
    return log.weighted(_shares(support, log) / log.propensity)


def _propensities_matter(structure: LogStructure, backup: LastBackup) -> bool:
    """Whether the weights predict the residuals of some action."""
    log = structure.log
    if log.propensity is None or log.schema.amounts:
        return False
    weights = region_propensities(structure) / log.propensity
    rows = np.maximum(np.bincount(log.action), 1)
    residuals = backup.targets - backup.q[log.point, log.action]
    centred = weights - (sums(log.action, weights) / rows)[log.action]
    terms = centred * residuals * (np.abs(centred) > SETTINGS.even_weights)
    return bool((sums(log.action, terms) ** 2 > SETTINGS.weighting_score**2 * sums(log.action, terms**2)).any())


def _marginal(policy: Policy, gamma: float, typical: Floats, of_state: Support, of_all: Support, log: Log) -> Log:
    """Return one step on the state alone, weighted as if the adjusting columns had not steered the actions."""
    q, targets = greedy_targets(policy, log, gamma)
    mix = np.bincount(log.action, minlength=len(log.actions)) / log.transitions
    states = log.states[log.point]
    usual = np.zeros(log.transitions)
    for adjusting in typical:
        states[:, -len(adjusting) :] = adjusting
        usual += policy.function(states) @ mix / len(typical)
    weights = _shares(of_state, log) / _shares(of_all, log)
    return one_step(log.observed, targets - q @ mix + usual).weighted(weights)
