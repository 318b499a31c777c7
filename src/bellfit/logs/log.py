"""A checked, encoded log of decisions."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.logs.schema import Schema

ENDED = -1
"""The next point of a transition that terminated."""


@dataclass(frozen=True, eq=False)
class Log:
    """Points are the states that the log shows, and a transition leads from one point to another.

    Each row of the table is a point, in the order of (episode, step). The `next_` cells of a row make one more point,
    placed after all the rows, unless the row terminated or the episode's next row holds the same state.
    Transitions are in the order of their rows. Episodes are numbered from 0 in the order of their sorted labels.
    """

    schema: Schema
    horizon: int | None
    has_starts: bool  # False for loose transitions: then each is an episode of its own, and `starts` is every row
    labelled: bool  # whether a column named the episodes
    notes: tuple[str, ...]  # what the user should know of how the table was read, in plain sentences

    # A point each
    states: Floats  # (points, columns), C order: numbers as they are, categories as codes, NaN where empty
    allowed: Bools | None  # (points, actions); None where nothing is ruled out
    taken: Ints  # the logged action there, or -1 at a point made of `next_` cells
    point_episode: Ints
    extras: pl.DataFrame  # the columns with no role, such as `target_` and ignored ones, as read; may have none

    # A transition each
    point: Ints
    next_point: Ints  # ENDED where the process terminated
    reward: Floats
    propensity: Floats | None

    # An episode each
    starts: Ints  # its first point
    group: Ints  # episodes of one group stay together in splits and intervals; numbered from 0 without gaps
    fingerprints: Ints  # uint64 hash of its label and content, the same in every release, format and row order

    cut_off: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # whole rows that lack only a next state
    time_limit: int | None = None  # a horizon that the ends show and the user did not give; see `time_limit.py`

    @property
    def actions(self) -> tuple[object, ...]:
        """The user's action labels, sorted."""
        return self.schema.actions

    @property
    def state_columns(self) -> list[str]:
        return [column.name for column in self.schema.columns]

    @property
    def episodes(self) -> int:
        return len(self.starts)

    @property
    def transitions(self) -> int:
        return len(self.point)

    @cached_property
    def action(self) -> Ints:
        """The index of each transition's action."""
        return self.taken[self.point]

    @cached_property
    def episode(self) -> Ints:
        """The episode of each transition."""
        return self.point_episode[self.point]

    @cached_property
    def step(self) -> Ints:
        """Each transition's place in its episode, from 0."""
        rows = np.arange(self.transitions)
        return rows - np.maximum.accumulate(np.where(np.diff(self.episode, prepend=-1) != 0, rows, 0))

    @cached_property
    def terminated(self) -> Bools:
        return self.next_point == ENDED

    def select(self, keep: Bools) -> "Log":
        """Return the log of the episodes where `keep` is true."""
        points, rows = keep[self.point_episode], keep[self.episode]
        renumbered = np.append(np.cumsum(points) - 1, ENDED)  # The last entry maps ENDED to itself.
        return replace(
            self,
            states=self.states[points],
            allowed=None if self.allowed is None else self.allowed[points],
            taken=self.taken[points],
            point_episode=(np.cumsum(keep) - 1)[self.point_episode[points]],
            extras=self.extras.filter(points) if self.extras.width else self.extras,
            point=renumbered[self.point[rows]],
            next_point=renumbered[self.next_point[rows]],
            reward=self.reward[rows],
            propensity=None if self.propensity is None else self.propensity[rows],
            starts=renumbered[self.starts[keep]],
            group=np.unique(self.group[keep], return_inverse=True)[1],
            fingerprints=self.fingerprints[keep],
            cut_off=renumbered[self.cut_off[points[self.cut_off]]],
        )
