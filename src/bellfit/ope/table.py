"""The estimator for states that repeat: the value of the policy in the log's own model.

With P and r the logged means of each (state, action), v solves (I - gamma P) v = r under the policy, and the visits d
solve (I - gamma P)' d = the start distribution. A row weighs its cell's visits over its cell's rows.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from bellfit.approx.sample import Sample
from bellfit.approx.sums import merged, state_keys
from bellfit.approx.support import Support
from bellfit.approx.table import StateIndex
from bellfit.base.arrays import Bools, Floats, Ints, sums
from bellfit.ope.aggregation import AggregatedChain, solve_sparse
from bellfit.ope.estimate import Estimate, Nuisances
from bellfit.ope.gaps import Gaps, find_gaps, renormalised
from bellfit.ope.influence import studentised, weighted_estimate
from bellfit.ope.problem import PolicyLog, Problem
from bellfit.ope.settings import SETTINGS

_ATTEMPTS = 4  # to free the policy from loops
_SURE_CELLS = 30
_NO_COLUMNS = np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class TableSolution:
    """Each array is (states, actions), with the states in the order of their keys."""

    keys: Ints
    q: Floats
    weights: Floats  # of one row
    rows: Floats

    def nuisances(self, gamma: float, part: PolicyLog) -> Nuisances:
        part = part.obeyed
        log = part.log
        state = np.searchsorted(self.keys, state_keys(part.sample))[part.sample.of_point]
        cell = (state[log.point], log.action)
        v = np.einsum("pa,pa->p", part.probabilities, self.q[state])
        weight = 1.0 if log.weight is None else log.weight
        residuals = log.bellman_targets(v, gamma) - self.q[cell]
        return Nuisances(v, residuals, weight * self.weights[cell], weight / self.rows[cell])


def _moves_surely(sample: Sample) -> bool:
    """Whether many cells repeat and none has two next states. A loop of single rows is then no accident."""
    next_states = np.diff(sample.successors.indptr)
    return bool(next_states.max() == 1 and np.count_nonzero((sample.count > 1) & (next_states == 1)) >= _SURE_CELLS)


class TabularModel(AggregatedChain):
    is_table = True

    def __init__(self, sample: Sample, index: StateIndex, gamma: float) -> None:
        super().__init__(sample, index.locate(sample.states)[0], gamma)
        self.index = index
        self._loop_rows = 0 if gamma < 1 and _moves_surely(sample) else SETTINGS.loop_rows[gamma == 1]

    def _choices(self, probabilities: Floats) -> tuple[sparse.csr_array, Bools]:
        """Return the policy as (states, cells), and the states where it was freed from a loop by acting as the log."""
        place = self.place.copy()
        mass = probabilities.sum(axis=1, keepdims=True)
        probabilities = self.feasible(probabilities)
        freed = np.zeros(len(place), bool)
        for attempt in range(_ATTEMPTS):
            choices = self.to_slots(probabilities, place) @ self.means
            trapped = self._in_thin_loops(choices)
            if not trapped.any():
                break
            freed |= trapped
            if attempt:  # Its other actions did not free it either, so the commonest state stands in.
                place[trapped] = self.counts.sum(axis=1).argmax()
            probabilities[trapped] = mass[trapped] * self.logged_mix[place[trapped]]
        return choices, freed

    def _in_thin_loops(self, choices: sparse.csr_array) -> Bools:
        """Return the states of loops that a few rows close by chance, and that would hold the policy for ever."""
        from scipy.sparse.csgraph import connected_components

        chain = (choices @ self.sample.successors).tocoo()
        loops, loop = connected_components(chain, connection="strong")
        staying = np.bincount(loop[chain.row], chain.data * (loop[chain.row] == loop[chain.col]), loops)
        rows = np.bincount(loop, (choices > 0) @ self.sample.count)
        states = np.bincount(loop)
        is_closed = staying > states - 1e-9
        return np.asarray((is_closed & (rows <= self._loop_rows * states) & (states < len(loop) / 4))[loop])

    def trapped(self, probabilities: Floats) -> Bools:
        return self._choices(probabilities)[1]

    def _system(self, choices: sparse.csr_array) -> sparse.csr_array:
        return sparse.eye_array(len(self.place)) - self.gamma * (choices @ self.sample.successors)

    def visits(self, probabilities: Floats) -> Floats:
        choices = self._choices(probabilities)[0]
        return np.asarray(np.maximum(choices.T @ solve_sparse(self._system(choices).T, self.sample.starts), 0))

    def q(self, probabilities: Floats) -> Floats:
        """Return (states, actions). An action never taken in a state gets the state's mean."""
        choices = self._choices(probabilities)[0]
        v = solve_sparse(self._system(choices), choices @ self.sample.reward)
        q = (self.means @ self.sample.targets(v, self.gamma)).reshape(self.counts.shape)
        return np.where(self.counts > 0, q, (q * self.logged_mix).sum(axis=1, keepdims=True))[self.place]

    def solution(self, probabilities: Floats) -> TableSolution:
        sample = self.sample
        weights = np.zeros(probabilities.shape)
        weights[sample.state, sample.action] = self.visits(probabilities) / sample.count
        keys = state_keys(sample)
        order = np.argsort(keys)
        return TableSolution(keys[order], self.q(probabilities)[order], weights[order], self.counts[self.place][order])


def action_spread(
    sample: Sample, support: Support, q: Floats, residuals: Floats, *, from_others: bool = False
) -> float:
    """Return the root mean square of the actions' true differences from their state's mean, less the noise.

    With `from_others` that mean leaves out the action's own rows, as it does for an empty cell.
    """
    counts = support(sample.states)
    rows = counts[sample.state, sample.action]
    state_rows = counts.sum(axis=1)[sample.state]
    differences = q[sample.state, sample.action] - (q * counts).sum(axis=1)[sample.state] / state_rows
    compared = (rows < state_rows) & (rows > 1)
    if not compared.any():
        return float(np.ptp(q))
    noise = sums(sample.of_row, residuals**2) / sample.count * (1 / rows - 1 / state_rows)
    mean_rows = (state_rows - from_others * rows)[compared]
    excess = (differences**2 - noise)[compared] * (state_rows[compared] / mean_rows) ** 2
    weights = np.minimum(np.minimum(rows[compared], mean_rows), SETTINGS.min_feature_rows) ** 2
    mean = np.average(excess, weights=weights)
    error = np.sqrt(np.sum((weights * (excess - mean)) ** 2)) / weights.sum()
    return float(np.sqrt(max(mean, 0) + error))


def _sums(starts: float, part: PolicyLog) -> tuple[Sample, Floats]:
    part = part.obeyed
    points = np.bincount(part.sample.of_point)[:, None]
    probabilities = points * part.sample.state_means(part.logged_probabilities)
    return part.sample.as_partial_sum(part.log.summary.starts / starts), np.hstack([points, probabilities])


class Tabular:
    def estimate(self, problem: Problem, rng: np.random.Generator) -> Estimate:
        store = problem.data.store
        sample, totals = merged(store.map(partial(_sums, problem.data.summary.starts), problem.parts))
        probabilities = totals[:, 1:] / totals[:, :1]
        model = TabularModel(sample, StateIndex.of(sample), problem.gamma)
        support = Support.of(sample, model.index)
        solution = model.solution(renormalised(probabilities))
        fits = store.keep(partial(solution.nuisances, problem.gamma), problem.parts)
        estimate = weighted_estimate("table", problem, fits)

        q = solution.q[np.searchsorted(solution.keys, state_keys(sample))]
        tried = problem.tried_elsewhere(sample.states)
        tried = None if tried is None else np.pad(tried, [(0, 0), (0, sample.actions - tried.shape[1])])
        gaps = find_gaps(model, support, probabilities, q, _NO_COLUMNS, tried)
        estimate = replace(estimate, gaps=_named_by_region(gaps, model, probabilities, q))
        return _with_strays(estimate, problem, support, solution) if gaps.stray_visits else estimate


def _named_by_region(gaps: Gaps, model: TabularModel, probabilities: Floats, q: Floats) -> Gaps:
    """A region reads better than a list of its states, if it holds the same holes."""
    if gaps.chance <= SETTINGS.max_stray_share:
        return gaps
    coarse = find_gaps(model, Support.of(model.sample), probabilities, q, _NO_COLUMNS)
    if sum(hole.share for hole in coarse.holes) < sum(hole.share for hole in gaps.holes) - 1e-9:
        return gaps
    return replace(gaps, holes=coarse.holes, places=coarse.places)


def _with_strays(estimate: Estimate, problem: Problem, support: Support, solution: TableSolution) -> Estimate:
    """Allow for the cells that are empty by chance, and for which their state's mean stands in."""
    sample = problem.first.obeyed.sample
    fit = problem.data.fetch(estimate.nuisances[0])
    residuals = studentised(fit)
    q = solution.q[np.searchsorted(solution.keys, state_keys(sample))]
    shift = estimate.gaps.stray_visits * action_spread(sample, support, q, residuals, from_others=True)
    half_range = max(np.abs(residuals).max(), np.ptp(fit.v)) / 2
    variance_terms = estimate.variance_terms | {"empty cells": float(estimate.gaps.stray_squares * half_range**2)}
    return replace(estimate, variance_terms=variance_terms, bias_terms={"empty cells": shift})
