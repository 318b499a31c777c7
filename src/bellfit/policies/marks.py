"""Hashes of a log's episodes, from which a policy's fingerprints and sketches are made."""

from dataclasses import dataclass, fields
from functools import partial

import numpy as np
import polars as pl

from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.logs.dataset import Dataset
from bellfit.logs.fingerprints import hash_labels, hash_numbers, mix
from bellfit.logs.log import Log
from bellfit.logs.schema import ALLOWED, Schema
from bellfit.tables.table import InputTable, read_table

BY_ROW = 0
"""In place of a depth, for long records. Their blocks move as they grow, so each row is a unit."""

FIRST_REWARD = 0
"""The first of an episode's cells. The final reward follows, and then the columns of the second state."""

_FINAL_REWARD = 1
_MAX_DEPTH = 8
_GLANCE = 2000  # episodes
_SHORT_SHARE = 0.1  # of the episodes may be shorter than the depth, and so change their course by growing


@dataclass(frozen=True, eq=False)
class Marks:
    """An entry for each unit, which is an episode or a row of a long record."""

    label: Ints  # 0 where the log has none
    start: Ints  # the first state
    course: Ints  # the first actions and rewards, which stay the same when the episode grows
    cell: Ints  # one number that came after the first action, apart from all else
    weight: Floats  # how many episodes it stands for

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, chosen: Bools) -> "Marks":
        return Marks(*(getattr(self, field.name)[chosen] for field in fields(self)))

    @property
    def fingerprints(self) -> Ints:
        """What was known before the first action."""
        return mix(self.label + mix(self.start))

    @property
    def size(self) -> float:
        return float(self.weight.sum())


@dataclass(frozen=True, eq=False)
class Marked:
    """A dataset's marks, and which of its episodes they belong to."""

    marks: Marks
    pairs: Ints  # (2, pairs) a unit, and an episode that it touches
    sizes: list[int]  # the episodes of each part

    @classmethod
    def of(cls, data: Dataset, schema: Schema, depth: int, cell: int = FIRST_REWARD) -> "Marked":
        """Take the first states as a policy with this schema reads them, so that other columns do not count."""
        parts = list(data.map(partial(_marked, schema, depth, cell)))
        marks = Marks(*(np.concatenate([getattr(part.marks, one.name) for part in parts]) for one in fields(Marks)))
        counts = np.array([(len(part.marks), part.sizes[0]) for part in parts])
        offsets = counts.cumsum(axis=0) - counts
        pairs = np.hstack([part.pairs + offset[:, None] for part, offset in zip(parts, offsets, strict=True)])
        return cls(marks, pairs, counts[:, 1].tolist())

    def units_in(self, episodes: Bools) -> Bools:
        return np.bincount(self.pairs[0], episodes[self.pairs[1]], len(self.marks)) > 0

    def episodes_of(self, units: Bools) -> list[Bools]:
        """Return a mask for each part."""
        touched = np.bincount(self.pairs[1], units[self.pairs[0]], sum(self.sizes)) > 0
        return np.split(touched, np.cumsum(self.sizes)[:-1])


def depth_for(log: Log) -> int:
    """Return how many transitions make an episode's course."""
    if log.position is not None:
        return BY_ROW
    lengths = np.bincount(log.episode, minlength=log.episodes)
    return int(np.clip(np.quantile(lengths, _SHORT_SHARE), 1, _MAX_DEPTH))


def cell_for(log: Log, schema: Schema) -> int:
    """Return the first of the cells that best tell episodes apart."""
    if log.position is not None:
        return FIRST_REWARD
    distinct = np.array([len(np.unique(cells[:_GLANCE])) for cells in _cells(schema, log).T])
    return int(np.argmax(2 * distinct > distinct.max()))


def _cells(schema: Schema, log: Log) -> Floats:
    """Return (episodes, cells): the first reward, the final one and the second state, or NaN where there is none."""
    cells = np.full((log.episodes, 2 + len(schema.columns)), np.nan)
    is_first = log.step == 0
    cells[log.episode[is_first], FIRST_REWARD] = log.reward[is_first]
    cells[log.episode[log.terminated], _FINAL_REWARD] = log.reward[log.terminated]
    if (goes_on := is_first & ~log.terminated).any():
        cells[log.episode[goes_on], 2:] = _states_at(schema, log, log.next_point[goes_on])
    return cells


def _marked(schema: Schema, depth: int, cell: int, log: Log) -> Marked:
    # The blocks of a long record stand in for episodes, but labels and first states are the records'.
    opens = np.ones(log.episodes, bool) if log.position is None else log.position[log.step == 0] == 0
    opens[0] = True
    record = np.cumsum(opens) - 1
    row_record = record[log.episode]
    row = np.arange(log.transitions) - np.searchsorted(row_record, row_record)
    label = np.zeros(record[-1] + 1, np.uint64) if log.labels is None else log.labels[opens]
    start = _hashes_at(schema, log, log.starts[opens])
    if depth == BY_ROW:
        course = mix(_outcome_hashes(log, np.arange(log.transitions)) + _hashes_at(schema, log, log.point))
        row_label = mix(label[row_record] + mix(row))
        marks = Marks(row_label, start[row_record], course, hash_numbers(log.reward), np.ones(log.transitions))
        return Marked(marks, np.stack([np.arange(log.transitions), log.episode]), [log.episodes])
    early = np.flatnonzero(row < depth)
    course = np.zeros(len(start), np.uint64)
    np.add.at(course, row_record[early], mix(_outcome_hashes(log, early) + mix(row[early])))
    weight = np.ones(len(start)) if log.count is None else log.count
    marks = Marks(label, start, course, hash_numbers(_cells(schema, log)[opens, cell]), weight)
    return Marked(marks, np.stack([record, np.arange(log.episodes)]), [log.episodes])


def _outcome_hashes(log: Log, rows: Ints) -> Ints:
    if log.amount is None:
        actions = hash_labels(pl.Series(log.actions, strict=False))[log.action[rows]]
    else:
        actions = hash_numbers(log.amount[log.point[rows]])
    return mix(actions + mix(hash_numbers(log.reward[rows])))


def _hashes_at(schema: Schema, log: Log, points: Ints) -> Ints:
    return state_hashes(schema, _states_at(schema, log, points))


def _states_at(schema: Schema, log: Log, points: Ints) -> Floats:
    shown = log.with_points(points).observed
    return shown.states if shown.schema == schema else schema.encode(as_table(shown))


def state_hashes(schema: Schema, states: Floats) -> Ints:
    """The clock is left out, since another log may have another horizon."""
    hashes: Ints = np.zeros(len(states), np.uint64)
    for place, column in enumerate(states.T):
        if place != schema.clock:
            hashes = mix(hashes + hash_numbers(column))
    return hashes


def as_frame(log: Log) -> pl.DataFrame:
    """Return the points under the user's names and labels."""
    frame = log.schema.decode(log.states)
    if log.allowed is None:
        return frame
    return frame.with_columns(pl.Series(f"{ALLOWED}{label}", log.allowed[:, a]) for a, label in enumerate(log.actions))


def as_table(log: Log) -> InputTable:
    """Return the points for a policy from another log, which has other codes and may read other columns."""
    frame = as_frame(log)
    return read_table(frame.with_columns(column for column in log.extras if column.name not in frame.columns))
