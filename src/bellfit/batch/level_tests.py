"""Tests of whether the levels of a column go with the action or the reward, beyond what the state explains."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bellfit.approx.sample import row_keys
from bellfit.approx.standardiser import Standardiser
from bellfit.base.arrays import Floats, Ints, sums
from bellfit.base.statistics import within_level_score
from bellfit.logs.log import Log

MAX_LEVELS = 1500  # Only so many of the commonest get a term in a fit, since the solve is dense.
SCORE = 2.5  # A false alarm costs a little width, and a miss leaves a bias of about a standard error at most.
_SERIAL_SCORE = 1.5  # Lower, since it is asked only of dates that share their luck.
_ONCE_A_LEVEL = 0.95  # the share of rows that take their level's commonest action
MIN_CLUSTERS = 8  # and the number of blocks, where luck lasts from one date to the next
BINS = 10  # of a number, for the tests
_LEVELS_A_BIN = 4  # at least, so that a trend leaves something of each level's own
_MAX_ACTIONS = 8
_MAX_COORDINATES = 100


def level_codes(values: Floats) -> Ints:
    return np.unique(np.nan_to_num(values, nan=-np.inf), return_inverse=True)[1]


def quantile_edges(values: Floats, bins: int) -> Floats:
    return np.asarray(np.nanquantile(values, np.linspace(0, 1, bins + 1)[1:-1]))


def _left(values: Floats, design: Floats) -> Floats:
    return np.asarray(values - design @ np.linalg.lstsq(design.T @ design, design.T @ values)[0])


@dataclass(frozen=True, eq=False)
class Residuals:
    """What straight lines in the state leave of the actions and of the reward."""

    log: Log
    commonest: Ints
    trend: Floats | None = None  # (transitions, terms) that are taken out as well

    @classmethod
    def of(cls, log: Log) -> "Residuals":
        count = min(_MAX_ACTIONS, len(log.actions) - 1) or 1
        return cls(log, np.argsort(-np.bincount(log.action), kind="stable")[:count])

    def detrended(self, values: Floats, pieces: int) -> "Residuals":
        """Also take out a linear spline in these values."""
        known = np.nan_to_num(values, nan=float(np.nanmin(values)))
        knots = np.append(known.min(), quantile_edges(known, pieces))
        return replace(self, trend=np.maximum(known[:, None] - knots, 0) / (np.ptp(known) or 1))

    @cached_property
    def _design(self) -> Floats:
        observed = self.log.observed
        standardiser = Standardiser.of(observed.schema, observed.states)
        first = standardiser.only(slice(min(_MAX_COORDINATES, self.log.transitions // 20)))
        x = first(observed.states[observed.point])
        return np.column_stack([np.ones(len(x)), x, *([] if self.trend is None else [self.trend])])

    @cached_property
    def actions(self) -> Floats:
        """(actions, transitions), for the commonest, or for the amount."""
        log = self.log
        if log.amount is not None:
            return _left(log.amount[log.point], self._design)[None]
        return _left(1.0 * (log.action[:, None] == self.commonest), self._design).T

    @cached_property
    def reward(self) -> Floats:
        return _left(self.log.reward, np.column_stack([self._design, self.actions.T]))

    def predicts_action(self, level: Ints, score: float = SCORE) -> bool:
        return any(within_level_score(level, action) > score for action in self.actions)

    def predicts_reward(self, level: Ints) -> bool:
        return self.shared_score(level, self.reward) > SCORE

    def cross_products(self, level: Ints) -> tuple[Floats, Floats]:
        """Sum one episode's action times another's reward, both standardised, in each level.

        Return the sums (actions, levels), and the number of pairs in each level.
        """
        pair = level_codes(1.0 * level * self.log.episodes + self.log.episode)
        products = []
        for action in self.actions:
            of_others = sums(level, action)[level] - sums(pair, action)[pair]
            products.append(sums(level, of_others * self.reward) / (action.std() * self.reward.std() or 1))
        return np.array(products), sums(level, 1.0 * np.bincount(level)[level] - np.bincount(pair)[pair])

    def needs_terms(self, level: Ints, are_cheap: bool) -> bool:
        """Whether levels that show no lean in the action may still bias it."""
        if self.log.propensity is not None:
            return False
        if are_cheap and self.predicts_reward(level):
            return True
        products = self.cross_products(level)[0]
        return bool((np.abs(products.sum(axis=1)) > SCORE * np.linalg.norm(products, axis=1)).any())

    def shares_luck(self, level: Ints) -> bool:
        """Whether a level's groups agree in their reward, or in how well the commonest action does."""
        return self.predicts_reward(level) or self.shared_score(level, self.actions[0] * self.reward) > SCORE

    def shared_score(self, level: Ints, terms: Floats) -> float:
        """Return how clearly different groups agree within a level."""
        pair = level_codes(1.0 * level * self.log.groups + self.log.group[self.log.episode])
        level_of_pair = np.zeros(pair.max() + 1, np.int64)
        level_of_pair[pair] = level
        return within_level_score(level_of_pair, sums(pair, terms))

    def luck_lasts(self, level: Ints) -> bool:
        """Whether each level's reward goes with that of the level before."""
        totals = sums(level, self.reward) / np.sqrt(np.bincount(level))
        products = totals[1:] * totals[:-1]
        return bool(products.sum() > _SERIAL_SCORE * np.linalg.norm(products))

    def period_score(self, level: Ints, period: Ints) -> float:
        """Return how clearly the levels of one period agree in their action."""
        period_of_level = np.zeros(level.max() + 1, np.int64)
        period_of_level[level] = period
        return max(within_level_score(period_of_level, sums(level, action)) for action in self.actions)


def repeats(level: Ints) -> bool:
    return bool(MIN_CLUSTERS <= level.max() + 1 <= len(level) / 1.25)


def spline_pieces(level: Ints) -> int:
    return int(np.clip((level.max() + 1) // _LEVELS_A_BIN, 1, BINS))


def is_set_once(log: Log, level: Ints) -> bool:
    """Whether two rows of one level, from different groups, nearly always take one action, as two of any do not."""
    action = log.action
    group = log.group[log.episode]

    def pairs(*keys: Ints) -> float:
        return float(np.sum(np.unique(row_keys(np.column_stack(keys) * 1.0), return_counts=True)[1] ** 2.0))

    differing = 1 - (pairs(level, action) - pairs(level, action, group)) / max(pairs(level) - pairs(level, group), 1)
    return differing < (1 - _ONCE_A_LEVEL) * (1 - pairs(action) / len(action) ** 2)
