"""The state columns and action labels of a log, and how raw rows become numbers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

import numpy as np
import polars as pl

from bellfit.base.arrays import Bools, Floats, Ints
from bellfit.base.errors import InputError
from bellfit.base.plain import plain
from bellfit.logs.labels import EMPTY, factorize, match_labels, widened
from bellfit.logs.labels import Label as Label
from bellfit.logs.order import arrange, read_steps, seconds
from bellfit.logs.roles import is_flag
from bellfit.tables import cells
from bellfit.tables.chunks import read_whole
from bellfit.tables.table import InputTable, NumberFormat, Source, listed, read_table, shown

Kind = Literal["number", "integer", "boolean", "time", "constant"]

ALLOWED = "allowed_"


@dataclass(frozen=True)
class StateColumn:
    name: str
    categories: tuple[Label, ...] | None = None  # None for a number; otherwise a cell is coded by its index here
    kind: Kind = "number"  # What a number stands for. A time is in seconds. A log with no state has one constant.
    words: tuple[str, ...] | None = None  # how the user writes false and true, if as words such as "no" and "yes"
    number_format: NumberFormat | None = field(default=None, compare=False)  # It settles what 7.500 means.

    def encode(self, table: InputTable) -> Floats:
        if self.kind == "constant":
            return np.zeros(table.rows)
        column = table.require(self.name, "It is part of the state. Add it, or rename the column that holds it.")
        if self.number_format is not None:
            table = replace(table, expected_format=self.number_format)
        if table.is_workbook or self.categories is not None:
            table.refuse_errors(column)
        if self.categories is not None:
            codes = match_labels(
                self.categories, _labels_like(self.categories, table, column), unknown=len(self.categories)
            )
            return np.where(codes == EMPTY, np.nan, codes)
        if self.kind == "boolean":
            return table.parse(cells.as_flags, column).cast(pl.Float64).to_numpy()
        return seconds(table, column) if self.kind == "time" else table.numbers(column, allow_empty=True)

    def decode(self, values: Floats) -> pl.Series:
        numbers = pl.Series(self.name, values, dtype=pl.Float64, nan_to_null=True)
        if self.kind == "time":
            return (numbers * 1e6).round().cast(pl.Int64, strict=False).cast(pl.Datetime("us"))
        if labels := self.categories or self.words:
            return _looked_up(labels, numbers)
        if self.kind == "boolean":
            return numbers >= 0.5
        return numbers if self.kind == "number" else cells.narrowed(numbers)


def _looked_up(labels: tuple[Label, ...], codes: pl.Series) -> pl.Series:
    known = cells.blanked(codes, (codes < 0) | (codes >= len(labels))).cast(pl.UInt32)
    return pl.Series(codes.name, labels, strict=False).gather(known)


def _labels_like(known: tuple[Label, ...], table: InputTable, column: str) -> pl.Series:
    """Read a column for matching. Text stays as written, since a few rows may all look like numbers."""
    if known and isinstance(known[0], str) and table.frame.schema[column] in (pl.String, pl.Categorical, pl.Enum):
        return table.parse(lambda text: text, column)
    return table.labels(column, allow_empty=True)


@dataclass(frozen=True)
class Schema:
    columns: tuple[StateColumn, ...]
    actions: tuple[Label, ...]
    clock: int | None = None  # with a horizon above 1, the index of the column that counts steps from 0
    steps: tuple[float, ...] | None = None  # the user's number for each count of the clock, where all episodes agree
    counted_by: tuple[str, ...] | None = None  # or else the episode column, and the step column if there is one
    log_flags: tuple[str, ...] = field(default=(), compare=False)  # the log's `allowed_` columns, which are no typos
    amounts: tuple[float, float] | None = None  # the logged range, where the actions are a grid of amounts
    adjusting: int = 0  # how many of the last columns serve the fits behind a value, and are hidden from policies

    @property
    def observed(self) -> "Schema":
        """What a policy sees."""
        if not self.adjusting:
            return self
        columns = self.columns[: -self.adjusting]
        clock = self.clock if self.clock is not None and self.clock < len(columns) else None
        return replace(self, columns=columns, clock=clock, adjusting=0)

    @property
    def header(self) -> list[str]:
        """The names that mark the header line of a table of states."""
        return [column.name for column in self.columns if column.kind != "constant"]

    def encode(self, source: Source) -> Floats:
        """Return raw rows as states, (rows, columns). Empty is NaN, and a new category is len(categories)."""
        if self.header and hasattr(source, "shape") and set(self.header) <= set(getattr(source, "columns", ())):
            source = source[self.header]  # Converting a frame's other columns would take most of the time.
        table = read_whole(source, self.header)
        states = np.empty((table.rows, len(self.columns)))
        for index, column in enumerate(self.columns):
            states[:, index] = self.read_clock(table, column) if index == self.clock else column.encode(table)
        return states

    def read_clock(self, table: InputTable, clock: StateColumn) -> Floats | Ints:
        if self.counted_by and table.find(clock.name) is None:
            mend = f"The policy needs it to count steps. Add it, or add {shown(clock.name)} with the count from 0."
            episode, *step = (table.require(name, mend) for name in self.counted_by)
            order = arrange(table, factorize(table.labels(episode))[1], *step)
            return order.in_file_order(order.position)
        column = table.require(clock.name, "With a horizon, the step is part of the state. Add it.")
        values = table.numbers(column) if self.steps is None else read_steps(table, column)[0][0]
        if self.steps is None:
            table.refuse_any((values < 0) | (values % 1 != 0), column, "which is no count from 0. Correct it.")
            return values
        steps = np.array(self.steps)
        counts = np.searchsorted(steps, values).clip(max=len(steps) - 1)
        complaint = f"which is not one of the log's steps, {self.steps[0]} to {self.steps[-1]}. Count steps as it does."
        table.refuse_any(steps[counts] != values, column, complaint)
        return counts

    def encode_allowed(self, source: Source) -> Bools | None:
        """Return which actions the `allowed_<label>` columns leave open, (rows, actions), or None without any."""
        table = read_whole(source, self.header)
        columns = self.allowed_columns(table)
        if len(columns) < len(self.actions):
            self._refuse_unknown_flags(table, columns)
        allowed = self.read_allowed(table, columns)
        if allowed is not None and (stuck := ~allowed.any(axis=1)).any():
            raise InputError(
                f"{table.place(int(stuck.argmax()))}: every action of the policy is ruled out. Allow one of "
                f"{listed(self.actions)}, or remove the row."
            )
        return allowed

    def _refuse_unknown_flags(self, table: InputTable, columns: dict[int, str]) -> None:
        """A column that rules out an unknown action may be meant for a known one that has no column."""
        taken = {*columns.values(), *map(table.find, (*self.header, *self.log_flags))}
        for column in table.prefixed(ALLOWED).values():
            if column not in taken and is_flag(table, column) and not table.flags(column, empty=True).all():
                lacking = [f"{ALLOWED}{action}" for code, action in enumerate(self.actions) if code not in columns]
                raise InputError(
                    f"{table.name}: column {shown(column)} names no action of the policy. Correct its name, or remove "
                    f"it, or add {listed(lacking)} beside it."
                )

    def with_flags_of(self, log: InputTable) -> "Schema":
        return replace(self, log_flags=tuple(log.prefixed(ALLOWED).values()))

    def allowed_columns(self, table: InputTable, prefix: str = ALLOWED) -> dict[int, str]:
        """Return the column that rules each action in or out, by the action's index."""
        columns = table.prefixed(prefix)
        found: dict[int, str] = {}
        if not columns:
            return found
        for code, column in zip(self.action_codes(list(columns)).tolist(), columns.values(), strict=True):
            if code >= 0 and found.setdefault(code, column) != column:
                raise InputError(f"{table.name}: {shown(column)} and {shown(found[code])} name one action. Remove one.")
        return found

    def read_allowed(self, table: InputTable, columns: dict[int, str]) -> Bools | None:
        if not columns:
            return None
        allowed = np.ones((table.rows, len(self.actions)), dtype=bool)
        for action, column in columns.items():
            allowed[:, action] = table.flags(column, empty=True)
        return allowed

    def decode(self, states: Floats) -> pl.DataFrame:
        """Return states under the user's names, types and labels. A category that the log lacks is empty."""
        columns = [column.decode(states[:, index]) for index, column in enumerate(self.columns)]
        if self.clock is not None and self.steps is not None:
            columns[self.clock] = _looked_up(self.steps, columns[self.clock])
        return pl.DataFrame(columns)

    def action_codes(self, labels: Any) -> Ints:
        """Return each label's index in `actions`, or -1. Case, padding and the way of writing a number are free."""
        labels = labels.to_series() if isinstance(labels, pl.DataFrame) and labels.width == 1 else labels
        table = read_table({"action": labels})
        if table.frame.width != 1:
            raise InputError(f"Actions must be one label a row, and these have {table.frame.width} values a row.")
        table.refuse_errors(table.frame.columns[0])
        return match_labels(self.actions, _labels_like(self.actions, table, table.frame.columns[0]), unknown=EMPTY)

    def widened(self, other: "Schema", exact: Sequence[str], action: str) -> "Schema":
        """Add the labels of another part of the same log. In the `exact` columns, spellings count."""
        columns = tuple(
            own
            if own.categories is None
            else replace(own, categories=widened(own.categories, theirs.categories or (), exact=own.name in exact))
            for own, theirs in zip(self.columns, other.columns, strict=True)
        )
        return replace(self, columns=columns, actions=widened(self.actions, other.actions, exact=action in exact))

    def to_plain(self) -> dict[str, Any]:
        return dict(plain(self.observed))

    @classmethod
    def from_plain(cls, saved: Any) -> "Schema":
        """Rebuild a schema from `to_plain`, checking every field."""
        _expect(isinstance(saved, dict) and isinstance(saved.get("columns"), list), "the state columns")
        columns = tuple(map(_column_from_plain, saved["columns"]))
        _expect(0 < len(columns) == len({column.name for column in columns}), "the state columns")
        actions = _labels_from_plain(saved.get("actions"), "the actions")
        clock = saved.get("clock")
        steps = _labels_from_plain(saved.get("steps"), "the steps", (int, float))
        counted_by = _labels_from_plain(saved.get("counted_by"), "the clock", (str,))
        _expect(bool(actions), "the actions")
        _expect(clock is None or (type(clock) is int and 0 <= clock < len(columns)), "the clock")
        _expect(
            clock is None or columns[clock] == StateColumn(columns[clock].name, kind=columns[clock].kind), "the clock"
        )
        _expect(clock is None or columns[clock].kind in ("number", "integer"), "the clock")
        _expect(steps is None or (len(steps) > 0 and list(steps) == sorted(steps)), "the steps")
        _expect(counted_by is None or len(counted_by) in (1, 2), "the clock")
        log_flags = _labels_from_plain(saved.get("log_flags"), "the allowed actions", (str,)) or ()
        amounts = saved.get("amounts")
        is_range = isinstance(amounts, list) and len(amounts) == 2 and all(type(end) is float for end in amounts)
        _expect(amounts is None or is_range, "the amounts")
        return cls(columns, actions, clock, steps, counted_by, log_flags, amounts and (amounts[0], amounts[1]))


def _expect(holds: bool, part: str) -> None:
    if not holds:
        raise InputError(f"The saved description of {part} is damaged. Restore the file, or learn the policy again.")


def _is_storable(label: Label) -> bool:
    if isinstance(label, str):
        return label == label.encode(errors="replace").decode()
    return -(2**63) <= label < 2**63 if isinstance(label, int) else math.isfinite(label)


def _labels_from_plain(saved: Any, part: str, types: tuple[type, ...] = get_args(Label)) -> Any:
    if saved is None:
        return None
    _expect(isinstance(saved, list) and all(type(label) in types and _is_storable(label) for label in saved), part)
    _expect(len(set(saved)) == len(saved), part)
    return tuple(saved)


def _column_from_plain(saved: Any) -> StateColumn:
    _expect(isinstance(saved, dict) and saved.get("kind") in get_args(Kind), "a state column")
    (name,) = _labels_from_plain([saved.get("name")], "a state column", (str,))
    part = f"column {shown(name)}"
    words = _labels_from_plain(saved.get("words"), part, (str,))
    _expect(words is None or len(words) == 2, part)
    categories = _labels_from_plain(saved.get("categories"), part)
    return StateColumn(name, categories, saved["kind"], words, _format_from_plain(saved.get("number_format"), part))


def _format_from_plain(saved: Any, part: str) -> NumberFormat | None:
    if saved is None:
        return None
    _expect(isinstance(saved, dict) and saved.get("decimal_mark") in (".", ","), part)
    _expect(isinstance(saved.get("separator"), str | None), part)
    return NumberFormat(saved["decimal_mark"], saved.get("separator"))
