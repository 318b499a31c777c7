"""Columns that adjust but do not decide: those that the user names, dates, and identifiers that repeat."""

from contextlib import suppress

import polars as pl

from bellfit.base.errors import InputError
from bellfit.logs.column_heuristics import IDENTIFIER, TIMESTAMP, is_named_as_id, why_not_state
from bellfit.logs.columns import Cells, code_cells, read_cells
from bellfit.logs.order import Order
from bellfit.logs.roles import Roles
from bellfit.logs.schema import StateColumn

_MAX_DISTINCT_SHARE = 0.8  # of the episodes, for an identifier to count as repeating


def read_adjusting(
    order: Order, roles: Roles, state: list[str], notes: list[str]
) -> list[tuple[StateColumn, pl.Series]]:
    """Return each adjusting column, with its cells as numbers in file order."""
    coded = [code_cells(order.table, _cells(order, roles, name), roles, notes) for name in roles.adjust]
    unused = [*roles.candidates, *([roles.step] if roles.step and order.steps is None else [])]
    for name in (name for name in unused if name not in (*state, *roles.adjust)):
        # A column that is not in the state need not be readable, and then cannot adjust.
        with suppress(InputError):
            read = _cells(order, roles, name)
            reason = why_not_state(read, order, is_alone=False)
            repeats = read.values.n_unique() <= _MAX_DISTINCT_SHARE * len(order.starts)
            if reason == TIMESTAMP or (reason == IDENTIFIER and repeats):
                coded.append(_coded(order, roles, read, reason == IDENTIFIER))
    return coded


def _cells(order: Order, roles: Roles, name: str) -> Cells:
    return read_cells(order.table, (name,), name in roles.categorical or is_named_as_id(name))


def _coded(order: Order, roles: Roles, read: Cells, is_identifier: bool) -> tuple[StateColumn, pl.Series]:
    if not is_identifier:
        with suppress(InputError):  # Dates whose day and month may be swapped still tell one day from another.
            return code_cells(order.table, read, roles, [])
    return code_cells(order.table, read_cells(order.table, read.columns, is_categorical=True), roles, [])
