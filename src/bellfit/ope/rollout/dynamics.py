"""A model of nearly deterministic dynamics, made of logged rows.

A step takes its reward, its end and its move from the nearest logged row of the same action (Fonteneau et al., 2013),
and a polynomial corrects for the distance between.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bellfit.approx.features import PolynomialMap, monomials
from bellfit.approx.linear import pseudo_inverse
from bellfit.approx.logistic import logistic_slopes
from bellfit.approx.standardiser import Standardiser
from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.statistics import spaced
from bellfit.logs.log import Log
from bellfit.ope.rollout.constraints import QuadraticConstraints
from bellfit.ope.settings import SETTINGS

_FIT_ROWS = 4000
_TEST_ROWS = 1500
_END_ROWS = 10_000


class Step(NamedTuple):
    following: Floats
    reward: Floats
    ended: Bools
    like: Ints  # a logged point near the next state
    distance: Floats  # to the row that was followed; infinite if the action has none


def nearest_points(log: Log, standardiser: Standardiser) -> Callable[[Floats], Ints]:
    """Return a function from states to the log's nearest points."""
    from scipy.spatial import KDTree

    tree = KDTree(standardiser(log.states), balanced_tree=False)
    return lambda states: np.asarray(tree.query(standardiser(states))[1])


class NeighbourDynamics:
    """The moves of some of a log's rows. `moving` are the number columns that matter."""

    def __init__(self, log: Log, rows: Ints, standardiser: Standardiser, moving: Ints, max_degree: int = 4) -> None:
        self._max_degree = max_degree
        self._log, self.standardiser, self._moving = log, standardiser, moving
        self._rows = [rows[log.action[rows] == action] for action in range(len(log.actions))]
        self._trees = [self._tree(own) for own in self._rows]
        self._low, self._high = log.states.min(axis=0), log.states.max(axis=0)
        self._trends = [self._fit(spaced(own[~log.terminated[own]], _FIT_ROWS)) for own in self._rows]
        self._constraints = QuadraticConstraints.of(log.states[log.point[spaced(rows, _FIT_ROWS)]][:, moving])
        self._quadratic = PolynomialMap(standardiser, monomials(len(standardiser.column), 2))
        self._end_rule: Floats | None = None
        self._kinds: dict[tuple[int, int], tuple[Ints, Any]] = {}  # rows and their tree, by action and by end

    def _fit(self, rows: Ints) -> tuple[PolynomialMap, Floats]:
        """Fit the change of the number columns, and the reward where it is smooth."""
        log, size, room = (
            self._log,
            len(self.standardiser.column),
            min(SETTINGS.max_model_terms, len(rows) / SETTINGS.rows_a_term),
        )
        degree = max(
            degree for degree in range(self._max_degree + 1) if not degree or math.comb(size + degree, degree) <= room
        )
        terms = PolynomialMap(self.standardiser, monomials(size, degree))
        here, there = log.states[log.point[rows]], log.states[log.next_point[rows]]
        features, outcomes = terms(here), np.column_stack([(there - here)[:, self._moving], log.reward[rows]])
        slopes = pseudo_inverse(features.T @ features) @ (features.T @ outcomes)
        if len(rows) and np.var(outcomes[:, -1] - features @ slopes[:, -1]) > 0.1 * np.var(outcomes[:, -1]):
            slopes[:, -1] = 0
        return terms, slopes

    def _tree(self, rows: Ints) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.standardiser(self._log.states[self._log.point[rows]]), balanced_tree=False)

    def _trend(self, states: Floats, action: Ints) -> Floats:
        """Return the polynomial's change of each moving column, and last its reward."""
        found, states = np.empty((len(states), len(self._moving) + 1)), np.clip(states, self._low, self._high)
        for taken in np.unique(action):
            terms, slopes = self._trends[taken]
            found[action == taken] = terms(states[action == taken]) @ slopes
        return found

    def _arrival(self, states: Floats, trend: Floats) -> Floats:
        """Return quadratic features of where the polynomial alone leads."""
        following = states.copy()
        following[:, self._moving] = self._constraints.pulled(states[:, self._moving] + trend[:, :-1])[0]
        return self._quadratic(following)

    def learn_ends(self, tests: Ints) -> None:
        """Tell ends by where a move leads, if that beats the nearest row on these other rows.

        Ends are rare, so the nearest row seldom shows one in time, and a rollout would go on for too long.
        """
        log, rows = self._log, np.concatenate(self._rows)
        if min(np.bincount(log.terminated[own], minlength=2).min() for own in (rows, tests)) < SETTINGS.min_ends:
            return

        def drawn(rows: Ints) -> tuple[Floats, Ints, Bools, Floats]:
            kinds = rows[~log.terminated[rows]], rows[log.terminated[rows]]
            parts = [spaced(kind, _END_ROWS) for kind in kinds]
            weights = np.repeat(
                [len(kind) / len(part) for kind, part in zip(kinds, parts, strict=True)], list(map(len, parts))
            )
            rows = np.concatenate(parts)
            return log.states[log.point[rows]], log.action[rows], log.terminated[rows], weights

        states, action, ended, weights = drawn(rows)
        rule = logistic_slopes(self._arrival(states, self._trend(states, action)), ended, weights, ridge=0.01, steps=20)
        states, action, ended, weights = drawn(tests)
        by_rule = self._arrival(states, self._trend(states, action)) @ rule > 0
        if weights @ (by_rule != ended) < SETTINGS.end_rule_share * (
            weights @ (self.step(states, action).ended != ended)
        ):
            self._end_rule = rule
            kinds = {
                (taken, end): own[log.terminated[own] == end] for taken, own in enumerate(self._rows) for end in (0, 1)
            }
            self._kinds = {kind: (own, self._tree(own)) for kind, own in kinds.items() if len(own)}

    def step(self, states: Floats, action: Ints, rank: Ints | None = None) -> Step:
        """Follow the nearest row, or for each state the one of this rank, from 0."""
        log, points, here = self._log, self.standardiser(states), self._trend(states, action)
        row, distance = np.zeros(len(states), np.int64), np.full(len(states), np.inf)
        for taken in np.unique(action):
            if len(self._rows[taken]):
                own = action == taken
                place = np.minimum(0 if rank is None else rank[own], len(self._rows[taken]) - 1)
                distances, nearest = self._trees[taken].query(points[own], range(1, place.max() + 2), eps=0.3)
                distance[own] = distances[np.arange(len(nearest)), place]
                row[own] = self._rows[taken][nearest[np.arange(len(nearest)), place]]
        if self._end_rule is not None:
            ends = self._arrival(states, here) @ self._end_rule > 0
            wrong = ends != log.terminated[row]
            for (taken, end), (rows, tree) in self._kinds.items():
                if (own := wrong & (action == taken) & (ends == end)).any():
                    row[own] = rows[tree.query(points[own], eps=0.3)[1]]
        ended, logged = log.terminated[row], log.states[log.point[row]]
        there = self._trend(logged, action)
        # A row that terminated shows no next state, so there the polynomial stands alone.
        missed = (log.states[log.next_point[row]] - logged)[:, self._moving] - there[:, :-1]
        moved, pull = self._constraints.pulled(
            states[:, self._moving] + here[:, :-1] + np.where(ended[:, None], 0, missed)
        )
        like = np.where(ended, log.point[row], log.next_point[row])
        following = log.states[like]
        following[:, self._moving] = moved
        # An equation may hold only for the logged behaviour. A policy that breaks it has left the log.
        distance = np.maximum(distance, np.where(ended, 0, pull))
        return Step(following, log.reward[row] + here[:, -1] - there[:, -1], ended, like, distance)

    def tested(self, rows: Ints) -> tuple[Floats, float] | None:
        """Predict other rows. Return None if a move, a reward or an end is random.

        Otherwise return the distances to their matches, and the error as a share of the columns' changes.
        """
        log = self._log
        ending, passing = (
            spaced(rows[log.terminated[rows]], _TEST_ROWS),
            spaced(rows[~log.terminated[rows]], _TEST_ROWS),
        )
        ended = self.step(log.states[log.point[ending]], log.action[ending]).ended
        if len(ending) >= 20 and ended.mean() < SETTINGS.min_matched_ends:
            return None
        here, action = log.states[log.point[passing]], log.action[passing]
        step, there = self.step(here, action), self.standardiser(log.states[log.next_point[passing]])
        compared = ~step.ended & np.isfinite(step.distance)
        changes = np.column_stack([there - self.standardiser(here), log.reward[passing]])
        errors = np.column_stack([there - self.standardiser(step.following), log.reward[passing] - step.reward])
        rounding = 1e-6 * np.append(np.ones(there.shape[1]), np.abs(log.reward).max())
        for taken in np.flatnonzero(np.bincount(action[compared], minlength=1) >= 30):
            change, error = changes[compared & (action == taken)], np.abs(errors[compared & (action == taken)])
            # A rare jump can make noise look small on average, so the typical row is tested too.
            usual_change = np.ptp(np.quantile(change, [0.1, 0.9], axis=0), axis=0) / 2
            typical = np.quantile(error, 0.75, axis=0) - SETTINGS.max_step_error * usual_change
            overall = np.sqrt((error**2).mean(axis=0)) - SETTINGS.max_step_error * change.std(axis=0)
            if (np.maximum(typical, overall) > rounding).any():
                return None
        spread = np.sqrt(changes[:, :-1].var(axis=0).sum())
        if compared.mean() <= 0.5 or spread <= 1e-6:
            return None
        return step.distance[compared], float(np.sqrt((errors[compared, :-1] ** 2).sum(axis=1).mean()) / spread)
