"""A learned policy as the folds see it: each episode follows the fits that it took no part in.

Scores of folds depend on each other where actions nearly tie, and plain folds then cover too little. So each row also
carries how far the folds' policies disagree about it, and the interval widens by that.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from bellfit.approx.support import Support
from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.logs.log import Log
from bellfit.policies.targets import Target, TargetPolicy

FOLDS = 5

_TAIL = 0.025
_ALIKE_SHARE = 0.2  # of a grid of amounts, within which two of them partly agree


def draw_folds(log: Log, rng: np.random.Generator) -> list[Bools]:
    """Return each fold's points. A group stays whole, and so does a level within which rows share their luck."""
    unit = np.arange(log.groups)
    if log.clusters is not None:
        level = np.zeros(log.groups, log.clusters.dtype)
        level[log.group[log.episode]] = log.clusters[:, 0]
        levels = np.unique(level, return_inverse=True)[1]
        unit = levels if levels.max() >= FOLDS else unit
    has_rows = np.isin(np.arange(unit.max() + 1), unit[log.group[log.episode]])
    place = np.argsort(np.lexsort((rng.random(len(has_rows)), ~has_rows)))
    fold = (place % FOLDS)[unit][log.group][log.point_episode]
    return [fold == index for index in range(FOLDS)]


@dataclass(frozen=True, eq=False)
class CrossFitted(TargetPolicy):
    """Only for the log whose points the folds name. The folds may come from several repeats."""

    folds: list[Bools]
    targets: Sequence[Target]  # of the policy that was fitted without each fold, at all points
    support: Support | None = None  # of the whole log, on its first columns
    rivals: int = 1  # how many policies might as well have won, even where the folds agree
    generalises = False

    def probabilities_at(self, log: Log) -> Target:
        repeats = np.sum(self.folds, axis=0)[:, None]
        own = sum(held[:, None] * one.probabilities for held, one in zip(self.folds, self.targets, strict=True))
        probabilities = np.asarray(own / repeats)
        overall = sum(one.probabilities for one in self.targets) / len(self.targets)
        agreement = np.einsum("pa,pa->p", probabilities, overall @ _likeness(log))
        unlogged = tuple(dict.fromkeys(label for one in self.targets for label in one.unlogged))
        own_agreement = np.mean(
            [np.einsum("pa,pa->p", one.probabilities, one.probabilities) for one in self.targets], 0
        )
        bonferroni = (ndtri(_TAIL / self.rivals) / ndtri(_TAIL)) ** 2 - 1
        return Target(probabilities, unlogged, np.maximum((FOLDS - 1) * (own_agreement - agreement), bonferroni))

    def at(self, points: Bools) -> "CrossFitted":
        """Return the same folds, for the log that keeps only these points."""
        targets = [replace(one, probabilities=one.probabilities[points]) for one in self.targets]
        return replace(self, folds=[held[points] for held in self.folds], targets=targets)

    def tried_in_training(self, log: Log, states: Floats) -> Bools | None:
        if self.support is None:
            return None
        return np.asarray(self.support(states[:, : len(self.support.low)]) >= 1)


def _likeness(log: Log) -> Floats:
    places: Ints = np.arange(len(log.actions))
    reach = max(1.0, _ALIKE_SHARE * len(places)) if log.schema.amounts else 1.0
    return np.asarray(np.maximum(1 - np.abs(places[:, None] - places) / reach, 0))
