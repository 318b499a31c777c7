"""A checked, encoded log of decisions."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from bellfit.base.arrays import Bools, Floats, Ints, sums
from bellfit.logs.origin import Origin
from bellfit.logs.schema import Schema, StateColumn
from bellfit.logs.summary import Confounder, Summary, range_of

ENDED = -1
"""The next point of a transition that terminated."""

ClusterKind = Literal["fixed", "sampled", "passing"]
"""Values are those of the logged levels; or the levels stand for others like them; or they do, and they are dates that
episodes pass through, each with a term of its own."""

_BY_POINT = ("states", "allowed", "taken", "amount")
_BY_TRANSITION = (
    *("point", "next_point", "reward", "propensity", "weight", "outcomes"),
    *("elapsed", "carry", "count", "position", "clusters"),
)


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
    labels: Ints | None = None  # uint64 hash of its label alone, where a column named the episodes

    origin: Origin = field(default_factory=Origin)
    role_cells: pl.DataFrame = field(default_factory=pl.DataFrame)  # episode, step, group and reward, at each point
    cut_off: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # whole rows that lack only a next state
    time_limit: int | None = None  # a horizon that the ends show and the user did not give; see `time_limit.py`
    amount: Floats | None = None  # at each point, where the actions are a grid of amounts
    outcome_names: tuple[str, ...] = ()
    optional_adjusting: tuple[str, ...] = ()  # the adjusting columns that the user did not name
    episode_column: str | None = None  # the adjusting column that tells episodes apart, if one was added
    unadjusted: tuple[Confounder, ...] = ()
    cluster_kinds: tuple[ClusterKind, ...] = ()  # one for each column of `clusters`

    # A transition each, where the log has them
    weight: Floats | None = None  # corrects for rows that are missing
    outcomes: Floats | None = None  # (transitions, outcomes)
    elapsed: Floats | None = None  # until the next row, in the unit of the discount
    carry: Floats | None = None  # the row's own discount, over the one that the fits are given
    count: Floats | None = None  # how many equal one-step episodes it stands for, which is also its weight
    position: Floats | None = None  # from 0 to 1 within a long record, whose blocks are then the episodes
    clusters: Ints | None = None  # (transitions, columns) hashes of the levels within which rows share their luck

    @property
    def actions(self) -> tuple[object, ...]:
        """The user's action labels, sorted."""
        return self.schema.actions

    @property
    def state_columns(self) -> list[str]:
        return [column.name for column in self.schema.observed.columns]

    @property
    def episodes(self) -> int:
        return len(self.starts)

    @property
    def groups(self) -> int:
        return int(self.group.max(initial=-1)) + 1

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

    @cached_property
    def start_counts(self) -> Floats:
        """How many starts each point stands for. In a long record, every row is one."""
        points = self.starts if self.position is None else self.point
        return sums(points, np.ones(len(points)) if self.count is None else self.count, len(self.states))

    def discounts(self, gamma: float) -> Floats:
        """Return each transition's discount, which is 0 at a termination."""
        return np.asarray(gamma * ~self.terminated * (1.0 if self.carry is None else self.carry))

    def discounts_so_far(self, gamma: float) -> Floats:
        """Return what each transition's reward counts for, from the start of its episode."""
        if self.carry is None:
            return np.asarray(gamma**self.step)
        logarithms = np.log(np.maximum(gamma * self.carry, 1e-300))
        before = np.cumsum(logarithms) - logarithms
        return np.asarray(np.exp(before - before[np.arange(self.transitions) - self.step]))

    @cached_property
    def is_last(self) -> Bools:
        """Whether each transition is the last of its episode."""
        return np.diff(self.episode, append=-1) != 0

    def unrecorded_share(self, gamma: float, ratios: Floats | float = 1.0) -> float:
        """Return the discounted chance of outlasting a record, for the behaviour or by these importance weights."""
        if self.position is not None:
            return 1.0
        is_cut = self.is_last & ~self.terminated
        ratios = np.broadcast_to(ratios, self.transitions)[is_cut]
        beyond = (self.discounts_so_far(gamma) * self.discounts(gamma))[is_cut] @ np.nan_to_num(ratios)
        without_rows = self.episodes - np.count_nonzero(self.is_last)
        return min(1.0, float(beyond + without_rows) / self.episodes)

    @cached_property
    def summary(self) -> Summary:
        return Summary(
            schema=self.schema,
            horizon=self.horizon,
            has_starts=self.has_starts,
            notes=self.notes,
            groups=self.groups,
            episodes=self.episodes if self.count is None else round(self.count.sum()),
            transitions=self.transitions if self.count is None else round(self.count.sum()),
            starts=float(self.start_counts.sum()),
            outcome_names=self.outcome_names,
            unadjusted=self.unadjusted,
            longest_episode=int(self.step.max(initial=-1)) + 1,
            passing_rewards=range_of(self.reward[~self.terminated]),
            final_rewards=range_of(self.reward[self.terminated]),
        )

    @property
    def observed(self) -> "Log":
        """The log as a policy sees it, without the adjusting columns."""
        if not self.schema.adjusting:
            return self
        schema = self.schema.observed
        horizon = None if self.time_limit else self.horizon
        states = np.ascontiguousarray(self.states[:, : len(schema.columns)])
        return replace(self, schema=schema, horizon=horizon, states=states)

    def adjusted_for(self, column: StateColumn, values: Floats) -> "Log":
        """Return the log with one more adjusting column, which has a value for each point."""
        schema = replace(self.schema, columns=(*self.schema.columns, column), adjusting=self.schema.adjusting + 1)
        return replace(self, schema=schema, states=np.column_stack([self.states, values]))

    def at_next_points(self, values: Floats) -> Floats:
        """Return, for each transition, the value of the point that it leads to, or 0 where it terminated."""
        return np.append(values, 0.0)[self.next_point]

    def bellman_targets(self, values: Floats, gamma: float) -> Floats:
        """Return r + gamma * v(s') for each transition, given v at each point."""
        return self.reward + self.discounts(gamma) * self.at_next_points(values)

    def weighted(self, weight: Floats) -> "Log":
        """Multiply the transitions' weights, and drop those that are left with none."""
        weight = weight if self.weight is None else weight * self.weight
        return replace(self, weight=weight).with_transitions(weight > 0)

    def with_outcome(self, name: str) -> "Log":
        """Return the log with another outcome as its reward."""
        assert self.outcomes is not None
        return replace(self, reward=np.ascontiguousarray(self.outcomes[:, self.outcome_names.index(name)]))

    def with_transitions(self, rows: Bools | Ints) -> "Log":
        arrays = {name: getattr(self, name) for name in _BY_TRANSITION}
        return replace(self, **{name: array[rows] for name, array in arrays.items() if array is not None})

    def with_points(self, points: Ints) -> "Log":
        """Take what the log holds at these points. The caller renumbers whatever points to them."""
        arrays = {name: getattr(self, name) for name in _BY_POINT}
        extras = self.extras[points] if self.extras.width else self.extras
        role_cells = self.role_cells[points] if self.role_cells.width else self.role_cells
        taken = {name: array[points] for name, array in arrays.items() if array is not None}
        return replace(self, extras=extras, role_cells=role_cells, **taken)

    def select(self, keep: Bools) -> "Log":
        """Return the log of the episodes where `keep` is true."""
        points = keep[self.point_episode]
        kept = self.with_transitions(keep[self.episode]).with_points(np.flatnonzero(points))
        renumbered = np.append(np.cumsum(points) - 1, ENDED)  # The last entry maps ENDED to itself.
        return replace(
            kept,
            point_episode=(np.cumsum(keep) - 1)[self.point_episode[points]],
            point=renumbered[kept.point],
            next_point=renumbered[kept.next_point],
            starts=renumbered[self.starts[keep]],
            group=np.unique(self.group[keep], return_inverse=True)[1],
            fingerprints=self.fingerprints[keep],
            labels=None if self.labels is None else self.labels[keep],
            cut_off=renumbered[self.cut_off[points[self.cut_off]]],
        )
