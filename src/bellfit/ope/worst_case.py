"""How far a hidden cause can lower a policy's value, if it changes an action's odds by at most a factor L (Tan, 2006).

With e the propensity and Y = r + gamma v(s'), the worst case reweighs the outcomes of the share 1 - e that the log did
not show: by L below their 1 / (1 + L) quantile q, and by 1 / L above (Dorn and Guo, 2023). With that tilt t,

    Q(s, a) = E[Y - (1 - e) loss]        loss = (1 - t) (Y - q)

The cause is drawn afresh at each step (Bruns-Smith and Zhou, 2023). Only the shift u, from the fitted value to the
worst one, is solved for here, on a chain over places, by policy iteration for the adversary. Its influence runs through
the worst chain's visits (Bennett et al., 2024). Where places are states, the bound is sharp in the log's own model.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from bellfit.base.arrays import Floats, Ints, sums
from bellfit.ope.aggregation import LEAK, solve_sparse
from bellfit.ope.estimate import Nuisances
from bellfit.ope.influence import by_group
from bellfit.ope.propensity import ChoiceModel
from bellfit.ope.settings import SETTINGS
from bellfit.ope.strata import order_within, states_suffice, strata

_ITERATIONS = 30
_TOLERANCE = 0.01  # of the shift. The steps are Newton's, so the error that is left is about its square.
_DENSE_PLACES = 300


@dataclass(frozen=True, eq=False)
class Shift:
    """From a fitted value to one of its bounds."""

    value: float
    influence: Floats  # (groups of the first part,)
    allowance: float  # for what few rows cannot show


class Ranking:
    """Where each row's outcome stands within its pool."""

    def __init__(self, pool: Ints, outcomes: Floats, shares: Floats) -> None:
        """`pool` counts from 0 without gaps, and `shares` sum to 1 in each."""
        self._pool = pool
        self._outcomes = outcomes
        self._shares = shares
        self._order = order_within(pool, outcomes)
        self._through = np.cumsum(shares[self._order])
        self._before = np.empty(len(pool))
        self._before[self._order] = self._through
        self._before -= shares + pool

    def tilted(self, strength: float) -> tuple[Floats, Floats]:
        """Return each row's tilt and loss. The row at the quantile is split, so that a pool keeps its weight."""
        tail = 1 / (1 + strength)
        below = ((tail - self._before) / self._shares).clip(0, 1)
        tilt = 1 / strength + below * (strength - 1 / strength)
        reached = np.searchsorted(self._through, np.arange(round(self._through[-1])) + tail)
        return tilt, (1 - tilt) * (self._outcomes - self._outcomes[self._order[reached]][self._pool])


class WorstCase:
    """The rows of the first part that do as the policy does, as a chain over places. A cell is a place and an action.

    `mass` is (points, actions): the policy's probabilities, or the part of them whose outcomes are in doubt.
    """

    def __init__(self, choices: ChoiceModel, fit: Nuisances, mass: Floats) -> None:
        problem = choices.problem
        log = choices.log
        by_state = states_suffice(choices, fit)
        self._log = log
        self._place = problem.first.sample.of_point if by_state else strata(choices, fit)
        self._places = int(self._place.max()) + 1
        self._start_shares = log.start_counts / log.start_counts.sum()
        self._starts = sums(self._place, self._start_shares, self._places)

        # Of every transition
        weight = np.ones(log.transitions) if log.weight is None else log.weight
        self._row_place = self._place[log.point]
        self._row_share = weight / sums(self._row_place, weight)[self._row_place]
        self._mass = mass[log.point].T * self._row_share
        own_mass = self._mass[log.action, np.arange(log.transitions)]
        wanted = np.column_stack([sums(self._row_place, own, self._places) for own in self._mass])

        # Of those that follow the policy
        self._rows = rows = np.flatnonzero(own_mass)
        self._followed = own_mass[rows]
        self._from = self._row_place[rows]
        self._to = self._place[log.next_point[rows]]
        self._discount = log.discounts(min(problem.gamma, 1 - LEAK))[rows]
        self._cell = self._from * mass.shape[1] + log.action[rows]
        within = self._followed / problem.first.probabilities[log.point[rows], log.action[rows]]
        if not by_state:
            visits = np.maximum(fit.weights[rows], 0) / weight[rows]
            within *= visits + 1e-3 * (visits.sum() / max(1, len(rows)) or 1)
        self._within = within / sums(self._cell, within)[self._cell]
        followed = sums(self._cell, self._followed, wanted.size).reshape(wanted.shape)
        # The actions that a place shows stand in for those that it lacks, which the estimate counts as gaps.
        wanted *= (wanted.sum(axis=1) / np.maximum((wanted * (followed > 0)).sum(axis=1), 1e-100))[:, None]
        self._share = self._within * wanted.ravel()[self._cell]
        self._unseen = self._within * np.maximum(wanted - followed, 0).ravel()[self._cell]

        # Strata with few effective rows share one quantile, with the others of their action.
        copies = 1.0 if log.count is None else log.count[rows]
        is_thin = sums(self._cell, self._within**2 / copies)[self._cell] > 1 / SETTINGS.min_feature_rows
        pool = np.where(is_thin & (not by_state), wanted.size + log.action[rows], self._cell)
        self._pool = (np.cumsum(np.bincount(pool) > 0) - 1)[pool]
        doubt = self._unseen + 1e-9 * self._share
        self._pool_share = doubt / sums(self._pool, doubt)[self._pool]
        self._residuals = fit.residuals[rows]
        self._centred = self._residuals - self._cell_means(self._residuals)[self._cell]
        self._targets = None if by_state else log.bellman_targets(fit.v, problem.gamma)[rows]
        self._unshifted: dict[int, Ranking] = {}
        self._last: dict[int, tuple[float, Floats]] = {}

    @cached_property
    def _outcomes(self) -> Floats:
        """A wrong quantile only loosens a bound. It is about even in the residuals, or for yes and no in Y itself."""
        if self._targets is None:
            return self._residuals
        return min(self._residuals, self._targets, key=lambda own: self._unseen @ self._ranked(own).tilted(2.0)[1])

    def _ranked(self, outcomes: Floats) -> Ranking:
        return Ranking(self._pool, outcomes, self._pool_share)

    def shift(self, strength: float, side: int) -> Shift:
        """`side` is -1 for the lower bound, and 1 for the upper."""
        if not len(self._rows):
            return Shift(0.0, np.zeros(self._log.groups), 0.0)
        outcomes = -side * self._outcomes
        if self._discount.any():
            u, visits, loss = self._solved(outcomes, strength, side)
        else:
            if side not in self._unshifted:
                self._unshifted[side] = self._ranked(outcomes)
            loss = self._unshifted[side].tilted(strength)[1]
            u = -sums(self._from, self._unseen * loss, self._places)
            visits = self._starts
        influence = self._influence(u, visits, loss, -side * self._centred)
        allowance = float((visits[self._from] * self._unseen) @ self._understated(loss, strength, side))
        return Shift(-side * float(self._starts @ u), -side * influence, allowance)

    def _solved(self, outcomes: Floats, strength: float, side: int) -> tuple[Floats, Floats, Floats]:
        """Return the shift and the worst chain's visits at each place, and each row's loss."""
        earlier_strength, u = self._last.get(side, (np.e, np.zeros(self._places)))
        u = u * np.log(strength) / (np.log(earlier_strength) or 1)
        for _ in range(_ITERATIONS):
            tilt, loss = self._ranked(outcomes + self._discount * u[self._to]).tilted(strength)
            extra = self._unseen * (tilt - 1)
            system = self._system(self._share + extra)
            earlier = u
            u = _solution(system, sums(self._from, extra * outcomes, self._places))
            if self._starts @ np.abs(u - earlier) <= _TOLERANCE * abs(self._starts @ u):
                break
        self._last[side] = (strength, u)
        return u, _solution(system.T, self._starts), loss

    def _system(self, shares: Floats) -> Floats | sparse.csr_array:
        """Return I - gamma P."""
        size = self._places
        passing = shares * self._discount
        if size <= _DENSE_PLACES:
            return np.eye(size) - sums(self._from * size + self._to, passing, size**2).reshape(size, size)
        return sparse.eye_array(size) - sparse.csr_array((passing, (self._from, self._to)), (size, size))

    @cached_property
    def _logged_weights(self) -> Floats:
        visits = _solution(self._system(self._share).T, self._starts) if self._discount.any() else self._starts
        return np.asarray(visits[self._from] * self._share)

    def _influence(self, u: Floats, visits: Floats, loss: Floats, residuals: Floats) -> Floats:
        cell = self._cell
        ahead = self._discount * u[self._to]
        mean_ahead = self._cell_means(ahead)
        mean_loss = self._cell_means(loss)
        own_loss = mean_loss[cell]

        # Each row of a place tells what the policy does there, and how often the log does the same.
        place = self._row_place
        worth = (mean_ahead - mean_loss).reshape(self._places, -1).T
        terms = np.zeros(len(place))
        for action in np.flatnonzero(worth.any(axis=1)):
            terms += self._mass[action] * worth[action][place]
        terms[self._rows] += self._followed * own_loss
        terms -= self._row_share * sums(place, terms)[place]
        terms[self._rows] += self._share * (residuals + ahead - mean_ahead[cell]) - self._unseen * (loss - own_loss)
        terms *= visits[place]
        terms[self._rows] -= self._logged_weights * residuals
        return by_group(self._log, terms, self._start_shares * (u - self._starts @ u)[self._place])

    def _cell_means(self, amounts: Floats) -> Floats:
        return sums(self._cell, self._within * amounts, self._places * len(self._mass))

    @cached_property
    def _pool_rows(self) -> Floats:
        """The effective rows of each row's pool."""
        copies = 1.0 if self._log.count is None else self._log.count[self._rows]
        return 1 / sums(self._pool, self._pool_share**2 / copies)[self._pool]

    def _understated(self, loss: Floats, strength: float, side: int) -> Floats:
        """Return what each row's loss may lack, since a quantile that is fitted to n rows understates it by about 1/n.

        A lone row shows no loss at all, so the others' mean stands in. Where a pool may have no row in the tail at all,
        that tail is taken to be as bad as any row of the log.
        """
        is_lone = self._pool_rows < 1.5
        missed = loss / np.maximum(self._pool_rows - 1, 0.5)
        if is_lone.any():
            others = self._unseen * ~is_lone
            missed[is_lone] = others @ (loss + missed) / (others.sum() or 1)
        worst = (1 - 1 / strength) * (side * self._centred).max()
        tail_unseen = np.exp(-np.log1p(1 / strength) * self._pool_rows)
        return np.asarray(missed + tail_unseen * np.maximum(worst - self._cell_means(loss)[self._cell], 0))


def _solution(system: Floats | sparse.csr_array, vector: Floats) -> Floats:
    return np.linalg.solve(system, vector) if isinstance(system, np.ndarray) else solve_sparse(system, vector)
