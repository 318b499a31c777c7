"""What each adjusting column does in a log: confound the action, tie the luck of rows together, both or neither.

A column adjusts if it predicts the action or the reward, which is double selection (Belloni, Chernozhukov and Hansen,
2014). A test of the action alone misses a slight lean, and a strong effect on the reward turns that into a large bias.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bellfit.approx.sample import row_keys
from bellfit.base.arrays import Floats, Ints
from bellfit.batch.disguised import with_disguised_columns
from bellfit.batch.level_tests import (
    BINS,
    MAX_LEVELS,
    MIN_CLUSTERS,
    SCORE,
    Residuals,
    is_set_once,
    level_codes,
    quantile_edges,
    repeats,
    spline_pieces,
)
from bellfit.logs.dataset import Dataset
from bellfit.logs.log import ClusterKind, Log
from bellfit.logs.schema import StateColumn
from bellfit.logs.summary import Confounder
from bellfit.tables.table import listed

MIN_LEVEL_ROWS = 5  # A rarer level of a category gets no term of its own in a fit.

_CHEAP_LEVELS = 400  # Terms for more slow every fit severalfold, so the reward alone does not earn them.
_PERIODS = 6  # of a date on which the action is set once, which still adjust if the action has a trend
_LAST_PERIOD = 20  # One row in so many lies in it.
_DAY = 86_400.0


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


def _use(index: int, residuals: Residuals) -> _Use:
    log = residuals.log
    column = log.schema.columns[index]
    values = log.states[log.point, index]
    unit = _DAY if column.kind == "time" and 2 * len(np.unique(values)) > len(values) else 0.0
    values = _levels(values, unit)
    level = level_codes(values)
    if repeats(level) and is_set_once(log, level):
        use = _use_if_set_once(index, residuals, values, level)
    elif _is_date(log, index):
        use = _use_of_date(index, residuals, values, level)
    else:
        use = _use_of_levels(index, residuals, values, level)
    return replace(use, unit=unit)


def _is_named(log: Log, index: int) -> bool:
    return log.schema.columns[index].name not in log.optional_adjusting


def _is_date(log: Log, index: int) -> bool:
    """A number that nobody named is here because it writes a date, as 20240131 does."""
    column = log.schema.columns[index]
    return column.kind == "time" or (column.categories is None and not _is_named(log, index))


def _blocks(values: Floats) -> Floats:
    """A few long runs of dates are nearly independent, where single dates are not (Bester, Conley and Hansen, 2011)."""
    return quantile_edges(np.unique(values), MIN_CLUSTERS)


def _use_if_set_once(index: int, residuals: Residuals, values: Floats, level: Ints) -> _Use:
    column = residuals.log.schema.columns[index]
    use = _Use(index, adjusts=False, clusters=True, is_set_once=True)
    if column.categories is not None:
        return use
    periods = quantile_edges(values, _PERIODS)
    has_trend = residuals.period_score(level, np.searchsorted(periods, values)) > SCORE
    beyond_line = residuals.detrended(values, 1)
    lasts = _is_date(residuals.log, index) and beyond_line.shares_luck(level) and beyond_line.luck_lasts(level)
    return replace(use, adjusts=has_trend, periods=periods, blocks=_blocks(values) if lasts else None)


def _use_of_levels(index: int, residuals: Residuals, values: Floats, level: Ints) -> _Use:
    log = residuals.log
    is_number = log.schema.columns[index].categories is None
    shape = level_codes(1.0 * np.searchsorted(quantile_edges(values, BINS), values)) if is_number else level
    confounds = _is_named(log, index) or residuals.predicts_action(shape)
    # Over several steps, a term for each level biases a fit unless the levels are fewer than the rows of each (Alvarez
    # and Arellano, 2003).
    levels = shape.max() + 1
    are_cheap = levels <= _CHEAP_LEVELS and (log.terminated.all() or levels**2 <= len(shape))
    adjusts = confounds or residuals.needs_terms(shape, bool(are_cheap))
    beyond_trend = residuals.detrended(values, spline_pieces(level)) if is_number else residuals
    clusters = repeats(level) and beyond_trend.shares_luck(level)
    return _Use(index, adjusts, clusters, "fixed" if confounds else "sampled")


def _use_of_date(index: int, residuals: Residuals, values: Floats, level: Ints) -> _Use:
    """A date may carry a trend, which is fixed, and luck around it, which is a sample."""
    log = residuals.log
    period = level_codes(1.0 * np.searchsorted(quantile_edges(values, BINS), values))
    runs_on = not log.terminated.all()
    # Over several steps each period needs values of its own, which costs much. So both must show it.
    enough = all if runs_on else any
    is_phased_in = residuals.predicts_action(period)
    has_trend = enough([is_phased_in, residuals.predicts_reward(period)])
    latest = quantile_edges(values, _LAST_PERIOD)[-1] if runs_on else np.inf
    use = _Use(index, has_trend or _is_named(log, index), clusters=False, latest=latest)
    if not repeats(level):
        return use

    beyond_line = residuals.detrended(values, 1)
    beyond_trend = residuals.detrended(values, spline_pieces(level)) if is_phased_in else beyond_line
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


def _unseen_confounding(indices: list[int], dropped: list[int], commonest: Ints, log: Log) -> Floats:
    """Within levels that get no term, does one episode's action predict another's reward?

    Those are the rare levels, and all those of a column that is `dropped`.

    Return (4, columns, actions): the sum of the levels' standardised products, the sum of their squares, the number of
    pairs in them, and the number of rows in those levels.
    """
    residuals = Residuals(log, commonest)
    totals = np.zeros((4, len(indices), len(commonest)))
    for place, index in enumerate(indices):
        level = level_codes(log.states[log.point, index])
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
    suspects = [index for index, column in enumerate(columns) if len(column.categories or ()) >= MIN_CLUSTERS]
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
        if score > SCORE or (index in in_use and bias > 0)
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


def settle_adjustment(data: Dataset) -> Dataset:
    """Keep the columns that were named or that may confound, and cluster by those that share luck."""
    data = with_disguised_columns(data)
    log = data.first
    columns = log.schema.columns
    residuals = Residuals.of(log)
    uses = [_use(index, residuals) for index in range(len(log.schema.observed.columns), len(columns))]
    unadjusted = _unadjusted(data, residuals.commonest, uses)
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
        f"{cause} `{column.name}`, and luck lasts from one to the next, so the intervals count {MIN_CLUSTERS} "
        "periods as the independent units."
    )
