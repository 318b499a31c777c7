"""Fitting the last backup again as one step, where a fit of several steps has missed what the action changes.

Those fits keep to the columns that predict much. A column may predict little, and still decide the best action.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bellfit.approx.standardiser import Standardiser
from bellfit.base.progress import Progress
from bellfit.base.statistics import normal_score
from bellfit.learning.constraints import constrain_to_support
from bellfit.learning.last_backup import LastBackup, greedy_targets, one_step
from bellfit.learning.learner import Learned, Learner
from bellfit.learning.screening import Screen
from bellfit.learning.settings import SETTINGS
from bellfit.logs.log import Log
from bellfit.ope.structure import LogStructure
from bellfit.policies.policy import Policy


@dataclass(frozen=True)
class Refined:
    inner: Learner

    def fit(self, structure: LogStructure, rng: np.random.Generator, progress: Progress) -> Learned:
        learned = self.inner.fit(structure, rng, progress)
        log = structure.log
        assert learned.backup is not None
        if (
            log.terminated.all()
            or log.schema.amounts
            or structure.model
            or not _misses_effects(structure, learned.backup)
        ):
            return learned
        change = partial(_last_backup, learned.policy, learned.backup.gamma)
        refined = self.inner.fit(structure.changed(change, gamma=0.0), rng, progress)
        assert refined.backup is not None
        policy = constrain_to_support(structure, refined.policy)
        if not Screen(structure, log, rng).passed([policy, learned.policy])[0]:
            return learned
        return replace(refined, policy=policy, backup=replace(refined.backup, policy=policy))


def _last_backup(policy: Policy, gamma: float, log: Log) -> Log:
    return one_step(log, greedy_targets(policy, log, gamma)[1])


def _misses_effects(structure: LogStructure, backup: LastBackup) -> bool:
    """Whether the columns that seemed idle, times the actions, predict the residuals: singly, or all together."""
    from scipy.special import ndtri

    log = structure.log
    states = log.states[log.point]
    is_narrow = [len(column.categories or ()) <= SETTINGS.max_tested_levels for column in log.schema.columns]
    idle = Standardiser.of(log.schema, states).weighted(1.0 * (~structure.relevant & is_narrow))(states)
    if not idle.size:
        return False

    idle = idle - idle.mean(axis=0)
    counts = structure.support(states)
    contrasts = np.eye(len(log.actions))[log.action] - counts / counts.sum(axis=1, keepdims=True)
    residuals = backup.targets - backup.q[log.point, log.action]
    terms = contrasts[:, 1:] * residuals[:, None]
    squared_scores = (idle.T @ terms) ** 2 / np.maximum((idle**2).T @ terms**2, 1e-300)
    level = SETTINGS.missed_effect_level
    is_any = squared_scores.max(initial=0) > ndtri(level / 2 / max(1, squared_scores.size)) ** 2
    return bool(is_any or normal_score(squared_scores.sum(), 1.0 * squared_scores.size) > -ndtri(level))
