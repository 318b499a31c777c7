"""The learner that seeks the best worst case under a hidden cause: robust FQI (Bruns-Smith and Zhou, 2023).

Each reward loses (1 - e) times its row's loss, as in `ope.worst_case`, and another learner fits the result.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bellfit.approx.support import Support
from bellfit.base.arrays import Floats, Ints, sums
from bellfit.base.progress import Progress
from bellfit.learning.learner import Learned, Learner
from bellfit.logs.log import Log
from bellfit.logs.schema import Label
from bellfit.ope.settings import SETTINGS
from bellfit.ope.strata import halved
from bellfit.ope.structure import LogStructure
from bellfit.ope.worst_case import Ranking
from bellfit.policies.policy import Policy

_HALVINGS = 4  # of an action's rows by their value, for the quantiles


@dataclass(frozen=True)
class Robust:
    """In one step, a `baseline` action gets its best case, so that only a gain which is sure to hold displaces it."""

    inner: Learner
    strength: float
    baseline: Label | None = None

    def fit(self, structure: LogStructure, rng: np.random.Generator, progress: Progress) -> Learned:
        log = structure.log
        has_steps = bool(log.discounts(structure.gamma).any())
        favoured = -1 if has_steps or self.baseline is None else int(log.schema.action_codes([self.baseline])[0])
        learned = self.inner.fit(structure, rng, progress)
        for _ in range(
            1 + has_steps
        ):  # The losses depend on the next states' values, and the first fit's are too high.
            change = partial(_penalised, learned.policy, structure.support, structure.gamma, self.strength, favoured)
            learned = self.inner.fit(structure.changed(change), rng, progress)
        return learned


def _penalised(policy: Policy, support: Support, gamma: float, strength: float, favoured: int, log: Log) -> Log:
    states = np.ascontiguousarray(log.states[:, : len(policy.schema.columns)])
    q = policy.action_values(states)
    targets = log.bellman_targets(q[np.arange(len(q)), policy.choose(states, log.allowed)], gamma)
    fitted = q[log.point, log.action]
    pool: Ints = np.unique(log.action, return_inverse=True)[1]
    for _ in range(_HALVINGS):
        pool = halved(pool, fitted, np.arange(log.transitions), SETTINGS.stratum_rows)
    counts = support(log.states[log.point])
    unseen = 1 - counts[np.arange(log.transitions), log.action] / np.maximum(counts.sum(axis=1), 1)
    weight = (unseen + 1e-9) * (1.0 if log.weight is None else log.weight)
    sign = np.where(log.action == favoured, -1.0, 1.0)

    def losses(outcomes: Floats) -> Floats:
        return Ranking(pool, sign * outcomes, weight / sums(pool, weight)[pool]).tilted(strength)[1]

    loss = min(losses(targets - fitted), losses(targets), key=lambda own: weight @ own)
    return replace(log, reward=log.reward - sign * unseen * loss)
