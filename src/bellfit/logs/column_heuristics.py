"""Columns that look like state and are not: indexes, identifiers, timestamps and free text."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from bellfit.logs.columns import Cells
from bellfit.logs.order import Order
from bellfit.tables import cells
from bellfit.tables.frames import UNNAMED
from bellfit.tables.table import shown

TIMESTAMP = "is a timestamp"
IDENTIFIER = "is an identifier"

_ENOUGH = 30  # With fewer rows or episodes, a pattern may be chance.
_FEW_KINDS = 12  # A column such as store_id with so few values describes, and does not identify.
_INDEX_NAME = r"index|idx|level_0|index_level_\d+|row(_?(number|num|no|nr|index|id|names?))?|column_?1|"
_ID_WORD = r"(user|customer|client|patient|subject|session|order|account|record|event)?id|[gu]?uid|identifier|serial"
_TIME_WORDS = {"time", "ts", "date", "datetime", "epoch", "unix", "at", "created", "updated"}
_CALENDARS = [(3e4, 6e4), (1.9e7, 2.2e7)]  # a spreadsheet's day number, and 20250403
_UNIX_TIMES = [(6e8 * unit, 2.5e9 * unit) for unit in (1, 1e3, 1e6, 1e9)]  # from 1989 to 2049


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def is_named_as_id(name: str) -> bool:
    words = words_of(name)
    return "state" not in words and any(re.fullmatch(_ID_WORD, word) for word in words[:1] + words[-1:])


def _lies_in(numbers: pl.Series, ranges: Sequence[tuple[float, float]]) -> bool:
    glance = numbers.head(cells.GLANCE)
    return any(glance.is_between(*limits).all() and numbers.is_between(*limits).all() for limits in ranges)


def _is_timestamp(read: Cells, values: pl.Series, order: Order) -> bool:
    words = set(words_of(read.columns[0]))
    if read.is_time or "timestamp" in words:
        return True
    if not values.dtype.is_numeric():
        return False
    if "date" in words and _lies_in(values, _CALENDARS):
        return True
    if not _lies_in(values, _UNIX_TIMES):
        return False
    rises = np.diff(order(values.to_numpy()))[~order.is_first[1:]]
    return bool(words & _TIME_WORDS) or (len(rises) >= _ENOUGH and bool((rises > 0).all()))


def _counts_up(values: pl.Series) -> bool:
    """Whether the values are consecutive integers, each once, in any order."""
    if not values.dtype.is_numeric() or values.head(cells.GLANCE).is_duplicated().any():
        return False
    integers = cells.narrowed(values)
    if integers.dtype != pl.Int64 or integers.has_nulls():
        return False
    return bool(np.ptp(integers.to_numpy()) + 1 == len(integers) == integers.n_unique())


def _is_index(name: str, values: pl.Series, order: Order, is_alone: bool) -> bool:
    words = "_".join(words_of(name))
    if name.startswith(UNNAMED) or words == "index_level_0":
        return True
    if re.fullmatch(_INDEX_NAME, words) and cells.narrowed(values).dtype == pl.Int64:
        counts_rows = np.ptp(order(values.to_numpy()) - order.position) == 0
        return not is_alone and (values.n_unique() == len(values) or bool(counts_rows))
    return len(values) >= _ENOUGH and len(order.starts) > 1 and not is_alone and _counts_up(values)


def _is_identifier(read: Cells, values: pl.Series, order: Order, is_alone: bool) -> bool:
    is_named, is_text = is_named_as_id(read.columns[0]), values.dtype == pl.String
    if "state" in words_of(read.columns[0]) or (is_alone and not is_named):
        return False
    firsts = values.gather(order.starts if order.rows is None else order.rows[order.starts])
    if not (is_named or is_text or (len(firsts) >= _ENOUGH and _counts_up(firsts))):
        return False
    in_order = values if order.rows is None else values.gather(order.rows)
    is_fixed = (in_order.eq_missing(in_order.shift()).to_numpy() | order.is_first).all()
    kinds, units = values.n_unique(), len(firsts) if is_fixed else len(values)
    if is_named:
        return 2 * kinds > units or (not is_alone and kinds > _FEW_KINDS and (is_fixed or 10 * kinds > units))
    return units >= _ENOUGH and 2 * kinds > units and (is_text or bool(is_fixed))


def why_not_state(read: Cells, order: Order, is_alone: bool) -> str | None:
    """Say what a column is, if that keeps it out of the state by default. `is_alone`: no other column may be state."""
    values = read.values.head(order.table.rows)
    if not values.count():
        return "is empty"
    if _is_timestamp(read, values, order):
        return TIMESTAMP
    if len(read.columns) > 1 and read.values.dtype != pl.String:
        return None  # Who records a column's next value means it as state.
    if _is_index(read.columns[0], values, order, is_alone):
        return "is a row index"
    if _is_identifier(read, values, order, is_alone):
        return IDENTIFIER
    is_varied = values.dtype == pl.String and values.count() >= _ENOUGH and 2 * values.n_unique() > values.count()
    return "is free text" if is_varied and not is_alone and "state" not in words_of(read.columns[0]) else None


def refuse_backward_time(read: Cells, order: Order) -> None:
    """With no step column the file's order counts, unless a timestamp shows that to be wrong."""
    values = read.values.head(order.table.rows)
    readings = cells.readings_as_times(values) if read.is_time else [values] * values.dtype.is_numeric()
    falls = [np.diff(order(times.cast(pl.Float64).to_numpy()), prepend=np.nan) < 0 for times in readings]
    if falls and all(4 * (fall & ~order.is_first).sum() > (~order.is_first).sum() for fall in falls):
        name = shown(read.columns[0])
        complaint = f"which is before the time in the episode's previous row. Give --step {name}, or --ignore {name}."
        order.refuse_any(falls[0] & ~order.is_first, read.columns[0], complaint)
