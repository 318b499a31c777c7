"""A policy and the log that is to score it."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from bellfit.approx.sample import Sample
from bellfit.base.arrays import Bools, Floats
from bellfit.base.cluster import Kept
from bellfit.logs.dataset import Dataset, itself
from bellfit.logs.log import Log
from bellfit.logs.schema import Label
from bellfit.ope.behaviour import with_actions_merged
from bellfit.ope.gaps import Gaps, find_gaps, renormalised
from bellfit.ope.settings import SETTINGS
from bellfit.ope.structure import LogStructure
from bellfit.policies.targets import TargetPolicy


@dataclass(frozen=True, eq=False)
class PolicyLog:
    """One part of a log, with the policy's probabilities at its points."""

    log: Log
    source: Log  # the same, but with the actions told apart where `log` counts them as one
    logged_probabilities: Floats  # (points, actions); what a row lacks of 1 goes to actions that the log never takes
    unlogged: tuple[Label, ...] = ()
    instability: Floats | None = None  # where the policy is cross-fitted

    @classmethod
    def of(cls, policy: TargetPolicy | None, log: Log) -> "PolicyLog":
        """None stands for the logged behaviour."""
        if policy is not None:
            target = policy.probabilities_at(log)
            return cls(log, log, target.probabilities, target.unlogged, target.instability)
        return cls(with_actions_merged(log), log, np.ones((len(log.states), 1)))

    @cached_property
    def probabilities(self) -> Floats:
        return renormalised(self.logged_probabilities)

    @cached_property
    def sample(self) -> Sample:
        return Sample.of(self.log)

    @cached_property
    def obeyed(self) -> "PolicyLog":
        """For a table of a cross-fitted policy: rows that disobey their own fold's policy get an action of their own.

        Otherwise a cell would pool them with the others, and score a choice on the very rows that made it.
        """
        if self.instability is None:
            return self
        log = self.log
        share = self.probabilities[np.arange(len(log.states)), log.taken]
        taken = np.where(share > 0, log.taken, len(log.actions))
        allowed = None if log.allowed is None else np.pad(log.allowed, [(0, 0), (0, 1)], constant_values=True)
        marked = replace(
            log, schema=replace(log.schema, actions=(*log.schema.actions, "")), taken=taken, allowed=allowed
        )
        weighted = marked.weighted(np.where(share > 0, share, 1.0)[log.point])
        return PolicyLog(weighted, self.source, np.pad(self.logged_probabilities, [(0, 0), (0, 1)]))


@dataclass(frozen=True, eq=False)
class Problem:
    structure: LogStructure
    policy: TargetPolicy | None  # None for the logged behaviour

    @property
    def data(self) -> Dataset:
        return self.structure.data

    @property
    def gamma(self) -> float:
        return self.structure.gamma

    @cached_property
    def parts(self) -> list[Kept]:
        """A PolicyLog for each part of the dataset."""
        store = self.data.store
        return store.keep(itself, [self.first]) + store.keep(partial(PolicyLog.of, self.policy), self.data.logs[1:])

    @cached_property
    def first(self) -> PolicyLog:
        return PolicyLog.of(self.policy, self.structure.log)

    def tried_elsewhere(self, states: Floats) -> Bools | None:
        """Return (states, actions): what the episodes that chose the policy did, if they are of this same log."""
        return None if self.policy is None else self.policy.tried_in_training(self.structure.log, states)

    def gaps_by_region(self, v: Floats) -> Gaps:
        """Find the gaps of a fit that generalises between states, given its values at the first part's points."""
        structure = self.structure
        support = structure.support
        if self.policy is None:
            sample = self.first.sample
            support = replace(support, counts=support.counts.sum(axis=1, keepdims=True))
        else:
            sample = structure.sample
        at_states = sample.state_means(np.column_stack([self.first.logged_probabilities, v]))
        chain = structure.regional_chain(sample)
        columns = np.flatnonzero(structure.relevant)
        tried = self.tried_elsewhere(sample.states)
        gaps = find_gaps(chain, support, at_states[:, :-1], at_states[:, -1:], columns, tried)
        is_in_doubt = gaps.thin_share > SETTINGS.thin_share and gaps.chance <= SETTINGS.max_gap_chance
        if self.policy is None or not (is_in_doubt and sample.successors.nnz) or structure.escapes is None:
            return gaps
        escapes = structure.escapes.gaps(self.policy, self.first.probabilities, v, self.gamma)
        if escapes.chance <= gaps.chance:
            return gaps
        return replace(gaps, chance=escapes.chance, assumed=escapes.assumed, edge=escapes.edge)
