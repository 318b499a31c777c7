"""Keeping a policy inside the log.

A fit follows the bulk of the rows. At the edge it may go on taking an action that leads further out, where nothing is
known. If it does, that action is limited to the range where the log took it, as loosely as will keep the policy in.
"""

from collections import Counter
from dataclasses import replace

import numpy as np

from bellfit.approx.regions import Regions
from bellfit.approx.sample import Sample
from bellfit.learning.settings import SETTINGS
from bellfit.ope.gaps import Gaps
from bellfit.ope.problem import Problem
from bellfit.ope.ranges import RangeViolation
from bellfit.ope.structure import LogStructure
from bellfit.policies.policy import Policy
from bellfit.policies.targets import LearnedTarget


def constrain_to_support(structure: LogStructure, policy: Policy) -> Policy:
    """Return the first policy that stays in the log, or else the one that leaves it least."""
    support = policy.support
    if support is None or not isinstance(support.places, Regions) or structure.log.terminated.all():
        return policy
    gaps = {policy: gaps_of(structure, policy)}
    fences = np.full((2, *support.counts.shape[1:], len(support.low)), np.inf)
    fences[0] = -np.inf
    crossings: Counter[tuple[int, int, int]] = Counter()
    for _ in range(SETTINGS.max_fences):
        edge = gaps[policy].edge
        if edge is None or gaps[policy].chance <= SETTINGS.tolerated_gap_chance:
            break
        side = (int(edge.above), edge.action, edge.column)
        if crossings[side] == len(SETTINGS.trimmed_rows):
            break
        fences[side] = _limit(structure.sample, edge, SETTINGS.trimmed_rows[crossings[side]])
        crossings[side] += 1
        policy = replace(policy, support=replace(support, fences=fences.copy()))
        gaps[policy] = gaps_of(structure, policy)
    return min(gaps, key=lambda one: gaps[one].chance)


def gaps_of(structure: LogStructure, policy: Policy) -> Gaps:
    return Problem(structure, LearnedTarget(policy)).gaps_by_region(np.zeros(len(structure.log.states)))


def _limit(sample: Sample, edge: RangeViolation, trimmed: int) -> float:
    """Return the end of the action's range in this column, without so many of its most extreme rows."""
    values = sample.states[sample.state, edge.column]
    own = (sample.action == edge.action) & ~np.isnan(values)
    if not own.any():
        return edge.limit
    share = min(SETTINGS.max_trimmed_share, trimmed / sample.count[own].sum())
    rank = 1 - share if edge.above else share
    return float(np.quantile(values[own], rank, weights=sample.count[own], method="inverted_cdf"))
