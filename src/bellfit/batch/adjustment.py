"""What each adjusting column does in a log: confound the action, tie the luck of rows together, both or neither.

A column adjusts if it predicts the action or the reward, which is double selection (Belloni, Chernozhukov and Hansen,
2014). A test of the action alone misses a slight lean, and a strong effect on the reward turns that into a large bias.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from bellfit.approx.sample import row_keys
from bellfit.approx.standardiser import Standardiser
from bellfit.base.arrays import Floats, Ints, sums
from bellfit.base.statistics import within_level_score
from bellfit.logs.dataset import Dataset
from bellfit.logs.log import ClusterKind, Log
from bellfit.logs.rows import counted_steps
from bellfit.logs.schema import StateColumn
from bellfit.logs.summary import Confounder
from bellfit.tables.table import listed

MIN_LEVEL_ROWS = 5  # A rarer level of a category gets no term of its own in a fit.
MAX_LEVELS = 1500  # and neither does any beyond the commonest, since the solve is dense

_SCORE = 2.5  # A false alarm costs a little width, and a miss leaves a bias of about a standard error at most.
_SERIAL_SCORE = 1.5  # Lower, since it is asked only of dates that share their luck.
_ONCE_A_LEVEL = 0.95  # the share of rows that take their level's commonest action
_MIN_CLUSTERS = 8  # and the number of blocks, where luck lasts from one date to the next
_CHEAP_LEVELS = 400  # Terms for more slow every fit severalfold, so the reward alone does not earn them.
_BINS = 10  # of a number, for the tests
_LEVELS_A_BIN = 4  # at least, so that a trend leaves something of each level's own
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
    kind: ClusterKind = "sampled"
    unit: float = 0.0  # Values within one such unit share a level; 0 for exact values.
    is_set_once: bool = False
    periods: Floats | None = None  # the edges of the bins that replace its values
    blocks: Floats | None = None  # the edges of the runs of dates that serve as its clusters
    dates: Floats | None = None  # the levels that adjust one by one, beside the trend
    latest: float = np.inf  # Later dates count as this one, so that the last rows stand for all that follows the log.


def _levels(values: Floats, unit: float) -> Floats:
    return values // unit * unit if unit else values


def _codes(values: Floats) -> Ints:
    return np.unique(np.nan_to_num(values, nan=-np.inf), return_inverse=True)[1]


def _edges(values: Floats, bins: int) -> Floats:
    return np.asarray(np.nanquantile(values, np.linspace(0, 1, bins + 1)[1:-1]))


def _left(values: Floats, design: Floats) -> Floats:
    return np.asarray(values - design @ np.linalg.lstsq(design.T @ design, design.T @ values)[0])


@dataclass(frozen=True, eq=False)
class _Residuals:
    """What straight lines in the state leave of the actions and of the reward."""

    log: Log
    commonest: Ints
    trend: Floats | None = None  # (transitions, terms) that are taken out as well

    def detrended(self, values: Floats, pieces: int) -> "_Residuals":
        """Also take out a linear spline in these values."""
        known = np.nan_to_num(values, nan=float(np.nanmin(values)))
        knots = np.append(known.min(), _edges(known, pieces))
        return replace(self, trend=np.maximum(known[:, None] - knots, 0) / (np.ptp(known) or 1))

    @cached_property
    def _design(self) -> Floats:
        observed = self.log.observed
        standardiser = Standardiser.of(observed.schema, observed.states)
        x = standardiser(observed.states[observed.point])[:, : min(_MAX_COORDINATES, self.log.transitions // 20)]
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

    def predicts_action(self, level: Ints) -> bool:
        return any(within_level_score(level, action) > _SCORE for action in self.actions)

    def predicts_reward(self, level: Ints) -> bool:
        return self._shared_score(level, self.reward) > _SCORE

    def cross_products(self, level: Ints) -> tuple[Floats, Floats]:
        """Sum one episode's action times another's reward, both standardised, in each level.

        Return the sums (actions, levels), and the number of pairs in each level.
        """
        pair = _codes(1.0 * level * self.log.episodes + self.log.episode)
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
        return bool((np.abs(products.sum(axis=1)) > _SCORE * np.linalg.norm(products, axis=1)).any())

    def shares_luck(self, level: Ints) -> bool:
        """Whether a level's groups agree in their reward, or in how well the commonest action does."""
        return self.predicts_reward(level) or self._shared_score(level, self.actions[0] * self.reward) > _SCORE

    def _shared_score(self, level: Ints, terms: Floats) -> float:
        """Return how clearly different groups agree within a level."""
        pair = _codes(1.0 * level * self.log.groups + self.log.group[self.log.episode])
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


def _use(index: int, residuals: _Residuals) -> _Use:
    log = residuals.log
    column = log.schema.columns[index]
    values = log.states[log.point, index]
    unit = _DAY if column.kind == "time" and 2 * len(np.unique(values)) > len(values) else 0.0
    values = _levels(values, unit)
    level = _codes(values)
    if _repeats(level) and _is_set_once(log, level):
        use = _use_if_set_once(index, residuals, values, level)
    elif _is_date(log, index):
        use = _use_of_date(index, residuals, values, level)
    else:
        use = _use_of_levels(index, residuals, values, level)
    return replace(use, unit=unit)


def _repeats(level: Ints) -> bool:
    return bool(_MIN_CLUSTERS <= level.max() + 1 <= len(level) / 1.25)


def _is_named(log: Log, index: int) -> bool:
    return log.schema.columns[index].name not in log.optional_adjusting


def _is_date(log: Log, index: int) -> bool:
    """A number that nobody named is here because it writes a date, as 20240131 does."""
    column = log.schema.columns[index]
    return column.kind == "time" or (column.categories is None and not _is_named(log, index))


def _pieces(level: Ints) -> int:
    return int(np.clip((level.max() + 1) // _LEVELS_A_BIN, 1, _BINS))


def _blocks(values: Floats) -> Floats:
    """A few long runs of dates are nearly independent, where single dates are not (Bester, Conley and Hansen, 2011)."""
    return _edges(np.unique(values), _MIN_CLUSTERS)


def _use_if_set_once(index: int, residuals: _Residuals, values: Floats, level: Ints) -> _Use:
    column = residuals.log.schema.columns[index]
    use = _Use(index, adjusts=False, clusters=True, is_set_once=True)
    if column.categories is not None:
        return use
    periods = _edges(values, _PERIODS)
    has_trend = residuals.period_score(level, np.searchsorted(periods, values)) > _SCORE
    beyond_line = residuals.detrended(values, 1)
    lasts = _is_date(residuals.log, index) and beyond_line.shares_luck(level) and beyond_line.luck_lasts(level)
    return replace(use, adjusts=has_trend, periods=periods, blocks=_blocks(values) if lasts else None)


def _use_of_levels(index: int, residuals: _Residuals, values: Floats, level: Ints) -> _Use:
    log = residuals.log
    is_number = log.schema.columns[index].categories is None
    shape = _codes(1.0 * np.searchsorted(_edges(values, _BINS), values)) if is_number else level
    confounds = _is_named(log, index) or residuals.predicts_action(shape)
    # Over several steps, a term for each level biases a fit unless the levels are fewer than the rows of each (Alvarez
    # and Arellano, 2003).
    levels = shape.max() + 1
    are_cheap = levels <= _CHEAP_LEVELS and (log.terminated.all() or levels**2 <= len(shape))
    adjusts = confounds or residuals.needs_terms(shape, bool(are_cheap))
    beyond_trend = residuals.detrended(values, _pieces(level)) if is_number else residuals
    clusters = _repeats(level) and beyond_trend.shares_luck(level)
    return _Use(index, adjusts, clusters, "fixed" if confounds else "sampled")


def _use_of_date(index: int, residuals: _Residuals, values: Floats, level: Ints) -> _Use:
    """A date may carry a trend, which is fixed, and luck around it, which is a sample."""
    log = residuals.log
    period = _codes(1.0 * np.searchsorted(_edges(values, _BINS), values))
    runs_on = not log.terminated.all()
    # Over several steps each period needs values of its own, which costs much. So both must show it.
    enough = all if runs_on else any
    is_phased_in = residuals.predicts_action(period)
    has_trend = enough([is_phased_in, residuals.predicts_reward(period)])
    latest = _edges(values, _LAST_PERIOD)[-1] if runs_on else np.inf
    use = _Use(index, has_trend or _is_named(log, index), clusters=False, latest=latest)
    if not _repeats(level):
        return use

    beyond_line = residuals.detrended(values, 1)
    beyond_trend = residuals.detrended(values, _pieces(level)) if is_phased_in else beyond_line
    if not beyond_trend.shares_luck(level):
        swings = not is_phased_in and beyond_line.shares_luck(period)
        return replace(use, clusters=True, blocks=_blocks(values)) if swings else use
    use = replace(use, clusters=True, blocks=_blocks(values) if beyond_line.luck_lasts(level) else None)
    is_whole = log.terminated[log.is_last].all()  # Otherwise the last dates' luck would stand for all that follows.
    are_cheap = bool(is_whole and level.max() < _CHEAP_LEVELS) or beyond_trend.predicts_action(level)
    if not beyond_trend.needs_terms(level, are_cheap):
        return use
    return replace(
        use, adjusts=True, kind="passing" if runs_on else "sampled", dates=np.unique(np.fmin(values, latest))
    )


def _is_set_once(log: Log, level: Ints) -> bool:
    """Whether two rows of one level, from different groups, nearly always take one action, as two of any do not."""
    action = log.action
    group = log.group[log.episode]

    def pairs(*keys: Ints) -> float:
        return float(np.sum(np.unique(row_keys(np.column_stack(keys) * 1.0), return_counts=True)[1] ** 2.0))

    differing = 1 - (pairs(level, action) - pairs(level, action, group)) / max(pairs(level) - pairs(level, group), 1)
    return differing < (1 - _ONCE_A_LEVEL) * (1 - pairs(action) / len(action) ** 2)


def _unseen_confounding(indices: list[int], dropped: list[int], commonest: Ints, log: Log) -> Floats:
    """Within levels that get no term, does one episode's action predict another's reward?

    Those are the rare levels, and all those of a column that is `dropped`.

    Return (4, columns, actions): the sum of the levels' standardised products, the sum of their squares, the number of
    pairs in them, and the number of rows in those levels.
    """
    residuals = _Residuals(log, commonest)
    totals = np.zeros((4, len(indices), len(commonest)))
    for place, index in enumerate(indices):
        level = _codes(log.states[log.point, index])
        rows = np.bincount(level)
        is_rare = (rows < MIN_LEVEL_ROWS) | (np.argsort(np.argsort(-rows, kind="stable")) >= MAX_LEVELS)
        is_pooled = is_rare | (index in dropped)
        if not (is_pooled & (rows > 1)).any():
            continue
        products, pairs = residuals.cross_products(level)
        for code, own in enumerate(products[:, is_pooled]):
            totals[:, place, code] = own.sum(), own @ own, pairs @ is_pooled, rows @ is_pooled
    return totals


def _unadjusted(data: Dataset, commonest: Ints, uses: list[_Use]) -> tuple[Confounder, ...]:
    """Size the bias that a fit takes from pooling levels. A level's rows are spread over all the parts.

    With c the correlation of one row's action with another's reward, an effect from n rows is off by c sqrt(n)
    standard errors, times the share of the rows that are pooled. That is the formula for an omitted variable.
    """
    columns = data.first.schema.columns
    suspects = [index for index, column in enumerate(columns) if len(column.categories or ()) >= _MIN_CLUSTERS]
    if not suspects or data.first.propensity is not None:
        return ()
    dropped = [use.index for use in uses if use.clusters and not (use.adjusts or use.is_set_once)]
    job = partial(_unseen_confounding, suspects, dropped, commonest)
    totals, squares, pairs, rows = np.sum(list(data.map(job)), axis=0)
    scores = (np.abs(totals) / np.sqrt(np.maximum(squares, 1e-300))).max(axis=1)
    biases = (np.abs(totals) / np.maximum(pairs, 1) * rows / np.sqrt(data.transitions)).max(axis=1)
    in_use = [use.index for use in uses if (use.adjusts or use.clusters) and not use.is_set_once]
    return tuple(
        Confounder(columns[index].name, float(score), float(bias))
        for index, score, bias in zip(suspects, scores, biases, strict=True)
        if score > _SCORE or (index in in_use and bias > 0)
    )


def _cluster_keys(use: _Use, log: Log) -> Ints:
    levels = _levels(log.states[log.point, use.index], use.unit)
    return row_keys((levels if use.blocks is None else 1.0 * np.searchsorted(use.blocks, levels))[:, None])


def _applied(uses: list[_Use], unadjusted: tuple[Confounder, ...], log: Log) -> Log:
    # Folds follow the first, which must be the one that sets the action.
    clustering = sorted((use for use in uses if use.clusters), key=lambda use: not use.is_set_once)
    adjusted = replace(
        log,
        clusters=np.column_stack([_cluster_keys(use, log) for use in clustering]) if clustering else None,
        cluster_kinds=tuple(use.kind for use in clustering),
        unadjusted=unadjusted,
    ).observed
    for use in (use for use in uses if use.adjusts):
        column = log.schema.columns[use.index]
        values = np.minimum(log.states[:, use.index], use.latest)
        if use.periods is not None:
            values = np.append(np.nanmin(values), use.periods)[np.searchsorted(use.periods, values)]
        adjusted = adjusted.adjusted_for(column, values)
        if use.dates is not None:
            labels = tuple(column.decode(use.dates).cast(str).str.strip_suffix(" 00:00:00.000000").fill_null(""))
            codes = np.searchsorted(use.dates, _levels(values, use.unit)).clip(max=len(labels) - 1)
            adjusted = adjusted.adjusted_for(StateColumn(f"each {column.name}", labels), 1.0 * codes)
    return adjusted


def _with_step_as_date(name: str, log: Log) -> Log:
    steps = log.role_cells[name] if name in log.role_cells else pl.Series(counted_steps(log))
    dated = log.adjusted_for(StateColumn(name), steps.cast(pl.Float64).to_numpy())
    return replace(dated, optional_adjusting=(*log.optional_adjusting, name))


def _dated_by_steps(data: Dataset) -> Dataset:
    """Where all episodes take one action at each step, its number stands for a date, as in one price a week."""
    log = data.first
    name = log.origin.step
    is_kept = len(data.parts) == 1 and name in log.role_cells.select(pl.selectors.numeric()).columns
    is_a_column = log.schema.clock is not None or name in [column.name for column in log.schema.columns]
    if name is None or is_a_column or not (is_kept or log.origin.first_step is not None):
        return data
    level = _codes(_with_step_as_date(name, log).states[log.point, -1])
    return data.transformed(partial(_with_step_as_date, name)) if _repeats(level) and _is_set_once(log, level) else data


def settle_adjustment(data: Dataset) -> Dataset:
    """Keep the columns that were named or that may confound, and cluster by those that share luck."""
    data = _dated_by_steps(data)
    log = data.first
    columns = log.schema.columns
    commonest = np.argsort(-np.bincount(log.action), kind="stable")[: min(_MAX_ACTIONS, len(log.actions) - 1) or 1]
    residuals = _Residuals(log, commonest)
    uses = [_use(index, residuals) for index in range(len(log.schema.observed.columns), len(columns))]
    unadjusted = _unadjusted(data, commonest, uses)
    if not (uses or unadjusted):
        return data
    notes = [_note(columns[use.index], use) for use in uses if use.clusters]
    if adjusted := [columns[use.index].name for use in uses if use.adjusts]:
        notes.insert(0, f"Values are adjusted for {listed(adjusted)}, which the policy does not see.")
    return replace(data.transformed(partial(_applied, uses, unadjusted)), notes=(*data.notes, *notes))


def _note(column: StateColumn, use: _Use) -> str:
    cause = "The action is set once for each" if use.is_set_once else "Rows share their luck within each"
    if use.blocks is None:
        return f"{cause} `{column.name}`, so the intervals count its values as the independent units."
    return (
        f"{cause} `{column.name}`, and luck lasts from one to the next, so the intervals count {_MIN_CLUSTERS} "
        "periods as the independent units."
    )
