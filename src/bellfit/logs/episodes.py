"""The episodes of a log: their labels, their clock and how each one ends."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from bellfit.base.arrays import Bools, Ints
from bellfit.base.errors import InputError
from bellfit.logs.labels import factorize, refuse_spellings
from bellfit.logs.order import Order
from bellfit.logs.roles import Roles
from bellfit.tables.cells import EXACT_INTEGERS
from bellfit.tables.table import InputTable, shown

_COUNTER_SHARE = 0.6  # Steps that rise by 1 this often count rows. Others are times, which may be uneven.
_MAX_NAMED_STEPS = 10_000


def read_identifiers(table: InputTable, column: str, roles: Roles) -> tuple[pl.Series, Ints]:
    """Return the distinct labels of episodes or groups, sorted, and each row's index among them."""
    distinct, codes = factorize(table.labels(column))
    if distinct.dtype == pl.String:
        table.refuse_errors(column)
    if column == roles.episode and roles.step is None:  # Otherwise merged episodes show as repeated steps.
        _refuse_rounded(table, column, distinct, codes)
    if distinct.dtype == pl.String and column not in roles.categorical:
        words = distinct.str.normalize("NFKC").str.to_lowercase().str.strip_suffix(".")
        if words.n_unique() < len(words):
            refuse_spellings(table, column, *distinct.filter(words == words.filter(words.is_duplicated())[0])[:2])
    return distinct, codes


def _refuse_rounded(table: InputTable, column: str, distinct: pl.Series, codes: Ints) -> None:
    """A float, and a spreadsheet's 1.23457E+18, keep only the leading digits of a long identifier."""
    if distinct.dtype.is_float():
        is_rounded = distinct.abs() > EXACT_INTEGERS
    elif distinct.dtype == pl.String:
        is_rounded = distinct.str.contains(r"^\d[.,]\d+[eE]\+(1[5-9]|[2-9]\d)$")
    else:
        return
    complaint = "an identifier that has lost its last digits, so episodes may have merged. Export the column as text."
    table.refuse_any(is_rounded.to_numpy()[codes], column, complaint)


def read_groups(order: Order, roles: Roles) -> Ints:
    if roles.group is None:
        return np.arange(len(order.starts))
    group = order(read_identifiers(order.table, roles.group, roles)[1])
    complaint = "unlike the row before. An episode lies in one group: correct the cell, or name another --group."
    order.refuse_any(~order.is_first & (group != np.roll(group, 1)), roles.group, complaint)
    return group[order.starts]


def check_gaps(order: Order, roles: Roles, allow_gaps: bool, notes: list[str]) -> None:
    """Refuse a counter that skips: a row is lost there, so the next row is not the next state."""
    if order.steps is None or roles.step is None or order.is_first.all():
        return
    rises = np.diff(order.steps)
    inside = ~order.is_first[1:]
    skips = inside & (rises != 1)
    if not skips.any() or np.allclose(rises[inside], rises[inside.argmax()]):
        return
    if not allow_gaps and order.steps.dtype.kind == "i" and skips.sum() <= (1 - _COUNTER_SHARE) * inside.sum():
        order.refuse_any(
            np.append(False, skips),
            roles.step,
            f"after step {order.steps[skips.argmax()]}: a gap, of which the log has {skips.sum():,}. If rows are "
            "missing, restore them, or remove each episode's rows after its gap. If nothing was decided in between, "
            "say so with --allow-gaps.",
        )
    notes.append(
        f"The steps in {shown(roles.step)} have uneven gaps. The next row is taken as the next state, and the discount "
        "applies once a row."
    )


@dataclass(frozen=True, eq=False)
class Clock:
    count: Ints  # for each row, from 0
    steps: tuple[float, ...] | None  # the user's number for each count, where all episodes agree


def read_clock(order: Order, roles: Roles, horizon: int, notes: list[str]) -> Clock:
    """Count each row's steps: by the step's own number where that names a stage, and else by the episode's rows."""
    count = order.position
    steps = None
    if order.steps is not None and horizon > 1:
        stages, stage = np.unique(order.steps, return_inverse=True)
        is_unbroken = (order.is_first | (stage == np.roll(stage, 1) + 1)).all()
        is_counter = stages.dtype.kind == "i" and int(stages[-1]) - int(stages[0]) < min(horizon, _MAX_NAMED_STEPS)
        if is_counter and (np.diff(order.steps)[~order.is_first[1:]] == 1).all():
            count = order.steps - stages[0]
            steps = stages[0] + np.arange(min(horizon, _MAX_NAMED_STEPS))
        elif len(stages) <= horizon and is_unbroken:
            count = stage
            steps = stages
        if roles.episode is not None and (late := np.count_nonzero(count[order.starts])):
            notes.append(f"{late:,} episodes begin after step {stages[0]}, so they have under {horizon} steps.")
    if roles.episode is None and horizon > 1 and steps is None:
        raise InputError(
            f"With --horizon {horizon} each row needs its step. Name the episodes with --episode, or name with --step "
            f"a column that counts {horizon} steps."
        )
    if (beyond := count == horizon).any():
        raise InputError(
            f"{order.table.place(order.row(beyond.argmax()))}: this is row {horizon + 1} of its episode, but the "
            f"horizon is {horizon}. Give --horizon {count.max() + 1}, or remove the rows past the horizon."
            + (" If each row is a decision of its own, name the episode column with --group." if horizon == 1 else "")
        )
    return Clock(count, None if steps is None else tuple(steps.tolist()))


def read_ends(order: Order, roles: Roles, ends: str | None, at_horizon: Bools | None, stops: Bools) -> Bools:
    """Return where the process terminated. `stops` marks the rows after which the record shows no further decision."""
    table = order.table
    flags: dict[str | None, Bools] = {}
    for column in filter(None, (roles.terminated, roles.truncated, roles.done)):
        flags[column] = order(table.flags(column))
        mend = "Remove them, or give them an episode of their own."
        mend += f" If {shown(column)} does not mark the end, use --state or --ignore." if column == roles.done else ""
        order.refuse_any(flags[column] & ~order.is_last, column, f"but the episode has rows after this end. {mend}")
    nowhere = np.zeros(len(stops), dtype=bool)
    terminated, truncated, done = (flags.get(name, nowhere) for name in (roles.terminated, roles.truncated, roles.done))
    terminated = terminated if at_horizon is None else terminated | at_horizon
    if roles.done and roles.truncated:
        return terminated | (done & ~truncated)

    undecided = (done if roles.done else stops) & ~terminated & ~truncated
    if ends is None and roles.terminated is None and undecided.any():
        if roles.done:
            doubt = f"column {shown(roles.done)} does not say which kind of end this is"
        elif roles.truncated:
            doubt = f"the episode stops with no {shown(roles.truncated)} flag, and there is no column terminated"
        else:
            doubt = f"the episode stops{'' if at_horizon is None else ' before the horizon'}, and no flag says why"
        raise InputError(
            f"{table.place(order.row(undecided.argmax()))}: {doubt}. Give --ends terminated if the process really "
            "ended and earns nothing more, or --ends truncated if only the record stops."
        )
    return terminated | undecided if ends == "terminated" else terminated
