"""One policy's value from a log, with its three sources of error: noise, approximation and gaps."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bellfit.approx.sample import Sample
from bellfit.approx.support import Support
from bellfit.approx.table import StateIndex
from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.batch.bounds import value_bounds
from bellfit.batch.importance import effective_size
from bellfit.batch.relevance import relevant_columns, steered_columns
from bellfit.diagnostics.gaps import Gaps, find_gaps
from bellfit.diagnostics.ladder import Ladder, climb, is_stable
from bellfit.diagnostics.mixes import Mixes, find_mixes
from bellfit.diagnostics.readings import Reading, doubly_robust, flat, logged_returns
from bellfit.diagnostics.replay import Replay, Replayed
from bellfit.diagnostics.scope import Scope
from bellfit.logs.log import Log
from bellfit.logs.parts import Parts
from bellfit.logs.schema import Schema
from bellfit.policies.policy import Policy
from bellfit.policies.targets import TargetAction, TargetProbs, probabilities_elsewhere

_MAX_LONE_ROWS = 0.2  # A table is worth trying if fewer of the rows than this are alone in their state.
_FEW_STATES = 20  # Local fits have nothing to add to a table of so few.
_FEW_STRAYS = 0.005  # of the policy's time
_MISFIT = 3.0  # standard errors
_ENOUGH_WEIGHTED_ROWS = 30
_REPLAY_STEPS = 80_000
_ROUGHNESS = 6
_TRUST_IN_FIT = 0.2  # A replay may be off by this share of its distance from the fitted value.


@dataclass(frozen=True, eq=False)
class Valuation:
    method: str
    reading: Reading
    bias: float  # an allowance for the error of approximation
    gaps: Gaps
    support: Support  # whose places `gaps` names
    stable: bool = True
    stray_spread: float = 0.0  # how much the actions of one state differ, and so how wrong a cell's stand-in may be
    left_log: float = 0.0  # the part of `gaps.chance` that only a replay found
    ladder: Ladder | None = None
    mixes: Mixes | None = None

    def naming(self, schema: Schema) -> Schema:
        """Return the log's schema with every column that `gaps` and `support` may name."""
        return schema if self.mixes is None else self.mixes.named(schema)


class Valuer:
    """A log made ready for scoring policies. With `parts`, the log is their pilot, and all of them are scored."""

    def __init__(self, log: Log, gamma: float, rng: np.random.Generator, parts: Parts | None = None) -> None:
        self.log, self.gamma, self._rng, self._parts = log, gamma, rng, parts
        self.extremes = log if parts is None else parts.extremes
        self.sample, self.bounds = Sample.of(log), value_bounds(self.extremes, gamma)

    @cached_property
    def regions(self) -> Support:
        return Support.of(self.sample)

    @cached_property
    def relevant(self) -> Bools:
        return relevant_columns(self.sample, self._rng) | steered_columns(self.sample)

    @cached_property
    def index(self) -> StateIndex | None:
        """The states, if they repeat enough for a table."""
        sample = self.sample
        lone = np.count_nonzero(sample.visits == 1) / sample.rows
        return StateIndex.of(sample) if lone <= _MAX_LONE_ROWS or sample.has_no_neighbours or sample.rows < 20 else None

    @cached_property
    def replay(self) -> Replay | None:
        return None if self.index else Replay.of(self.log, self.relevant, self.regions)

    def scope(self, policy: Any, probabilities: Floats) -> Scope:
        """Return the rows that score a policy, given its probabilities (points, actions)."""
        return self._with_all(Scope(self.log, self.sample, probabilities, self.gamma), policy)

    def _with_all(self, scope: Scope, policy: Any) -> Scope:
        """A replay follows single rows, not sums, so it keeps to the pilot."""
        return scope if self._parts is None or self.replay else scope.with_all(self._parts, policy)

    def _tried(self, policy: Any, states: Floats) -> Bools | None:
        """Return what the episodes that chose the policy did, if they are of this same log."""
        if not (isinstance(policy, Policy) and policy.support and policy.schema == self.log.schema):
            return None
        own_log = np.isin(self.log.fingerprints, policy.test_episodes).all()
        return (policy.support(states) >= 1) & policy.support.inside(states)[:, None] if own_log else None

    def value(self, policy: Any, scope: Scope) -> Valuation:
        probabilities, tried = scope.probabilities, partial(self._tried, policy)
        table = None if self.index is None else self._by_table(scope, tried)
        if table and (
            self.sample.has_no_neighbours or len(self.sample.states) <= _FEW_STATES or table.gaps.share <= _FEW_STRAYS
        ):
            return self._with_propensities(table, scope)
        local = self._by_local_fits(scope, tried(self.sample.states))
        if table and self._misfit(local.reading) > _MISFIT:
            return self._with_propensities(table, scope)
        if self.replay is not None:
            return self._by_replay(
                local, self.replayed(policy, probabilities, local.reading.q, _REPLAY_STEPS, local.reading.weights.sum())
            )
        return self._with_propensities(local, scope)

    def _by_table(self, scope: Scope, tried: Callable[[Floats], Bools | None]) -> Valuation:
        table, no_columns = scope.table, np.zeros(len(self.log.schema.columns), bool)
        support, fitted = Support.of(table.sample, table.index), scope.read(table.view)
        elsewhere = tried(table.sample.states)
        gaps = find_gaps(
            table.sample, support, table.lens, table.at_states, table.view.q, self.gamma, no_columns, elsewhere
        )
        spread = action_spread(self.sample, support, fitted)
        if gaps.chance > _FEW_STRAYS:  # A region reads better than a list of its states, if it holds the same holes.
            regions = Support.of(table.sample)
            holes = find_gaps(
                table.sample, regions, table.lens, table.at_states, table.view.q, self.gamma, no_columns
            ).holes
            if sum(hole.share for hole in holes) >= sum(hole.share for hole in gaps.holes) - 1e-9:
                gaps, support = replace(gaps, holes=holes), regions
        return Valuation("table", fitted, 0.0, gaps, support, is_stable(fitted, self.bounds), spread)

    def _by_local_fits(self, scope: Scope, tried: Bools | None) -> Valuation:
        sample, at_states = self.sample, scope.at_states
        relevant = relevant_columns(sample, self._rng, at_states, known=self.relevant)
        if (mixes := None if self.replay else find_mixes(sample, at_states, relevant)) is None:
            regions = self.regions
        else:
            sample, tried = mixes.widened(sample), None
            regions = Support.of(sample)
            relevant = relevant_columns(sample, self._rng, at_states, given=len(mixes.names))
        ladder = climb(scope, relevant, mixes, bounds=self.bounds, rng=self._rng)
        top = ladder.finest
        gaps = find_gaps(sample, regions, top.lens, at_states, top.view.q, self.gamma, relevant, tried)
        stable = is_stable(top.reading, self.bounds)
        return Valuation("local fits", top.reading, ladder.bias, gaps, regions, stable, ladder=ladder, mixes=mixes)

    def _misfit(self, fitted: Reading) -> float:
        """Return by how many standard errors the cells' mean residuals are larger than noise would make them."""
        cell, count = self.sample.of_row, self.sample.count
        residuals = fitted.residuals
        agreement = (np.bincount(cell, residuals) ** 2 - np.bincount(cell, residuals**2)) / count
        return float(agreement.sum() / (np.sqrt(agreement @ agreement) or 1))

    def replayed(self, policy: Any, probabilities: Floats, q: Floats, budget: int, steps: float) -> Replayed:
        """Replay for about `budget` steps in all, where the policy's discounted length is about `steps`."""
        assert self.replay is not None
        log = self.log
        if isinstance(policy, TargetAction | TargetProbs):  # Known only at logged points, so ask the nearest.
            nearest = self.replay.nearest_points()

            def choose(states: Floats, like: Ints, episodes: Ints) -> Floats:
                return probabilities[nearest(states)]
        else:

            def choose(states: Floats, like: Ints, episodes: Ints) -> Floats:
                return probabilities_elsewhere(log, policy, states, like)

        length = min(steps / max(0.2, 1 - (1 - self.gamma) * steps), log.horizon or np.inf)
        episodes = int(np.clip(budget / max(length, 1), 60, 4000))
        return self.replay.play(choose, q[self.sample.of_point], self.gamma, episodes, self._rng)

    def _by_replay(self, local: Valuation, replayed: Replayed) -> Valuation:
        fitted, distance = local.reading, abs(replayed.estimate - local.reading.estimate)
        fitted = replace(
            fitted, estimate=replayed.estimate, influence=0 * fitted.influence, hidden_variance=replayed.variance
        )
        gaps = replace(local.gaps, chance=replayed.left, assumed=replayed.assumed, share=0.0)
        assert self.replay is not None
        drift = self.replay.roughness * float(np.ptp(np.quantile(fitted.v, [0.02, 0.98]))) / _ROUGHNESS
        bias = max(_TRUST_IN_FIT * distance, drift) + replayed.unfinished * local.bias
        return replace(
            local, method="replay", reading=fitted, bias=bias, gaps=gaps, stable=True, left_log=replayed.left
        )

    def _with_propensities(self, fitted: Valuation, scope: Scope) -> Valuation:
        """For one step, return the doubly robust estimate: it is unbiased whatever the fit."""
        log, sample = self.log, self.sample
        if log.propensity is None or not log.terminated.all():
            return fitted
        ratios = scope.filled[log.point, log.action] / log.propensity
        size = effective_size(ratios)
        # The ratios average 1 if the propensities are right and the log could have taken every action that is needed.
        if size < _ENOUGH_WEIGHTED_ROWS or abs(np.log(ratios.mean())) > 4 / np.sqrt(size):
            return fitted
        views = [flat(float(log.reward.mean()), sample)]
        if fitted.ladder:
            views += [rung.view for rung in fitted.ladder.rungs]
        elif self.index:
            views.append(scope.table.view)
        readings = [scope.read(view, doubly_robust) for view in views if view.leverage.max() < 0.9]
        gaps = replace(fitted.gaps, share=fitted.gaps.chance, stray_visits=0.0, stray_squares=0.0)
        best = min(readings, key=lambda one: one.variance)
        return replace(fitted, method="doubly robust", reading=best, bias=0.0, gaps=gaps, stable=True)

    def logged(self, like: Valuation) -> tuple[Valuation, float]:
        """Score the logged behaviour, on the features of another valuation so that their errors tend to cancel.

        Also return how far the fitted value is from what the logged rewards add up to, where noise cannot explain it.
        """
        log, scope = self.log, self._with_all(Scope.of_behaviour(self.log, self.gamma), None)
        if like.ladder is None:
            table, relevant = scope.table, np.zeros(len(log.schema.columns), bool)
            readings, support = [scope.read(table.view)], Support.of(table.sample, table.index)
            gaps = find_gaps(table.sample, support, table.lens, table.at_states, table.view.q, self.gamma, relevant)
        else:
            at_states = scope.filled_at_states
            lenses = [scope.lens(rung.basis, rung.features) for rung in like.ladder.rungs[-2:]]
            readings = [scope.read(lens.view(at_states, self.gamma, 0.003)) for lens in lenses]
            if not is_stable(readings[-1], self.bounds):
                readings = [scope.read(lenses[-1].view(at_states, self.gamma, smoothing)) for smoothing in (1.0, 0.3)]
            support = replace(self.regions, counts=self.regions.counts.sum(axis=1, keepdims=True))
            gaps = find_gaps(scope.sample, support, lenses[-1], at_states, readings[-1].q, self.gamma, self.relevant)
        fitted, bias = readings[-1], abs(readings[0].estimate - readings[-1].estimate)
        valuation = Valuation(like.method, fitted, bias, gaps, support, is_stable(fitted, self.bounds))
        if not log.has_starts:
            return valuation, 0.0

        direct, discounts = scope.read(fitted.view, logged_returns), self.gamma**log.step / log.episodes
        is_last = np.diff(log.episode, append=-1) != 0
        beyond = self.gamma * float(discounts[is_last & ~log.terminated].sum())
        apart = abs(direct.estimate - fitted.estimate)
        noise = np.sqrt(np.sum((direct.influence - fitted.influence) ** 2) + fitted.hidden_variance)
        mismatch = apart if apart > 3 * noise + 1e-6 * abs(direct.estimate) and len(direct.influence) >= 20 else 0.0
        direct = replace(direct, influence=direct.influence + beyond * fitted.influence)  # The fit stands for the rest.
        if mismatch or not beyond or (beyond < 0.5 and direct.variance < 1.5 * (fitted.variance + bias**2)):
            gaps = gaps if beyond else Gaps()
            valuation = Valuation("logged returns", direct, beyond * max(bias, mismatch), gaps, support)
        return valuation, mismatch


def action_spread(sample: Sample, support: Support, fitted: Reading) -> float:
    """Return the root mean square of the actions' true differences from their state's mean, less the noise."""
    counts = support(sample.states)
    rows, state_rows = counts[sample.state, sample.action], counts.sum(axis=1)[sample.state]
    differences = (
        fitted.q[sample.state, sample.action] - ((fitted.q * counts).sum(axis=1) / counts.sum(axis=1))[sample.state]
    )
    compared = (rows < state_rows) & (rows > 1)
    if not compared.any():
        return float(np.ptp(fitted.q))
    noise = np.bincount(sample.of_row, fitted.residuals**2) / sample.count * (1 / rows - 1 / state_rows)
    excess, weights = (differences**2 - noise)[compared], np.minimum(rows[compared], 20) ** 2
    mean = np.average(excess, weights=weights)
    error = np.sqrt(np.sum((weights * (excess - mean)) ** 2)) / weights.sum()
    return float(np.sqrt(max(mean, 0) + error))
