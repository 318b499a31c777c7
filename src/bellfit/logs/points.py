"""What a log holds at each point: the state, the allowed actions and the columns with no role."""

from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.errors import InputError, LimitError
from bellfit.logs.adjusting import read_adjusting
from bellfit.logs.column_heuristics import TIMESTAMP, is_named_as_id, refuse_backward_time, why_not_state
from bellfit.logs.columns import Cells, code_cells, read_cells, refuse_huge
from bellfit.logs.episodes import Clock
from bellfit.logs.fingerprints import hash_numbers, mix
from bellfit.logs.labels import EMPTY, Label, among, code_labels
from bellfit.logs.order import Order
from bellfit.logs.roles import NEXT, Roles, is_flag
from bellfit.logs.schema import ALLOWED, Schema, StateColumn
from bellfit.tables.table import InputTable, listed, shown

MAX_STATE_COLUMNS = 2_000

_NO_STATE = StateColumn("(no state)", kind="constant")


def _floats(values: pl.Series) -> Floats:
    return values.cast(pl.Float64).to_numpy()


@dataclass(frozen=True, eq=False)
class States:
    schema: Schema
    now: list[pl.Series]  # a state column each, in file order
    following: list[pl.Series]  # the same from the `next_` columns, or none
    shows_next: Bools  # where a row's `next_` cells hold a state, in the order of (episode, step)
    clock: Ints | None
    adjusting_values: list[pl.Series] = field(default_factory=list)  # in file order

    @property
    def adjusting(self) -> tuple[StateColumn, ...]:
        return self.schema.columns[len(self.schema.observed.columns) :]

    @property
    def has_next_columns(self) -> bool:
        return bool(self.following)

    def repeats_next_row(self, order: Order) -> Bools:
        """Return where the `next_` cells hold the state of the episode's next row."""
        same = ~order.is_last
        for now, following in zip(self.now, self.following, strict=False):
            row, cell = np.roll(order(_floats(now)), -1), order(_floats(following))
            same &= (row == cell) | (np.isnan(row) & np.isnan(cell))
        return same

    def at_points(self, order: Order, parents: Ints) -> Floats:
        """Return the rows' states, and after them the next states of the rows in `parents`."""
        size = len(order.episode)
        points = np.empty((size + len(parents), len(self.schema.columns)))
        for index, values in enumerate(self.now):
            points[:size, index] = order(_floats(values))
        for index, values in enumerate(self.following):
            points[size:, index] = order(_floats(values))[parents]
        if self.clock is not None:
            points[:, self.schema.clock] = np.append(self.clock, self.clock[parents] + 1)
        for index, values in enumerate(self.adjusting_values, len(self.schema.observed.columns)):
            own = order(_floats(values))
            points[:, index] = np.append(own, own[parents])
        return points


def _ruling_columns(table: InputTable, schema: Schema) -> set[str]:
    """Return the `allowed_` columns, among them those of actions that the log never takes."""
    ruling = set(schema.allowed_columns(table).values())
    others = (*table.prefixed(ALLOWED).values(), *table.prefixed(NEXT + ALLOWED).values()) if ruling else ()
    return ruling | {column for column in others if is_flag(table, column)}


def _choose_columns(
    order: Order, roles: Roles, actions: tuple[Label, ...], use_next: bool, notes: list[str]
) -> list[Cells]:
    table = order.table
    ruling = _ruling_columns(table, Schema((), actions))
    names = [name for name in roles.candidates if name not in ruling] if roles.state is None else roles.state
    if len(names) > MAX_STATE_COLUMNS:
        raise LimitError(
            f"{table.name} has {len(names):,} state columns, and the limit is {MAX_STATE_COLUMNS:,}. "
            "Choose some with --state."
        )
    chosen = []
    for name in names:
        twin = (roles.following[name],) if use_next and name in roles.following else ()
        read = read_cells(table, (name, *twin), name in roles.categorical or is_named_as_id(name))
        is_asked_for = roles.state is not None or name in roles.categorical
        reason = None if is_asked_for else why_not_state(read, order, is_alone=len(names) == 1)
        if reason is None:
            chosen.append(read)
            continue
        if reason == TIMESTAMP and roles.step is None:
            refuse_backward_time(read, order)
        notes.append(f"Column {shown(name)} {reason}, so it is not part of the state. To use it, list it in --state.")
    lacking = [NEXT + read.columns[0] for read in chosen if len(read.columns) == 1 and read.columns[0] != roles.step]
    if lacking and use_next and (roles.episode is None or any(len(read.columns) > 1 for read in chosen)):
        raise InputError(
            f"{table.name}: {NEXT} columns must cover every state column, and {listed(lacking)} is missing. "
            "Add it, or choose other state columns with --state or --ignore."
        )
    return chosen


def _read_observed(
    order: Order, roles: Roles, actions: tuple[Label, ...], horizon: int | None, clock: Clock | None, notes: list[str]
) -> States:
    table, size = order.table, order.table.rows
    clock = None if horizon == 1 else clock
    chosen = _choose_columns(order, roles, actions, horizon != 1, notes)
    if clock is not None and clock.steps is not None:
        chosen = [read for read in chosen if read.columns[0] != roles.step]  # The clock says the same.
    if len({len(read.columns) for read in chosen}) > 1:
        raise InputError(f"{table.name} has no column {shown(f'{NEXT}{roles.step}')}. Add it, or change --state.")
    coded = [code_cells(table, read, roles, notes) for read in chosen]
    columns, now = [column for column, _ in coded], [values[:size] for _, values in coded]
    following = [values[size:] for _, values in coded if len(values) > size]

    shows_next = _shows_next(now, following, size)
    if clock is not None:
        name = roles.step if clock.steps is not None else "steps_taken" if roles.step else "step"
        while name is None or any(column.name == name for column in columns):
            name = f"{name}_"
        counted_by = None if clock.steps else tuple(filter(None, (roles.episode, roles.step)))
        schema = Schema((*columns, StateColumn(name, kind="integer")), actions, len(columns), clock.steps, counted_by)
        return States(schema, now, following, order(shows_next), clock.count)
    if not columns:
        notes.append("The log has no state column, so all rows count as one state.")
        columns, now = [_NO_STATE], [pl.zeros(size, eager=True)]
    return States(Schema(tuple(columns), actions), now, following, order(shows_next), None)


def read_states(
    order: Order, roles: Roles, actions: tuple[Label, ...], horizon: int | None, clock: Clock | None, notes: list[str]
) -> States:
    states = _read_observed(order, roles, actions, horizon, clock, notes)
    coded = read_adjusting(order, roles, states.schema.header, notes)
    columns = (*states.schema.columns, *(column for column, _ in coded))
    schema = replace(states.schema, columns=columns, adjusting=len(coded))
    return replace(states, schema=schema, adjusting_values=[values for _, values in coded])


def read_states_like(order: Order, roles: Roles, schema: Schema, horizon: int | None) -> States:
    """Read one part of a log, whose columns are settled."""
    table, size = order.table, order.table.rows
    columns, now, following, clock = list(schema.columns), list[pl.Series](), list[pl.Series](), None
    observed = len(schema.observed.columns)
    for index, column in enumerate(schema.columns):
        if index == schema.clock:
            clock = order.position if schema.steps is None else order(schema.read_clock(table, column))
            continue
        names = (
            column.name,
            *(
                [roles.following[column.name]]
                if horizon != 1 and column.name in roles.following and index < observed
                else []
            ),
        )
        if column.categories is None:
            values = [replace(column, name=name).encode(table) for name in names]
            for name, own in zip(names, values, strict=True):
                refuse_huge(table, name, own)
        else:
            labels = table.labels(*names, allow_empty=True)
            coded = code_labels(table, column.name, labels, [], exact=column.name in roles.categorical)
            categories, codes = among(column.categories, *coded, table, column.name, roles.categorical)
            columns[index] = replace(column, categories=categories)
            values = np.split(np.where(codes == EMPTY, np.nan, codes), len(names))
        now.append(pl.Series(values[0]))
        following += map(pl.Series, values[1:])
    split = len(now) - schema.adjusting
    shows_next = order(_shows_next(now[:split], following, size))
    return States(replace(schema, columns=tuple(columns)), now[:split], following, shows_next, clock, now[split:])


def _shows_next(now: list[pl.Series], following: list[pl.Series], size: int) -> Bools:
    shows_next = np.zeros(size, dtype=bool)
    for values in following:
        shows_next |= ~np.isnan(_floats(values))
    if (
        following
        and not shows_next.all()
        and np.logical_and.reduce([np.isnan(_floats(values)) for values in now]).any()
    ):
        shows_next[:] = True  # In this log a state may be wholly empty.
    return shows_next


def allowed_at_points(
    order: Order, roles: Roles, schema: Schema, taken: Ints, states: Floats, parents: Ints, notes: list[str]
) -> Bools | None:
    table = order.table
    columns = {action: name for action, name in schema.allowed_columns(table).items() if name not in roles.ignored}
    if (allowed := schema.read_allowed(table, columns)) is None:
        return None
    allowed = order(allowed)
    for action, column in columns.items():
        complaint = "though the row takes that action. Correct the action or the flag."
        order.refuse_any((taken == action) & ~allowed[:, action], column, complaint)

    # A next state allows what its own columns say, or else what a row with the same state does.
    ahead = np.ones((len(parents), len(schema.actions)), dtype=bool)
    if parents.size:
        keys: Ints = np.zeros(len(states), dtype=np.uint64)
        for values in states.T[: len(schema.observed.columns)]:
            keys = mix(keys + hash_numbers(values))
        distinct, state = np.unique(keys, return_inverse=True)
        anywhere = np.zeros((len(distinct), len(schema.actions)), dtype=bool)
        np.logical_or.at(anywhere, state[: table.rows], allowed)
        ahead = anywhere[state[table.rows :]]
        ahead[~ahead.any(axis=1)] = True
        twins = schema.allowed_columns(table, NEXT + ALLOWED)
        for action, twin in twins.items():
            ahead[:, action] = order(table.flags(twin, empty=True))[parents]
        if columns.keys() - twins.keys():
            notes.append(f"Without {NEXT}{ALLOWED} columns, a next state allows what the rows with that state allow.")
    allowed = np.vstack([allowed, ahead])
    if (stuck := np.flatnonzero(~allowed.any(axis=1))).size:
        row = order.row(np.append(np.arange(table.rows), parents)[stuck[0]])
        raise InputError(f"{table.place(row)}: every action is ruled out. Allow one, or mark the row as terminated.")
    return None if allowed.all() else allowed


def extras_at_points(order: Order, roles: Roles, schema: Schema, parents: Ints) -> pl.DataFrame:
    table = order.table
    taken_up = {
        *roles.used,
        *schema.observed.header,
        *roles.following.values(),
        *schema.allowed_columns(table).values(),
    }
    rows = pl.int_range(table.rows, dtype=pl.UInt32, eager=True) if order.rows is None else pl.Series(order.rows)
    columns = []
    for name in table.frame.columns:
        if name in roles.ignored or name not in taken_up:
            twin = (roles.following[name],) if parents.size and name in roles.following else ()
            values = (
                table.labels(name, *twin, allow_empty=True) if twin or table.separator else table.frame.get_column(name)
            )
            ahead = rows.gather(parents) + table.rows if twin else rows.clear(len(parents))
            columns.append(values.gather(pl.concat([rows, ahead])))
    return pl.DataFrame(columns)
