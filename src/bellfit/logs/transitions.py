"""From a table of decisions to checked, encoded transitions."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.errors import InputError
from bellfit.logs import fingerprints
from bellfit.logs.amounts import grid_of, nearest_points
from bellfit.logs.columns import is_continuous, read_actions, refuse_huge, refuse_tiny
from bellfit.logs.counts import counted
from bellfit.logs.episodes import Clock, check_gaps, read_clock, read_ends, read_groups, read_identifiers
from bellfit.logs.labels import EMPTY, among
from bellfit.logs.leakage import refuse_leaks
from bellfit.logs.log import ENDED, Log
from bellfit.logs.order import Order, arrange, read_steps, sorting
from bellfit.logs.origin import Origin
from bellfit.logs.points import allowed_at_points, extras_at_points, read_states, read_states_like
from bellfit.logs.records import in_blocks, is_few_long_records
from bellfit.logs.roles import NEXT, TARGET, Names, Roles, assign_roles
from bellfit.logs.schema import Label, Schema
from bellfit.logs.time_limit import find_time_limit
from bellfit.logs.timing import correct_export_window, gaps_between, row_times, unit_of_time
from bellfit.tables.cells import fold, narrowed
from bellfit.tables.frames import UNNAMED
from bellfit.tables.table import InputTable, shown


@dataclass(frozen=True)
class Settings:
    """The keywords of `read_log`."""

    named: dict[str, str | None]
    state: Names
    ignore: Names
    categorical: Names
    ends: str | None
    horizon: int | None
    allow_gaps: bool
    adjust: Names = None
    outcomes: Names = None
    continuous: bool = False
    per: str | float | None = None

    def roles(self, table: InputTable, notes: list[str]) -> Roles:
        return assign_roles(
            table, self.named, self.state, self.ignore, self.categorical, self.adjust, self.outcomes, notes
        )


_UNKNOWN_REWARD = (
    "Fill it in. If it was never recorded, end the episode at this row, with true in a column `truncated`. Removing "
    "such episodes biases the value, unless they are missing by pure chance."
)


def log_of(
    table: InputTable,
    settings: Settings,
    like: tuple[Schema, Roles] | None = None,
    known_actions: tuple[Label, ...] = (),
) -> tuple[Log, Roles]:
    """Check and encode a table.

    With `like` it is one part of a log, whose columns are settled. Its schema then adds only the labels that are new,
    and rows with no episode keep their bare hashes as fingerprints.
    """
    table, horizon = table.without_empty_rows(), settings.horizon
    notes = list(table.notes)
    known, roles = like or (None, settings.roles(table, notes))
    if not table.rows:
        raise InputError(f"{table.name} has a header and no rows. Export the table again.")
    table = _with_episodes_in_places(table, roles)
    order, labels, row_hashes = _order_rows(table, roles, horizon, notes)
    amounts = _read_amounts(order, roles, settings.continuous, known, notes)
    if amounts is None:
        actions, taken = read_actions(table, roles, order.in_file_order(order.is_last), notes)
        if known_actions := known.actions if known else known_actions:
            actions, taken = among(known_actions, actions, taken, table, roles.action, roles.categorical)
        taken = order(taken)
    else:
        actions = known.actions if known else grid_of(amounts)
        taken = nearest_points(np.array(actions, float), amounts)
        roles = replace(roles, propensity=None)  # A density is no probability of a grid's point.
    clock = None if horizon is None else read_clock(order, roles, horizon, notes)
    if known is None:
        states = read_states(order, roles, actions, horizon, clock, notes)
    else:
        states = read_states_like(order, roles, replace(known, actions=actions), horizon)
        clock = clock if states.clock is None else Clock(states.clock, known.steps)

    has_starts = roles.episode is not None or horizon == 1
    if not has_starts:
        notes.append("The log has no episodes and so no start states: values are averaged over the logged states.")
    if not states.has_next_columns and settings.per is None:
        check_gaps(order, roles, settings.allow_gaps, notes)
    at_horizon = (
        None if clock is None or horizon is None else (clock.count == horizon - 1) & ~_lost_outcomes(order, roles)
    )
    stops = order.is_last if has_starts else ~states.shows_next
    is_terminated = read_ends(order, roles, settings.ends, at_horizon, stops)
    is_transition = is_terminated | ~order.is_last | states.shows_next
    rewards, propensities = _read_outcomes(order, roles, taken, is_transition)
    if labels is None:
        prints = row_hashes if like else fingerprints.row_fingerprints(row_hashes)
    else:
        prints = fingerprints.episode_fingerprints(order, labels, pl.Series(actions), taken, rewards)

    # A row whose `next_` cells differ from the following row makes a point of its own.
    parents = np.flatnonzero(states.shows_next & ~is_terminated & ~states.repeats_next_row(order))
    next_point = np.arange(1, table.rows + 1)
    next_point[is_terminated] = ENDED
    next_point[parents] = table.rows + np.arange(len(parents))
    cut_off = np.flatnonzero(~is_transition & (taken != EMPTY) & ~np.isnan(rewards))
    role_cells = pl.DataFrame() if like else _role_cells(order, roles, labels, rewards, len(parents))
    next_point, rewards = next_point[is_transition], rewards[is_transition]
    points = states.at_points(order, parents)
    log = Log(
        schema=_with_range(states.schema.with_flags_of(table), amounts),
        horizon=horizon,
        has_starts=has_starts,
        labelled=labels is not None,
        origin=Origin.of(order, roles, settings),
        role_cells=role_cells,
        notes=(),
        states=points,
        allowed=allowed_at_points(order, roles, states.schema, taken, points, parents, notes),
        taken=_extended(taken, np.full(len(parents), EMPTY)),
        point_episode=_extended(order.episode, order.episode[parents]),
        extras=extras_at_points(order, roles, states.schema, parents),
        point=np.flatnonzero(is_transition),
        next_point=next_point,
        reward=rewards,
        propensity=None if propensities is None else propensities[is_transition],
        starts=order.starts,
        group=read_groups(order, roles),
        fingerprints=prints,
        labels=None if labels is None else fingerprints.hash_labels(labels),
        cut_off=cut_off,
        amount=None if amounts is None else _extended(amounts, amounts[parents]),
        outcome_names=roles.outcomes,
        optional_adjusting=tuple(one.name for one in states.adjusting if one.name not in roles.adjust),
        outcomes=_read_further_outcomes(order, roles, is_transition),
    )
    if like is None:
        refuse_tiny(table, roles.reward, rewards)
    if roles.state is None and like is None:
        refuse_leaks(log, roles, table.name)
    if log.episodes == 1 and not is_few_long_records(log):
        notes.append("The log is a single episode, so it cannot show how episodes differ.")
    if limit := find_time_limit(log):
        notes.append(
            f"Every episode that reaches {limit} rows terminates there, so values are sums over at most {limit} steps. "
            f"Give --horizon {limit} to let the policy depend on the step too."
        )
    if len(actions) == 1:
        notes.append(f"The log has a single action, {shown(actions[0])}, so there is no choice to learn.")
    log = _with_times(replace(log, notes=tuple(notes), time_limit=limit), order, roles, settings.per)
    if roles.count is not None:
        return counted(log, _read_counts(order, roles.count, log)), roles
    return in_blocks(log) if is_few_long_records(log) and not limit else log, roles


def _role_cells(order: Order, roles: Roles, labels: pl.Series | None, rewards: Floats, beyond: int) -> pl.DataFrame:
    """Return the cells that a log otherwise codes or drops. They are empty at the points beyond the rows."""
    table = order.table
    columns = {roles.reward: pl.Series(rewards, nan_to_null=True)}
    if roles.episode and labels is not None:
        columns[roles.episode] = labels.gather(order.episode)
    if roles.step and order.steps is not None:
        columns[roles.step] = pl.Series(order.steps)
    for name in {roles.step, roles.group} - {None, *columns}:
        cells = table.labels(str(name)) if table.separator else table.frame[str(name)]
        columns[str(name)] = cells if order.rows is None else cells.gather(order.rows)
    return pl.DataFrame({name: columns[name].extend_constant(None, beyond) for name in sorted(columns)})


def _read_amounts(
    order: Order, roles: Roles, is_asked_for: bool, known: Schema | None, notes: list[str]
) -> Floats | None:
    """Return each row's action as a number, or None where the actions are labels."""
    if not (known.amounts if known else is_asked_for or is_continuous(order.table, roles)):
        return None
    if not is_asked_for:
        notes.append(
            f"The actions in {shown(roles.action)} are read as amounts, since few repeat. If each is a choice of its "
            f"own, give --categorical {shown(roles.action)}."
        )
    amounts = order.table.numbers(roles.action, allow_empty=True)
    refuse_huge(order.table, roles.action, amounts)
    order.refuse_any(np.isnan(amounts).all() & order.is_first, roles.action, "where an amount is needed. Fill it in.")
    return order(amounts)


def _with_range(schema: Schema, amounts: Floats | None) -> Schema:
    if amounts is None or schema.amounts is not None:
        return schema
    return replace(schema, amounts=(float(np.nanmin(amounts)), float(np.nanmax(amounts))))


def _read_further_outcomes(order: Order, roles: Roles, is_transition: Bools) -> Floats | None:
    columns = []
    for name in roles.outcomes:
        values = order.table.numbers(name, allow_empty=True)
        refuse_huge(order.table, name, values)
        complaint = "where a finite number is needed. Fill it in, or take the column out of --outcomes."
        order.refuse_any(is_transition & np.isnan(order(values)), name, complaint)
        columns.append(order(values)[is_transition])
    return np.column_stack(columns) if columns else None


def _read_counts(order: Order, column: str, log: Log) -> Floats:
    if log.transitions != len(order.episode) or log.episodes != log.transitions or not log.terminated.all():
        raise InputError("--count is for rows that are whole episodes. Give --horizon 1, with one row an episode.")
    counts = order(order.table.numbers(column))
    order.refuse_any((counts < 0) | (counts % 1 != 0) | (counts > 1e15), column, "which is no count. Correct it.")
    order.refuse_any(order.is_first & (not counts.any()), column, "and so is every other count. Correct them.")
    return counts


def _with_times(log: Log, order: Order, roles: Roles, per: str | float | None) -> Log:
    if per is None and not len(log.cut_off):
        return log
    times, are_dates = row_times(order, roles.step)
    if per is not None:
        unit = unit_of_time(per, times, are_dates)
        assert times is not None
        if np.isnan(gaps := gaps_between(log, times)).any():
            raise InputError(f"--per needs the time of each next state, which {NEXT} columns lack. Give those as rows.")
        log = replace(log, elapsed=gaps / unit)
    return log if times is None else correct_export_window(log, times)


def _extended(at_rows: NDArray[Any], beyond: NDArray[Any]) -> NDArray[Any]:
    """Return a value for each point, without copying where the points are the rows."""
    return np.append(at_rows, beyond) if beyond.size else at_rows


def _with_episodes_in_places(table: InputTable, roles: Roles) -> InputTable:
    """Make every message name the row's episode and step."""

    def place(row: int) -> str:
        columns = {"episode": roles.episode, "step": roles.step}
        cells = {
            role: narrowed(table.frame.get_column(column).slice(row, 1))[0]
            for role, column in columns.items()
            if column
        }
        words = ", ".join(f"{role} {shown(cell)[1:-1]}" for role, cell in cells.items() if cell is not None)
        return f"{table.place(row)} ({words})" if words else table.place(row)

    return replace(table, place=place)


def _order_rows(
    table: InputTable, roles: Roles, horizon: int | None, notes: list[str]
) -> tuple[Order, pl.Series | None, Ints]:
    """Return the order of the rows, with the episodes' labels or, where there are none, each row's hash."""
    if roles.episode is not None:
        labels, episode = read_identifiers(table, roles.episode, roles)
        order = arrange(table, episode, roles.step)
        if roles.step is None and not order.is_first.all():
            notes.append("There is no step column, so the rows of an episode are taken in the order of the file.")
        return order, labels, episode[:0]
    if horizon != 1 and not roles.following.keys() - roles.used:
        table.require(
            "episode",
            "Name the column that tells episodes apart with --episode. If each row is a decision of its own, give "
            f"--horizon 1, or give the next state in {NEXT} columns.",
        )
        raise InputError(f"{table.name}: the episode column is ignored, or has another role. Name one with --episode.")
    content = [
        name for name in table.frame.columns if not fold(name).startswith((TARGET, NEXT + TARGET, fold(UNNAMED)))
    ]
    hashes = fingerprints.row_hashes(table, content)
    order = Order(table, None, np.arange(table.rows))
    if roles.step is not None:
        readings, is_number = read_steps(table, roles.step)
        order = replace(order, rows=sorting(readings[0], hashes))
        order = replace(order, steps=order(readings[0]) if is_number else None)
    return order, None, order(hashes)


def _lost_outcomes(order: Order, roles: Roles) -> Bools:
    """Return the rows whose record stops before their reward is known. Even at the horizon, those are truncated."""
    table = order.table
    if roles.truncated is None:
        return np.zeros(table.rows, bool)
    return order(table.flags(roles.truncated) & np.isnan(table.numbers(roles.reward, allow_empty=True)))


def _read_outcomes(order: Order, roles: Roles, taken: Ints, is_transition: Bools) -> tuple[Floats, Floats | None]:
    """Return each row's reward and propensity, after checking that every transition is complete."""
    table, mend = order.table, "Fill it in, or remove the episode."
    reward = table.numbers(roles.reward, allow_empty=True)
    refuse_huge(table, roles.reward, reward)
    reward = order(reward)
    is_decision = is_transition | (order.is_first & (roles.episode is not None))
    order.refuse_any(is_decision & (taken == EMPTY), roles.action, f"where an action is needed. {mend}")
    order.refuse_any(
        is_transition & np.isnan(reward), roles.reward, f"where a finite number is needed. {_UNKNOWN_REWARD}"
    )
    if not is_transition.any():
        raise InputError(
            f"{table.name} has no transition: each episode is one truncated row. If each row is a whole decision, "
            "give --horizon 1. Otherwise check the column given to --episode."
        )
    if roles.propensity is None:
        return reward, None
    propensity = order(table.numbers(roles.propensity, allow_empty=True))
    order.refuse_any(
        is_transition & ~((propensity > 0) & (propensity <= 1)),
        roles.propensity,
        "but a propensity is a probability above 0 and at most 1, not a percentage or a logarithm. Correct it, or "
        f"do without the column: --ignore {shown(roles.propensity)}.",
    )
    return reward, propensity
