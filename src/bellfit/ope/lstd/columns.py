"""The inputs of the basis: every column of a log, its empty cells and its history, each cut into bins."""

from dataclasses import dataclass, replace

import numpy as np

from bellfit.base.arrays import Bools, Floats, Ints, sums
from bellfit.base.statistics import spaced
from bellfit.batch.adjustment import MIN_LEVEL_ROWS
from bellfit.batch.level_tests import MAX_LEVELS
from bellfit.logs.history import History, Recollection
from bellfit.logs.log import Log
from bellfit.ope.lstd.projections import Projections, find_projections
from bellfit.ope.lstd.walls import Wall, find_walls
from bellfit.ope.settings import SETTINGS

BINS = 256
_EVEN_BINS = 64  # The others hold equal shares of the rows. These keep the tails from sharing one bin.
_MAX_POINTS = 20_000  # that place the bins


@dataclass(frozen=True, eq=False)
class Number:
    source: int
    edges: Floats  # between the bins
    centres: Floats  # each bin's mean, standardised
    filling: float = 0.0  # stands for an empty cell
    bulk: tuple[float, float] = (-np.inf, np.inf)  # the centres' range without the tails

    @classmethod
    def of(cls, source: int, values: Floats) -> "Number":
        known = np.sort(values[~np.isnan(values)])
        levels = known[np.diff(known, append=np.inf) > 0]
        tops = np.arange(len(levels))
        if len(levels) > BINS:
            quantiles = known[np.linspace(0, len(known) - 1, BINS - _EVEN_BINS).astype(int)[1:]]
            even = np.linspace(known[0], known[-1], _EVEN_BINS)
            tops = np.unique(np.searchsorted(levels, np.append(quantiles, even), side="right") - 1)
        edges = (levels[tops[:-1]] + levels[tops[:-1] + 1]) / 2
        bins = np.searchsorted(edges, known)
        standardised = (known - known.mean()) / known.std()
        centres = sums(bins, standardised, len(tops)) / np.maximum(np.bincount(bins, minlength=len(tops)), 1)
        tail = int(SETTINGS.tail_share * len(known)) if len(levels) > SETTINGS.few_levels else 0
        return cls(source, edges, centres, float(known[len(known) // 2]), (centres[bins[tail]], centres[bins[~tail]]))

    @property
    def size(self) -> int:
        return len(self.centres)

    def bins(self, values: Floats) -> Ints:
        return np.searchsorted(self.edges, np.where(np.isnan(values), self.filling, values))


@dataclass(frozen=True, eq=False)
class Emptiness(Number):
    """Whether a number is missing."""

    def bins(self, values: Floats) -> Ints:
        return np.isnan(values).astype(int)


@dataclass(frozen=True, eq=False)
class Category:
    """Bin 0 pools the levels that are too rare for a feature of their own."""

    source: int
    bin_of_level: Ints  # the last entry is for an empty cell

    @classmethod
    def of(cls, source: int, values: Floats, levels: int) -> "Category":
        counts = np.bincount(np.nan_to_num(values, nan=levels).astype(int), minlength=levels + 1)
        commonest = np.argsort(-counts, kind="stable")[:MAX_LEVELS]
        kept = commonest[counts[commonest] >= MIN_LEVEL_ROWS]
        bin_of_level = np.zeros(levels + 1, int)
        bin_of_level[kept] = np.arange(len(kept)) + 1
        return cls(source, bin_of_level)

    @property
    def size(self) -> int:
        return int(self.bin_of_level.max()) + 1

    def bins(self, values: Floats) -> Ints:
        return self.bin_of_level[np.nan_to_num(values, nan=-1).astype(int)]


Column = Number | Category


@dataclass(frozen=True, eq=False)
class Sources:
    """The log's own columns, followed by those that are derived from them."""

    walls: tuple[Wall, ...]
    projections: Projections
    history: History

    @classmethod
    def of(cls, log: Log, relevant: Bools, history: History, rng: np.random.Generator) -> "Sources":
        states = log.states[spaced(np.arange(len(log.states)), _MAX_POINTS // 10)]
        is_smooth = [
            column.categories is None and len(np.unique(values)) > SETTINGS.few_levels
            for column, values in zip(log.schema.columns, states.T, strict=True)
        ]
        walls = find_walls(log, np.flatnonzero(relevant & is_smooth)[: SETTINGS.wall_columns], rng)
        projections = find_projections(log, np.flatnonzero(is_smooth))
        return cls(walls, projections, history)

    def __call__(self, log: Log) -> Floats:
        """Return (sources, points), with the history last."""
        sources = [log.states.T, self.projections(log.states)]
        for wall in self.walls:
            sources += [wall.side(log), wall.distance(log.states)]
        sources.append(self.history.at_points(log).T)
        return np.vstack(sources)


@dataclass(frozen=True, eq=False)
class Inputs:
    sources: Sources
    columns: tuple[Column, ...]
    history_start: int  # the first source that is a summary of the past
    fixed_effects: tuple[int, ...]  # the columns that hold an adjusting category, or the step as a category
    steps: list[int]  # the one that holds the step as a number, if any

    @classmethod
    def of(cls, log: Log, sources: Sources) -> "Inputs":
        values = sources(log)
        history_start = len(values) - len(sources.history.columns)
        some = values[:, spaced(np.arange(len(log.states)), _MAX_POINTS)]
        schema = log.schema
        columns: list[Column] = []
        for source, own in enumerate(some):
            categories = schema.columns[source].categories if source < len(schema.columns) else None
            if categories is not None:
                columns.append(Category.of(source, values[source], len(categories)))
                continue
            if np.fmin.reduce(own) < np.fmax.reduce(own):
                columns.append(Number.of(source, own))
            if 0 < np.count_nonzero(np.isnan(own)) < len(own):
                columns.append(Emptiness(source, np.zeros(0), np.array([0.0, 1.0])))
        adjusting = range(len(schema.observed.columns), len(schema.columns))
        effects = [index for index, one in enumerate(columns) if isinstance(one, Category) and one.source in adjusting]
        if schema.clock is None:
            return cls(sources, tuple(columns), history_start, tuple(effects), [])
        steps = np.arange(max(log.horizon or 0, int(values[schema.clock].max())) + 2)
        clock = Category(schema.clock, np.minimum(steps, MAX_LEVELS))
        of_steps = [index for index, one in enumerate(columns) if one.source == schema.clock]
        return cls(sources, (*columns, clock), history_start, (*effects, len(columns)), of_steps)

    def winsorised(self) -> "Inputs":
        """Return inputs on which every feature is flat in each column's tails."""
        columns = (
            replace(one, centres=one.centres.clip(*one.bulk)) if isinstance(one, Number) else one
            for one in self.columns
        )
        return replace(self, columns=tuple(columns))

    def is_history(self, column: int) -> bool:
        return self.columns[column].source >= self.history_start

    def summaries(self, columns: set[int]) -> tuple[Recollection, ...]:
        """Return the summaries of the past among these columns."""
        places = [self.columns[column].source - self.history_start for column in sorted(columns)]
        return tuple(self.sources.history.summaries[place] for place in places if place >= 0)

    def bins(self, log: Log) -> Ints:
        """Return (columns, points)."""
        values = self.sources(log)
        bins = np.empty((len(self.columns), len(log.states)), np.int16)
        for index, column in enumerate(self.columns):
            bins[index] = column.bins(values[column.source])
        return bins
