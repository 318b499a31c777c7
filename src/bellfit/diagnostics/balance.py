"""Whether the rows that carry an estimate look like the situations that the policy meets."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from bellfit.base.arrays import Floats, sums
from bellfit.base.errors import InputError
from bellfit.base.statistics import spaced
from bellfit.logs.log import Log
from bellfit.ope.estimate import Nuisances
from bellfit.ope.influence import by_group
from bellfit.ope.interval import Interval
from bellfit.ope.propensity import ChoiceModel
from bellfit.tables.table import InputTable

_MEDIAN_ROWS = 5000


@dataclass(frozen=True)
class Balance:
    """The rows that do as the policy does, less the situations that it meets, in standard deviations (Austin, 2009)."""

    column: str
    level: str | None  # of a category, the one that differs most
    before: float
    after: float  # weighting


@dataclass(frozen=True)
class Placebo:
    """The policy's apparent effect on something that was fixed before the action, in standard deviations."""

    column: str
    is_adjusted_for: bool  # If so it tests the weights alone, and otherwise it tests for a hidden cause too.
    unadjusted: float
    effect: Interval
    passed: bool


def weightings_of(choices: ChoiceModel, fit: Nuisances) -> Floats:
    """Return (3, points), each summing to 1: the policy's visits, the rows that follow it, and the weighted rows."""
    log = choices.log
    follows = choices.problem.first.probabilities[log.point, log.action] * (1.0 if log.count is None else log.count)
    at_rows = [sums(log.point, weights, len(log.states)) for weights in (follows, fit.weights)]
    weightings = np.array([fit.visits(choices.problem), *at_rows])
    totals = weightings.sum(axis=1, keepdims=True)
    return np.asarray(weightings / np.where(totals == 0, 1, totals))


def balance(log: Log, weightings: Floats) -> list[Balance]:
    """Return the columns that vary, the least balanced first."""
    found = []
    for index, column in enumerate(log.schema.columns):
        values = log.states[:, index]
        if index == log.schema.clock or not np.fmin.reduce(values) < np.fmax.reduce(values):
            continue
        if column.categories is None:
            visited, before, after = weightings @ _standardised(values)
            found.append(Balance(column.name, None, float(before - visited), float(after - visited)))
            continue
        codes = np.nan_to_num(values, nan=len(column.categories)).astype(int)
        shares = np.bincount(codes) / len(codes)
        visited, before, after = (
            sums(codes, own) / np.sqrt(np.maximum(shares * (1 - shares), 1e-12)) for own in weightings
        )
        code = int(np.abs(before - visited).argmax())
        level = str((*column.categories, "empty")[code])
        found.append(Balance(column.name, level, float((before - visited)[code]), float((after - visited)[code])))
    return sorted(found, key=lambda one: -abs(one.before))


def _standardised(values: Floats) -> Floats:
    """An empty cell sits at the mean."""
    is_empty = np.isnan(values)
    centred = np.where(is_empty, 0, values - values[~is_empty].mean())
    return np.asarray(centred / (np.sqrt(centred @ centred / np.count_nonzero(~is_empty)) or 1))


def upper_half(log: Log, one: Balance) -> Floats:
    """Return an outcome that tests the weights. A fit may balance the column's own mean by construction."""
    index = [column.name for column in log.schema.columns].index(one.column)
    values = log.states[:, index]
    categories = log.schema.columns[index].categories
    if categories is not None:
        code = [*map(str, categories), "empty"].index(one.level or "")
        return 1.0 * (np.nan_to_num(values, nan=len(categories)) == code)
    median = np.median(values[spaced(np.flatnonzero(~np.isnan(values)), _MEDIAN_ROWS)])
    return 1.0 * (values > median if (values > median).any() else values >= median)


def placebo_values(log: Log, name: str) -> Floats:
    table = InputTable(log.extras, "The log, outside its state,", lambda point: "The log")
    column = table.require(str(name), "A placebo is a column of numbers that is kept out of the state, by `ignore`.")
    values = table.numbers(column, allow_empty=True)
    if not np.fmin.reduce(values) < np.fmax.reduce(values):
        raise InputError(f"The placebo {column!r} never varies. Name another column.")
    return values


def placebo(
    name: str, outcome: Floats, choices: ChoiceModel, fit: Nuisances, weightings: Floats, level: float
) -> Placebo:
    """The weighted rows' mean, less the mean where the policy goes, is a sum over the groups.

    A column that no fit uses is a negative control (Lipsitch et al., 2010), and is first regressed on the state.
    """
    log = choices.log
    problem = choices.problem
    is_adjusted_for = any(column.name == name for column in log.schema.columns)
    outcome = _standardised(outcome)
    residuals = outcome if is_adjusted_for else outcome - choices.smoothed(outcome[log.point], np.ones(log.transitions))
    visited, following, _ = weightings
    centred = residuals - visited @ residuals
    of_rows = fit.weights * (centred[log.point] - log.discounts(problem.gamma) * log.at_next_points(centred))
    of_starts = -centred * log.start_counts / problem.data.summary.starts
    total = fit.weights.sum()
    effect = float((of_rows.sum() + of_starts.sum()) / total)
    of_starts -= effect * total * log.start_counts / log.start_counts.sum()
    error = float(np.linalg.norm(by_group(log, of_rows, of_starts)) / total)
    reach = float(stdtrit(max(1, log.summary.episodes - 1), (1 + level) / 2)) * error + 1e-9
    interval = Interval(effect, effect - reach, effect + reach)
    return Placebo(name, is_adjusted_for, float((following - visited) @ outcome), interval, abs(effect) <= reach)
