"""What each adjusting column does in a log: confound the action, tie the luck of rows together, both or neither."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from bellfit.approx.sample import row_keys
from bellfit.approx.standardiser import Standardiser
from bellfit.base.arrays import Floats, Ints, sums
from bellfit.base.statistics import within_level_score
from bellfit.logs.dataset import Dataset
from bellfit.logs.log import Log
from bellfit.logs.schema import StateColumn
from bellfit.tables.table import listed

MIN_LEVEL_ROWS = 5  # A rarer level of a category gets no term of its own in a fit.
MAX_LEVELS = 1500  # and neither does any beyond the commonest, since the solve is dense

_SCORE = 2.5  # A false alarm costs a little width, and a miss leaves a bias of about a standard error at most.
_FATAL_SCORE = 3.5
_ONCE_A_LEVEL = 0.95  # the share of rows that take their level's commonest action
_MIN_CLUSTERS = 8
_BINS = 10  # of a number, for the tests
_PERIODS = 6  # of a date on which the action is set once, which still adjust if the action has a trend
_LAST_PERIOD = 20  # One row in so many lies in it.
_DAY = 86_400.0
_MAX_ACTIONS = 8
_MAX_COORDINATES = 100


@dataclass(frozen=True, eq=False)
class _Use:
    index: int
    adjusts: bool
    clusters: bool
    unit: float  # Values within one such unit share a level; 0 for exact values.
    is_set_once: bool = False
    periods: Floats | None = None  # the edges of the bins that replace its values
    latest: float = np.inf  # Later dates count as this one, so that the last rows stand for all that follows the log.


def _levels(values: Floats, unit: float) -> Floats:
    return values // unit if unit else values


def _codes(values: Floats) -> Ints:
    return np.unique(np.nan_to_num(values, nan=-np.inf), return_inverse=True)[1]


class _Residuals:
    """What straight lines in the state leave of the actions and of the reward."""

    def __init__(self, log: Log, commonest: Ints) -> None:
        self.log = log
        self._commonest = commonest

    @cached_property
    def _design(self) -> Floats:
        observed = self.log.observed
        standardiser = Standardiser.of(observed.schema, observed.states)
        x = standardiser(observed.states[observed.point])[:, : min(_MAX_COORDINATES, self.log.transitions // 20)]
        return np.column_stack([np.ones(len(x)), x])

    def _left(self, values: Floats, design: Floats) -> Floats:
        return np.asarray(values - design @ np.linalg.lstsq(design.T @ design, design.T @ values)[0])

    @cached_property
    def actions(self) -> Floats:
        """(actions, transitions), for the commonest, or for the amount."""
        log = self.log
        if log.amount is not None:
            return self._left(log.amount[log.point], self._design)[None]
        return self._left(1.0 * (log.action[:, None] == self._commonest), self._design).T

    @cached_property
    def reward(self) -> Floats:
        return self._left(self.log.reward, np.column_stack([self._design, self.actions.T]))

    def shared_score(self, level: Ints, terms: Floats) -> float:
        """Return how clearly different groups agree within a level."""
        pair = _codes(1.0 * level * self.log.groups + self.log.group[self.log.episode])
        level_of_pair = np.zeros(pair.max() + 1, np.int64)
        level_of_pair[pair] = level
        return within_level_score(level_of_pair, sums(pair, terms))

    def period_score(self, level: Ints, period: Ints) -> float:
        """Return how clearly the levels of one period agree in their action."""
        period_of_level = np.zeros(level.max() + 1, np.int64)
        period_of_level[level] = period
        return max(within_level_score(period_of_level, sums(level, action)) for action in self.actions)


def _use(index: int, residuals: _Residuals) -> _Use:
    log = residuals.log
    column = log.schema.columns[index]
    values = log.states[log.point, index]
    is_number = column.categories is None
    unit = _DAY if column.kind == "time" and 2 * len(np.unique(values)) > len(values) else 0.0
    level = _codes(_levels(values, unit))
    repeats = _MIN_CLUSTERS <= level.max() + 1 <= len(level) / 1.25
    if repeats and _is_set_once(log, level):
        periods = _edges(values, _PERIODS) if is_number else None
        has_trend = periods is not None and residuals.period_score(level, np.searchsorted(periods, values)) > _SCORE
        return _Use(index, has_trend, True, unit, True, periods)

    shapes = [level] if repeats or not is_number else []
    if is_number:
        shapes.append(_codes(np.searchsorted(_edges(values, _BINS), values) * 1.0))
    scores = [within_level_score(shape, action) for shape in shapes for action in residuals.actions]
    confounds = max(scores) > _SCORE
    runs_on = column.kind == "time" and not log.terminated.all()
    if runs_on:  # Each period then needs values of its own, which costs much. So the reward must show it too.
        confounds &= max(within_level_score(shape, residuals.reward) for shape in shapes) > _SCORE
    adjusts = confounds or column.name not in log.optional_adjusting
    shares_luck = repeats and residuals.shared_score(level, residuals.reward) > _SCORE
    return _Use(index, adjusts, shares_luck, unit, latest=_edges(values, _LAST_PERIOD)[-1] if runs_on else np.inf)


def _edges(values: Floats, bins: int) -> Floats:
    return np.asarray(np.nanquantile(values, np.linspace(0, 1, bins + 1)[1:-1]))


def _is_set_once(log: Log, level: Ints) -> bool:
    """Whether two rows of one level, from different groups, nearly always take one action, as two of any do not."""
    group = log.group[log.episode]

    def pairs(*keys: Ints) -> float:
        return float(np.sum(np.unique(row_keys(np.column_stack(keys) * 1.0), return_counts=True)[1] ** 2.0))

    differing = 1 - (pairs(level, log.action) - pairs(level, log.action, group)) / max(
        pairs(level) - pairs(level, group), 1
    )
    return differing < (1 - _ONCE_A_LEVEL) * (1 - pairs(log.action) / log.transitions**2)


def _unseen_confounding(indices: list[int], commonest: Ints, log: Log) -> Floats:
    """Within levels that are too rare for a term, does one episode's action predict another's reward?

    Return the sum of the levels' products and of their squares, as (2, columns, actions).
    """
    residuals = _Residuals(log, commonest)
    totals = np.zeros((2, len(indices), len(commonest)))
    for place, index in enumerate(indices):
        level = _codes(log.states[log.point, index])
        rows = np.bincount(level)
        is_rare = (rows < MIN_LEVEL_ROWS) | (np.argsort(np.argsort(-rows, kind="stable")) >= MAX_LEVELS)
        if not (is_rare & (rows > 1)).any():
            continue
        pair = _codes(1.0 * level * log.episodes + log.episode)
        for code, action in enumerate(residuals.actions):
            of_others = sums(level, action)[level] - sums(pair, action)[pair]
            products = sums(level, of_others * residuals.reward)[is_rare]
            totals[:, place, code] = products.sum(), products @ products
    return totals


def _unadjusted(data: Dataset, commonest: Ints) -> tuple[str, ...]:
    """Every part is tested, since a level's rows are spread over them."""
    columns = data.first.schema.columns
    suspects = [index for index, column in enumerate(columns) if len(column.categories or ()) >= _MIN_CLUSTERS]
    if not suspects or data.first.propensity is not None:
        return ()
    totals, squares = np.sum(list(data.map(partial(_unseen_confounding, suspects, commonest))), axis=0)
    confounds = (totals**2 > _FATAL_SCORE**2 * squares).any(axis=1)
    return tuple(columns[index].name for index in np.compress(confounds, suspects))


def _applied(uses: list[_Use], unadjusted: tuple[str, ...], log: Log) -> Log:
    clusters = [row_keys(_levels(log.states[log.point, use.index], use.unit)[:, None]) for use in uses if use.clusters]
    log = replace(log, clusters=np.column_stack(clusters) if clusters else None, unadjusted=unadjusted)
    adjusted = log.observed
    for use in (use for use in uses if use.adjusts):
        column = log.schema.columns[use.index]
        values = np.minimum(log.states[:, use.index], use.latest)
        if use.periods is not None:
            values = np.append(np.nanmin(values), use.periods)[np.searchsorted(use.periods, values)]
        adjusted = adjusted.adjusted_for(column, values)
    return adjusted


def settle_adjustment(data: Dataset) -> Dataset:
    """Keep the columns that were named or that predict the action, and cluster by those that share luck."""
    log = data.first
    columns = log.schema.columns
    commonest = np.argsort(-np.bincount(log.action), kind="stable")[: min(_MAX_ACTIONS, len(log.actions) - 1) or 1]
    residuals = _Residuals(log, commonest)
    uses = [_use(index, residuals) for index in range(len(log.schema.observed.columns), len(columns))]
    unadjusted = _unadjusted(data, commonest)
    if not (uses or unadjusted):
        return data
    notes = [_note(columns[use.index], use) for use in uses if use.clusters]
    if adjusted := [columns[use.index].name for use in uses if use.adjusts]:
        notes.insert(0, f"Values are adjusted for {listed(adjusted)}, which the policy does not see.")
    return replace(data.transformed(partial(_applied, uses, unadjusted)), notes=(*data.notes, *notes))


def _note(column: StateColumn, use: _Use) -> str:
    cause = "The action is set once for each" if use.is_set_once else "Rows share their luck within each"
    return f"{cause} `{column.name}`, so the intervals count its values as the independent units."
