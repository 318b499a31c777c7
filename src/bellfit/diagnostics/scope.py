"""The rows that score a policy: all in this process, or a pilot part here and the other parts with the workers.

The valuation asks a scope for its lenses and readings, and so runs the same steps on either.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from bellfit.approx.sample import Sample
from bellfit.approx.sums import merged, state_keys
from bellfit.approx.table import StateIndex
from bellfit.base.arrays import Floats, Ints
from bellfit.base.cluster import Kept
from bellfit.batch.importance import Estimate, importance_estimates
from bellfit.batch.level import Level
from bellfit.diagnostics.gaps import filled
from bellfit.diagnostics.lenses import LocalLens, Moments, Solution, TableLens, View
from bellfit.diagnostics.readings import Reading, Tally, reading
from bellfit.logs.log import Log
from bellfit.logs.parts import Parts
from bellfit.policies.targets import target_probabilities

Outcome = TypeVar("Outcome")
Reader = Callable[[Log, Sample, View, Floats, float], Reading]
Features = tuple[sparse.csr_array, Floats, Level]

_HEAVY_SMOOTHING = 0.3  # From here on smoothing is there to keep a fit stable, and its bias is measured.


@dataclass(frozen=True, eq=False)
class Basis:
    local: Callable[[Floats], sparse.csr_array]
    trends: Callable[[Floats], Floats]
    level: Level

    def __call__(self, states: Floats) -> Features:
        return self.local(states), self.trends(states), self.level


@dataclass(frozen=True, eq=False)
class Tabulated:
    """The log's own model. Its sample holds the sums over all rows."""

    sample: Sample
    index: StateIndex
    at_states: Floats
    lens: TableLens
    view: View

    @classmethod
    def of(cls, sample: Sample, at_states: Floats, gamma: float) -> "Tabulated":
        lens = TableLens(sample, index := StateIndex.of(sample))
        return cls(sample, index, at_states, lens, lens.view(filled(at_states), gamma))


@dataclass(frozen=True, eq=False)
class Scope:
    log: Log
    sample: Sample
    probabilities: Floats  # the policy's, (points, actions)
    gamma: float

    @classmethod
    def of_behaviour(cls, log: Log, gamma: float) -> "Scope":
        """The logged behaviour is the only policy of a log whose actions all count as one."""
        schema = replace(log.schema, actions=log.schema.actions[:1])
        log = replace(log, schema=schema, taken=np.zeros_like(log.taken), propensity=None)
        return cls(log, replace(Sample.of(log), allowed=None), np.ones((len(log.states), 1)), gamma)

    @cached_property
    def at_states(self) -> Floats:
        return self.sample.state_means(self.probabilities)

    @cached_property
    def filled(self) -> Floats:
        return filled(self.probabilities)

    @cached_property
    def filled_at_states(self) -> Floats:
        return filled(self.at_states)

    @cached_property
    def table(self) -> Tabulated:
        return Tabulated.of(self.sample, self.at_states, self.gamma)

    def lens(self, basis: Basis, features: Features) -> LocalLens:
        """`features` is the basis at the sample's states."""
        return LocalLens(self.sample, *features)

    def read(self, view: View, reader: Reader = reading) -> Reading:
        return reader(self.log, self.sample, view, self.filled, self.gamma)

    def importance(self, view: View) -> list[Estimate]:
        return importance_estimates(self.log, self.probabilities, self.gamma, view.q[self.sample.of_point])

    def with_all(self, parts: Parts, policy: Any) -> "PooledScope":
        """Extend the scope of the pilot to all parts. The policy None stands for the logged behaviour."""
        scopes = parts.workers.keep(partial(_scope, policy, self.gamma), parts.logs)
        return PooledScope(self.log, self.sample, self.probabilities, self.gamma, parts, scopes)


def _scope(policy: Any, gamma: float, log: Log) -> Scope:
    if policy is None:
        return Scope.of_behaviour(log, gamma)
    return Scope(log, Sample.of(log), target_probabilities(log, policy).probabilities, gamma)


@dataclass(frozen=True, eq=False)
class PooledScope(Scope):
    """Every number is a sum over all parts. Arrays with one entry a row or a state are the pilot's."""

    parts: Parts
    scopes: list[Kept]

    @cached_property
    def _shares(self) -> list[float]:
        """Each part's share of the start states."""
        return [part.episodes / self.parts.episodes for part in self.parts.parts]

    def _each(self, job: Callable[[Scope, float], Outcome]) -> Iterator[Outcome]:
        return self.parts.workers.map(job, self.scopes, self._shares)

    @cached_property
    def table(self) -> Tabulated:
        sample, sums = merged(self._each(_table_sums))
        table = Tabulated.of(sample, sums[:, 1:] / sums[:, :1], self.gamma)
        by_action = np.zeros((2, len(sample.states), sample.actions))
        by_action[:, sample.state, sample.action] = table.view.weights, table.view.leverage
        order = np.argsort(keys := state_keys(sample))
        anywhere = partial(_looked_up, keys[order], table.view.q[order], by_action[:, order])
        return replace(table, view=replace(table.view, anywhere=anywhere))

    def lens(self, basis: Basis, features: Features) -> LocalLens:
        moments = reduce(add, self._each(partial(_moments, basis)))
        return _PooledLens(self.sample, features, basis, moments, self._shares[0])

    def read(self, view: View, reader: Reader = reading) -> Reading:
        """Each part, with its weights scaled up, gives an estimate of its own. The estimate is their mean."""
        assert view.anywhere is not None
        estimates, hidden, influences, tallies = zip(*self._each(partial(_digest, view.anywhere, reader)), strict=True)
        shares = np.array(self._shares)
        estimate = float(shares @ estimates)
        influence = [
            share * own + np.bincount(part.group) * (mean - estimate) / self.parts.episodes
            for part, share, own, mean in zip(self.parts.parts, shares, influences, estimates, strict=True)
        ]
        return replace(
            super().read(_scaled(view.anywhere(self.sample), shares[0]), reader),
            estimate=estimate,
            influence=np.concatenate(influence),
            hidden_variance=float(shares**2 @ hidden),
            tally=Tally.pooled(tallies, shares),
            view=view,
        )

    def importance(self, view: View) -> list[Estimate]:
        assert view.anywhere is not None
        shares, pooled = np.array(self._shares), []
        for same in zip(*self._each(partial(_importance, view.anywhere)), strict=True):
            means, errors, rows = np.array([(one.estimate, one.standard_error, one.effective_rows) for one in same]).T
            size = float(1 / (shares**2 @ (1 / rows))) if rows.all() else 0.0
            pooled.append(Estimate(same[0].name, float(shares @ means), float(np.linalg.norm(shares * errors)), size))
        return pooled


class _PooledLens(LocalLens):
    """Sees the policy through the moments of all rows. Occupancies, which only find gaps, stay the pilot's."""

    def __init__(self, sample: Sample, features: Features, basis: Basis, moments: Moments, share: float) -> None:
        super().__init__(sample, *features)
        self._basis, self._pooled, self._share = basis, moments, share

    def view(self, probabilities: Floats, gamma: float, smoothing: float = 0.02) -> View:
        if smoothing < _HEAVY_SMOOTHING:  # Its bias must shrink as fast as the noise does.
            smoothing *= np.sqrt(self._share)
        solution = self._pooled.solve(gamma, smoothing)
        return replace(self.through(solution), anywhere=partial(_through, self._basis, solution))


def _through(basis: Basis, solution: Solution, sample: Sample) -> View:
    return LocalLens(sample, *basis(sample.states)).through(solution)


def _looked_up(keys: Ints, q: Floats, by_action: Floats, sample: Sample) -> View:
    place = np.searchsorted(keys, state_keys(sample))
    return View(q[place], *by_action[:, place[sample.state], sample.action])


def _scaled(view: View, share: float) -> View:
    return replace(view, weights=view.weights / share)


def _table_sums(scope: Scope, share: float) -> tuple[Sample, Floats]:
    points = np.bincount(scope.sample.of_point)[:, None]
    return scope.sample.as_partial_sum(share), np.hstack([points, points * scope.at_states])


def _moments(basis: Basis, scope: Scope, share: float) -> Moments:
    moments = LocalLens(scope.sample, *basis(scope.sample.states)).moments(scope.filled_at_states)
    return replace(moments, starts=share * moments.starts)


def _digest(
    anywhere: Callable[[Sample], View], reader: Reader, scope: Scope, share: float
) -> tuple[float, float, Floats, Tally]:
    own = scope.read(_scaled(anywhere(scope.sample), share), reader)
    return own.estimate, own.hidden_variance, own.influence, own.tally


def _importance(anywhere: Callable[[Sample], View], scope: Scope, share: float) -> list[Estimate]:
    return scope.importance(anywhere(scope.sample))
