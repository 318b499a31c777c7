"""Keeping a policy inside the log.

A fit follows the bulk of the rows. At the edge it may go on taking an action that leads further out, where nothing is
known. If it does, each action is limited to the range where the log took it, as loosely as will keep the policy in.
"""

from dataclasses import replace

import numpy as np

from bellfit.approx.regions import Regions
from bellfit.approx.sample import Sample
from bellfit.base.arrays import Bools, Floats
from bellfit.learning.settings import SETTINGS
from bellfit.ope.gaps import Gaps
from bellfit.ope.problem import Problem
from bellfit.ope.structure import LogStructure
from bellfit.policies.policy import Policy
from bellfit.policies.targets import LearnedTarget


def constrain_to_support(structure: LogStructure, policy: Policy) -> Policy:
    """Return the first policy that stays in the log, or else the one that leaves it least."""
    support = policy.support
    if support is None or not isinstance(support.places, Regions) or structure.log.terminated.all():
        return policy
    chances = {policy: gaps_of(structure, policy).chance}
    for trimmed in SETTINGS.trimmed_rows:
        if min(chances.values()) <= SETTINGS.tolerated_gap_chance:
            break
        ranges = action_ranges(structure.sample, structure.relevant, trimmed)
        tighter = replace(policy, support=replace(support, fences=ranges))
        chances[tighter] = gaps_of(structure, tighter).chance
    return min(chances, key=chances.__getitem__)


def gaps_of(structure: LogStructure, policy: Policy) -> Gaps:
    return Problem(structure, LearnedTarget(policy)).gaps_by_region(np.zeros(len(structure.log.states)))


def action_ranges(sample: Sample, relevant: Bools, trimmed: int) -> Floats:
    """Return (2, actions, columns). An action is not limited on a side where it has the log's own extreme."""
    ranges = np.full((2, sample.actions, len(relevant)), np.inf)
    ranges[0] = -np.inf
    for column in np.flatnonzero(relevant & [one.categories is None for one in sample.schema.columns]):
        values = sample.states[sample.state, column]
        extremes = [np.fmin.reduce(values), np.fmax.reduce(values)]
        for action in range(sample.actions):
            own = (sample.action == action) & ~np.isnan(values)
            if own.any():
                share = min(SETTINGS.max_trimmed_share, trimmed / sample.count[own].sum())
                ends = np.quantile(values[own], [share, 1 - share], weights=sample.count[own], method="inverted_cdf")
                ranges[:, action, column] = np.where(ends == extremes, [-np.inf, np.inf], ends)
    return ranges
