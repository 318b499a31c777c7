"""Rows of different episodes that share their luck, by a store or a date (Cameron, Gelbach and Miller, 2011).

Each such column adds the products of rows that share its level and not their group. Where a second one crosses it,
rows that share both are counted twice, which errs on the wide side.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bellfit.base.arrays import Floats, Ints, sums

ClusterSums = tuple[Ints, Floats]
"""The level and the total of each (level, group) in one part."""


@dataclass(frozen=True, eq=False)
class ClusterInfluence:
    by_level: Floats
    by_level_and_group: Floats

    @property
    def variance(self) -> float:
        levels = len(self.by_level)
        within_groups = self.by_level_and_group @ self.by_level_and_group
        return max(0.0, float(self.by_level @ self.by_level * levels / max(1, levels - 2) - within_groups))


def cluster_sums(level: Ints, group: Ints, terms: Floats) -> ClusterSums:
    levels, code = np.unique(level, return_inverse=True)
    pairs, pair = np.unique(group * len(levels) + code, return_inverse=True)
    return levels[pairs % len(levels)], sums(pair, terms)


def pooled(parts: Sequence[ClusterSums]) -> ClusterInfluence:
    level, totals = map(np.concatenate, zip(*parts, strict=True))
    return ClusterInfluence(sums(np.unique(level, return_inverse=True)[1], totals), totals)


def differences(first: Sequence[ClusterInfluence], second: Sequence[ClusterInfluence]) -> tuple[ClusterInfluence, ...]:
    """An estimate that weighs no rows, such as a rollout's, has no such influences."""
    if not (first and second):
        return (*first, *second)
    return tuple(
        ClusterInfluence(one.by_level - other.by_level, one.by_level_and_group - other.by_level_and_group)
        for one, other in zip(first, second, strict=True)
    )
