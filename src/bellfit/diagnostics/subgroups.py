"""The gain among the episodes that start in each subgroup, from the fits of the whole log.

A subgroup's value is the mean fitted value of its starts, plus its share of each row's weighted residual. That share
comes from a chain over the column's levels and bins of the value. It is 0 or 1 for a column that stays fixed.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bellfit.base.arrays import Floats, Ints, sums
from bellfit.base.errors import InputError
from bellfit.logs.log import Log
from bellfit.logs.schema import Schema
from bellfit.ope.aggregation import LEAK
from bellfit.ope.estimate import Estimate, Nuisances
from bellfit.ope.evaluation import Evaluation, against, compared, together
from bellfit.ope.influence import weighted_estimate
from bellfit.ope.interval import Interval
from bellfit.ope.problem import Problem
from bellfit.ope.sensitivity import with_weights
from bellfit.tables.cells import fold
from bellfit.tables.table import listed, shown

_MAX_LEVELS = 12
_BANDS = 4  # of a number with more values than that
_VALUE_BINS = 32


@dataclass(frozen=True, eq=False)
class Levels:
    """A level for each listed value or band, then one for all other values, and one for empty cells."""

    schema: Schema
    column: int
    values: Floats  # sorted: the levels themselves, or the bands' lower ends
    are_bands: bool

    @classmethod
    def of(cls, log: Log, column: int) -> "Levels":
        cells = log.states[log.start_counts > 0, column]
        cells = cells[~np.isnan(cells)]
        values, counts = np.unique(cells, return_counts=True)
        if log.schema.columns[column].categories is not None or len(values) <= _MAX_LEVELS:
            return cls(log.schema, column, np.sort(values[np.argsort(-counts, kind="stable")[:_MAX_LEVELS]]), False)
        ends = np.unique(np.quantile(cells, np.arange(_BANDS) / _BANDS, method="nearest"))
        return cls(log.schema, column, ends if len(ends) > 1 else values[:2], True)

    def __len__(self) -> int:
        return len(self.values) + 2

    def __call__(self, log: Log) -> Ints:
        cells = log.states[:, self.column]
        level = np.maximum(np.searchsorted(self.values, cells, side="right") - 1, 0)
        if not self.are_bands:
            level[~np.isin(cells, self.values)] = len(self.values)
        return np.where(np.isnan(cells), len(self.values) + 1, level)


@dataclass(frozen=True)
class Subgroup:
    level: int
    share: float  # of the starts
    value: Interval
    improvement: Interval  # These hold together.


def column_named(schema: Schema, name: str) -> int:
    names = [column.name for column in schema.columns]
    matches = [index for index, own in enumerate(names) if own == name]
    matches += [index for index, own in enumerate(names) if fold(own) == fold(str(name))]
    if not matches:
        raise InputError(
            f"--by names {shown(name)}, which is none of the state or adjusting columns, {listed(names)}. Name one of "
            "those, or add it with --adjust."
        )
    return matches[0]


def subgroups(evaluation: Evaluation, levels: Levels, level: float) -> list[Subgroup]:
    problem = evaluation.problem
    assert problem is not None and evaluation.behaviour is not None
    starts = np.sum(list(problem.data.map(partial(_starts, levels))), axis=0)
    shares = {int(code): float(starts[code] / starts.sum()) for code in np.flatnonzero(starts)}
    logged = _split(Problem(problem.structure, None), evaluation.behaviour, levels, shares)

    def evaluations(whole: Evaluation) -> list[Evaluation]:
        assert whole.problem is not None and whole.estimate is not None
        own = _split(whole.problem, whole.estimate, levels, shares)
        return [compared(whole.problem, *pair, level) for pair in zip(own, logged, strict=True)]

    found = evaluations(evaluation)
    if evaluation.baseline is not None:
        found = list(map(against, found, evaluations(evaluation.baseline)))
    found = together(found, level)
    return [Subgroup(*item, one.value, one.improvement) for item, one in zip(shares.items(), found, strict=True)]


def _starts(levels: Levels, log: Log) -> Floats:
    return sums(levels(log), log.start_counts, len(levels))


@dataclass(frozen=True, eq=False)
class _Places:
    levels: Levels
    edges: Floats  # between the bins of the value

    def __len__(self) -> int:
        return len(self.levels) * (len(self.edges) + 1)

    def __call__(self, log: Log, fit: Nuisances) -> Ints:
        return np.searchsorted(self.edges, fit.v) * len(self.levels) + self.levels(log)

    def flows(self, gamma: float, log: Log, fit: Nuisances) -> Floats:
        """Return the starts, the visits, and then the discounted visits that go on to each place, by place."""
        place = self(log, fit)
        size = len(self)
        visits = np.maximum(fit.weights, 0)
        links = sums(place[log.next_point] * size + place[log.point], visits * log.discounts(gamma), size**2)
        return np.vstack(
            [sums(place, log.start_counts, size), sums(place[log.point], visits, size), links.reshape(size, -1)]
        )

    def nuisances(self, code: int, share: float, centre: float, own: Floats, log: Log, fit: Nuisances) -> Nuisances:
        v = centre + (self.levels(log) == code) * (fit.v - centre) / share
        return replace(fit, v=v, weights=fit.weights * own[self(log, fit)[log.point]] / share)


def _split(problem: Problem, whole: Estimate, levels: Levels, shares: dict[int, float]) -> list[Estimate]:
    data = problem.data
    weighted = with_weights(problem, whole)
    v = data.fetch(weighted.nuisances[0]).v
    places = _Places(levels, np.unique(np.quantile(v, np.arange(1, _VALUE_BINS) / _VALUE_BINS, method="nearest")))
    flows = np.sum(list(data.map(partial(places.flows, min(problem.gamma, 1 - LEAK)), weighted.nuisances)), axis=0)
    is_of_level = np.arange(len(places))[:, None] % len(levels) == np.arange(len(levels))
    visits = np.linalg.solve(
        np.eye(len(places)) - flows[2:] / np.maximum(flows[1], 1e-300), flows[0][:, None] * is_of_level
    )
    totals = visits.sum(axis=1, keepdims=True)
    own = np.where(totals > 0, visits / np.maximum(totals, 1e-300), is_of_level)

    estimates = []
    for code, share in shares.items():
        part = whole
        for _ in range(2):  # The second pass centres the starts on the subgroup's own value.
            job = partial(places.nuisances, code, share, part.value, own[:, code])
            part = weighted_estimate(whole.estimator, problem, data.store.keep(job, data.logs, weighted.nuisances))
        # All of the whole log's gaps may lie in this subgroup.
        chance = min(1.0, whole.gaps.chance / share)
        gaps = replace(whole.gaps, chance=chance, assumed=whole.gaps.assumed * chance / (whole.gaps.chance or 1))
        variance_terms = {name: term / share for name, term in whole.variance_terms.items()} | part.variance_terms
        bias_terms = whole.bias_terms | {"stand-in": abs(weighted.value - whole.value)}
        estimates.append(replace(part, variance_terms=variance_terms, bias_terms=bias_terms, gaps=gaps))
    return estimates
