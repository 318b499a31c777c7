"""The last step of fitted Q iteration, as a regression that can be done again without some rows.

Folds share the next states' values and the features, which a single row hardly moves. What a row does move, the fit
of its own state and action, each fold makes afresh.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bellfit.approx.boosting import Boosted, rounds_of
from bellfit.approx.linear import Linear, LinearFitter, LinearFunction
from bellfit.approx.protocol import Descending, Fitter, QFunction
from bellfit.approx.sample import Sample
from bellfit.approx.support import eligible_actions
from bellfit.approx.table import StateIndex
from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.batch.loop import bellman_loop, maximising
from bellfit.learning.fitted_q import Candidate
from bellfit.logs.log import ENDED, Log
from bellfit.policies.policy import Policy, greedy


def one_step(log: Log, targets: Floats) -> Log:
    """Return the same points and rows, as decisions that end at once with these rewards."""
    return replace(log, reward=targets, next_point=np.full(log.transitions, ENDED), elapsed=None, carry=None)


def greedy_targets(policy: Policy, log: Log, gamma: float) -> tuple[Floats, Floats]:
    """Return q (transitions, actions), and the Bellman targets of the greedy policy."""
    q = policy.function(log.states)
    v = q[np.arange(len(q)), policy.best(q, log.states, log.allowed)]
    return q[log.point], log.bellman_targets(v, gamma)


@dataclass(frozen=True, eq=False)
class Member:
    """One fit of a blend."""

    candidate: Candidate
    function: QFunction
    weight: float


@dataclass(frozen=True, eq=False)
class LastBackup:
    policy: Policy
    members: list[Member]
    source: Log
    gamma: float
    offset: Floats | float = 0.0  # (points, actions) a part of the policy's values that all folds share
    unshifted: "LastBackup | None" = None

    def shifted(self, policy: Policy, offset: Floats) -> "LastBackup":
        """Return the backup of a policy whose values are these plus the offset."""
        return replace(self, policy=policy, offset=offset, unshifted=self)

    @cached_property
    def q(self) -> Floats:
        """(points, actions), fitted on all rows."""
        if self.unshifted is not None:
            return self.unshifted.q + self.offset
        return self.policy.function(self._sample.states)[self._sample.of_point]

    @cached_property
    def choices(self) -> Ints:
        return self.policy.best(self.q, self.source.states, self.source.allowed)

    @cached_property
    def targets(self) -> Floats:
        if self.unshifted is not None:
            return self.unshifted.targets
        return self.source.bellman_targets(self.q[np.arange(len(self.q)), self.choices], self.gamma)

    @cached_property
    def _sample(self) -> Sample:
        return Sample.of(one_step(self.source, self.source.reward))

    @cached_property
    def _features(self) -> dict[Member, Floats]:
        functions = {member: member.function for member in self.members}
        states = self._sample.states
        return {member: one.features(states) for member, one in functions.items() if isinstance(one, LinearFunction)}

    @cached_property
    def _counts(self) -> Floats:
        return self.policy.counts(self._sample.states)

    def without(self, held: Bools, rng: np.random.Generator) -> tuple[Floats, Ints]:
        """Return q and the choices at all points, from the rows whose points are not held out."""
        log = self.source
        sample = self._sample.regression(self.targets, ~held[log.point] * (1.0 if log.weight is None else log.weight))
        counts = self._counts
        if self.policy.support is not None and isinstance(index := self.policy.support.places, StateIndex):
            place = index.locate(sample.states)[0]
            counts = sample.totals(place, len(index), sample.count)[place]
        eligible = eligible_actions(counts, sample.allowed, self.policy.min_rows)
        q = np.zeros(counts.shape)
        for member in self.members:
            fitter = self._fitter(member, sample, rng)
            q += member.weight * bellman_loop(sample, fitter, maximising(eligible), gamma=0, steps=1).q
        q = q[sample.of_point] + self.offset
        return q, greedy(q, eligible[sample.of_point], counts[sample.of_point])

    def _fitter(self, member: Member, sample: Sample, rng: np.random.Generator) -> Fitter | Descending:
        settings = member.candidate.function_class
        if isinstance(settings, Linear):
            return LinearFitter(settings, sample, lambda states: self._features[member])
        return (Boosted(rounds_of(member.function)) if isinstance(settings, Boosted) else settings).bind(sample, rng)
