"""The order of a table's rows: by episode, and by step within it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.logs.periods import as_counts
from bellfit.tables import cells
from bellfit.tables.table import InputTable, shown


@dataclass(frozen=True, eq=False)
class Order:
    """The arrays are in the order of (episode, step)."""

    table: InputTable
    rows: Ints | None  # the table's row at each place; None where the table is in order already
    episode: Ints
    steps: Floats | Ints | None = None  # where they are numbers

    def __call__(self, values: NDArray[Any]) -> NDArray[Any]:
        """Put values that are in the table's order into this one."""
        return values if self.rows is None else values[self.rows]

    def in_file_order(self, values: NDArray[Any]) -> NDArray[Any]:
        if self.rows is None:
            return values
        restored = np.empty_like(values)
        restored[self.rows] = values
        return restored

    def row(self, place: int | np.integer[Any]) -> int:
        return int(place if self.rows is None else self.rows[place])

    def refuse_any(self, bad: Bools, column: str, complaint: str) -> None:
        if bad.any():
            self.table.refuse(self.row(bad.argmax()), column, complaint)

    @cached_property
    def is_first(self) -> Bools:
        is_first = np.ones(len(self.episode), dtype=bool)
        is_first[1:] = self.episode[1:] != self.episode[:-1]
        return is_first

    @cached_property
    def is_last(self) -> Bools:
        return np.roll(self.is_first, -1)

    @cached_property
    def starts(self) -> Ints:
        return np.flatnonzero(self.is_first)

    @property
    def position(self) -> Ints:
        """How many rows of its episode come before each row."""
        position = np.arange(len(self.episode))
        position -= self.starts[self.episode]
        return position


def sorting(*keys: NDArray[Any]) -> Ints | None:
    """Return the stable order by the keys, or None if that is the present one."""
    is_in_order = np.ones(max(len(keys[0]) - 1, 0), dtype=bool)
    for key in reversed(keys):
        is_in_order = (key[1:] > key[:-1]) | ((key[1:] == key[:-1]) & is_in_order)
    if is_in_order.all():
        return None
    frame = pl.DataFrame({str(index): key for index, key in enumerate(keys)})
    return frame.select(pl.arg_sort_by(frame.columns, maintain_order=True)).to_series().to_numpy()


def arrange(table: InputTable, episode: Ints, step: str | None = None) -> Order:
    """Order the rows, given each one's episode, numbered from 0 without gaps."""
    readings, is_number = ([], False) if step is None else read_steps(table, step)
    rows = sorting(episode, *readings[:1])
    take = slice(None) if rows is None else rows
    order = Order(table, rows, episode[take], readings[0][take] if is_number else None)
    if step is not None:
        values = readings[0][take]
        if (repeats := np.flatnonzero(~order.is_first[1:] & (values[1:] == values[:-1]))).size:
            other = table.place(order.row(repeats[0])).removeprefix(f"{table.name}, ")
            complaint = f"a duplicate of the step at {other}. Remove one row, or give each its own step or episode."
            table.refuse(order.row(repeats[0] + 1), step, complaint)
        for other_reading in readings[1:]:
            values = other_reading[take]
            order.refuse_any(~order.is_first & (values <= np.roll(values, 1)), step, _AMBIGUOUS_DATE)
    return order


_AMBIGUOUS_DATE = "which is ambiguous: the day or the month may come first. Write dates as 2025-04-03."


def read_steps(table: InputTable, column: str) -> tuple[list[NDArray[Any]], bool]:
    """Return each way to read the steps, and whether they are numbers as opposed to times."""

    def parser(values: pl.Series) -> tuple[list[NDArray[Any]], bool]:
        cells.refuse_any(values.is_null(), "where a step is needed. Fill it in, or remove the row if it is no data.")
        values, are_periods = as_counts(values)
        if are_periods:
            return [values.to_numpy()], False
        times = cells.readings_as_times(values)
        is_number = not times or 2 * times[0].count() < len(values)
        readings = [cells.narrowed(cells.numbers_in(values, table.decimal_mark))] if is_number else times
        complaint = "which is not a number or a date like the other steps. Correct it, or remove its row."
        cells.refuse_any(~readings[0].cast(pl.Float64).is_finite().fill_null(False), complaint)
        kind = pl.Float64 if readings[0].dtype.is_float() else pl.Int64
        return [reading.cast(kind).to_numpy() for reading in readings if not reading.has_nulls()], is_number

    return table.parse(parser, column)


def seconds(table: InputTable, *columns: str) -> Floats:
    """Return times as seconds since 1970, and NaN where empty."""

    def parser(values: pl.Series) -> pl.Series:
        first, *others = cells.readings_as_times(values) or [pl.Series(dtype=pl.Int64).clear(len(values))]
        is_empty = cells.has_no_value(values) if values.dtype == pl.String else values.is_null()
        complaint = f"which is not a date or a time, as {shown(columns[0])} must be. Write it as 2025-04-03."
        cells.refuse_any(first.is_null() & ~is_empty, complaint)
        for other in others:
            cells.refuse_any(other != first, _AMBIGUOUS_DATE)
        return first

    return table.parse(parser, *columns).cast(pl.Float64).to_numpy() / 1e6
