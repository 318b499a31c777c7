"""What each action would have earned in each row, and how much each row counts for a policy.

By the performance difference lemma (Kakade and Langford, 2002), a policy falls short of the greedy one by the sum,
over the states that it visits itself, of the difference between the two actions' values.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bellfit.approx.support import Support
from bellfit.base.arrays import Floats, Ints
from bellfit.ope.aggregation import AggregatedChain
from bellfit.ope.gaps import arrivals
from bellfit.ope.structure import LogStructure


def logged_shares(counts: Floats, action: Ints) -> Floats:
    """Return each row's own action's share of its counts (rows, actions), with the row counted once more."""
    return np.asarray((counts[np.arange(len(action)), action] + 1) / (counts.sum(axis=1) + 1))


def region_propensities(structure: LogStructure) -> Floats:
    """Return the share of its own action in each transition's place."""
    log = structure.log
    sample = structure.sample
    support = structure.support if structure.index is None else Support.of(sample, structure.index)
    return logged_shares(support(sample.states)[sample.of_point[log.point]], log.action)


def doubly_robust(structure: LogStructure, q: Floats, targets: Floats) -> Floats:
    """Return (transitions, actions): q, plus the logged action's residual over its propensity (Dudik et al., 2011).

    No row has exactly the amount that a policy takes, so for amounts q stands alone.
    """
    log = structure.log
    scores = q[log.point]
    if log.schema.amounts is None:
        taken = (np.arange(log.transitions), log.action)
        propensity = region_propensities(structure) if log.propensity is None else log.propensity
        scores[taken] += (targets - scores[taken]) / propensity
    return scores


@dataclass(frozen=True, eq=False)
class Occupancy:
    """The discounted visits that each transition's state stands for, in the log's aggregated model."""

    structure: LogStructure

    @cached_property
    def _chain(self) -> AggregatedChain:
        structure = self.structure
        sample = structure.sample
        if structure.index is not None:
            return AggregatedChain(sample, structure.index.locate(sample.states)[0], structure.gamma)
        return structure.regional_chain(sample)

    @cached_property
    def logged(self) -> Floats:
        return self._of_probabilities(self._chain.logged_mix[self._chain.place])

    def of(self, choices: Ints) -> Floats:
        sample = self.structure.sample
        if not sample.successors.nnz:
            return self.logged
        return self._of_probabilities(sample.state_means(np.eye(sample.actions)[choices]))

    def _of_probabilities(self, probabilities: Floats) -> Floats:
        log = self.structure.log
        sample = self.structure.sample
        visits = arrivals(self._chain, self._chain.visits(probabilities))
        state = sample.of_point[log.point]
        return np.asarray(visits[state] / sample.visits[state] * (1.0 if log.weight is None else log.weight))
