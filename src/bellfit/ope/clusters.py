"""Rows of different episodes that share their luck, by a store or a date (Cameron, Gelbach and Miller, 2011).

Each such column adds the products of rows that share its level and not their group. Where a second one crosses it,
rows that share both are counted twice, which errs on the wide side.

A level pulls the fit towards its own luck, and so hides part of it. Its total is divided by 1 - h, with h its share of
the squared weights. That is the jackknife over levels, or CR3 (Bell and McCaffrey, 2002).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bellfit.base.arrays import Floats, Ints, sums
from bellfit.ope.settings import SETTINGS


@dataclass(frozen=True, eq=False)
class ClusterSums:
    """Each array has an entry for each (level, group) of one part."""

    level: Ints
    scores: Floats
    shares: Floats  # of the scores' sum, which is taken out so that the totals have mean 0
    squared_weights: Floats
    copies: Floats  # how many equal and independent episodes the group stands for

    @classmethod
    def of(
        cls, level: Ints, group: Ints, copies: Floats, scores: Floats, shares: Floats, squared_weights: Floats
    ) -> "ClusterSums":
        """`copies` has an entry a group, and the others one a transition."""
        levels, code = np.unique(level, return_inverse=True)
        pairs, pair = np.unique(group * len(levels) + code, return_inverse=True)
        own_group, own_code = np.divmod(pairs, len(levels))
        return cls(
            levels[own_code],
            sums(pair, scores),
            sums(pair, shares),
            sums(pair, squared_weights),
            copies[own_group],
        )


@dataclass(frozen=True, eq=False)
class ClusterInfluence:
    by_level: Floats
    by_level_and_group: Floats
    effective_levels: float = np.inf  # that carry the weights

    @property
    def variance(self) -> float:
        within_groups = self.by_level_and_group @ self.by_level_and_group
        return max(0.0, float(self.by_level @ self.by_level - within_groups))


def pooled(parts: Sequence[ClusterSums]) -> ClusterInfluence:
    whole = ClusterSums(*(np.concatenate([vars(part)[name] for part in parts]) for name in vars(parts[0])))
    level = np.unique(whole.level, return_inverse=True)[1]
    totals = whole.scores - whole.shares * whole.scores.sum() / (whole.shares.sum() or 1)
    leverage = sums(level, whole.squared_weights) / (whole.squared_weights.sum() or 1)
    enlarged = totals / (1 - np.minimum(leverage, SETTINGS.max_leverage))[level]
    return ClusterInfluence(sums(level, enlarged), enlarged / np.sqrt(whole.copies), 1 / (leverage @ leverage or 1))


def differences(first: Sequence[ClusterInfluence], second: Sequence[ClusterInfluence]) -> tuple[ClusterInfluence, ...]:
    """An estimate that weighs no rows, such as a rollout's, has no such influences."""
    if not (first and second):
        return (*first, *second)
    return tuple(
        ClusterInfluence(one.by_level - other.by_level, one.by_level_and_group - other.by_level_and_group)
        for one, other in zip(first, second, strict=True)
    )
