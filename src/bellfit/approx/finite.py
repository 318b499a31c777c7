"""A finite list of candidate functions: the class that batch theory is written for."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from bellfit.approx.protocol import QFunction
from bellfit.approx.sample import Sample
from bellfit.approx.standardiser import Standardiser
from bellfit.approx.table import StateIndex, TableFunction
from bellfit.base.arrays import Floats, Ints
from bellfit.base.errors import InputError, LimitError
from bellfit.logs.schema import Schema

MAX_VALUES = 200_000_000
_TIE = 1e-9  # Losses within this share of the least are equal but for rounding.


def first_least(losses: Floats) -> Any:
    """Return where the least loss first stands, along axis 0."""
    least = losses.min(axis=0)
    return np.argmax(losses <= least + _TIE * np.abs(least), axis=0)


def check_size(members: int, values_each: int) -> None:
    if members * values_each > MAX_VALUES:
        raise LimitError(f"The class would hold more than {MAX_VALUES:,} values. Use fewer functions or states.")


class Finite:
    """A fit is the member with the least squared error. A tie goes to the member that is listed first.

    Args:
        members: tables (members, states, actions) for a log with one state column, or (members, steps, states,
            actions) for one with a horizon. Or functions from encoded states (rows, columns) to (rows, actions), such
            as `fit.policy.function`.
        states, actions: the labels of the tables' rows and columns. 0, 1, 2, ... by default.
        parts: a number for each row of a table. Each part then chooses its member freely, so the class is a product.
    """

    def __init__(
        self,
        members: Any,
        *,
        states: Sequence[Hashable] | None = None,
        actions: Sequence[Hashable] | None = None,
        parts: Any = None,
    ) -> None:
        self.functions: list[QFunction] = []
        if isinstance(members, list | tuple) and members and all(map(callable, members)):
            if not (states is None and actions is None and parts is None):
                raise InputError("states, actions and parts describe tables. Leave them out for functions.")
            self.functions = list(members)
            members = np.zeros((len(members), 1, 1))
        try:
            self.tables: Floats = np.asarray(members, float)
            rows = self.tables.shape[1:-1]
            parts = np.broadcast_to(0 if parts is None else parts, rows)
        except (TypeError, ValueError) as error:
            raise InputError(f"Give tables of numbers that have one shape, and a part for each row: {error}") from error
        if self.tables.ndim not in (3, 4) or not self.tables.size or not np.isfinite(self.tables).all():
            raise InputError("Give a list of functions, or finite numbers of the shape (members, states, actions).")
        self.parts: Ints = np.unique(parts, return_inverse=True)[1].reshape(rows)
        self.states = range(rows[-1]) if states is None else states
        self.actions = range(self.tables.shape[-1]) if actions is None else actions
        sizes = [(len(labels), len(set(labels))) for labels in (self.states, self.actions)]
        if sizes != [(size, size) for size in self.tables.shape[-2:]]:
            raise InputError(
                f"The tables have the shape {self.tables.shape}. Give each state and action its own label."
            )

    def _choices(self) -> list[Ints]:
        """Return, for each part, the members that differ from all earlier ones there."""
        parts = (self.tables[:, self.parts == part] for part in range(self.parts.max() + 1))
        return [np.sort(np.unique(values, axis=0, return_index=True)[1]) for values in parts]

    @property
    def size(self) -> int:
        """How many functions the class holds."""
        return math.prod(map(len, self._choices())) if self.parts.any() else len(self.tables)

    def listed(self) -> "Finite":
        """Return the same class with every member of a product written out."""
        if not self.parts.any():
            return self
        choices = self._choices()
        check_size(math.prod(map(len, choices)), self.tables[0].size)
        picks = np.zeros((1, 0), int)
        for own in choices:
            picks = np.column_stack([np.repeat(picks, len(own), axis=0), np.tile(own, len(picks))])
        tables = np.take_along_axis(self.tables, picks[:, self.parts, None], axis=0)
        return Finite(tables, states=self.states, actions=self.actions)

    def bind(self, sample: Sample, rng: np.random.Generator | None = None) -> "FiniteFitter":
        return FiniteFitter(self, sample)


def _encoded_rows(finite: Finite, schema: Schema) -> tuple[Floats, Ints]:
    """Return the tables' rows that the schema can encode: as encoded states, and by their flat number."""
    own = [index for index in range(len(schema.columns)) if index != schema.clock]
    if len(own) != 1 or (finite.tables.ndim == 4) != (schema.clock is not None):
        raise InputError(
            f"Tables of the shape {finite.tables.shape} do not fit the state columns "
            f"{[column.name for column in schema.columns]}. Tables need one state column, and an axis of steps just "
            "where the log has a horizon. Otherwise give the members as functions."
        )
    categories = schema.columns[own[0]].categories
    if categories is None:
        codes = [label if isinstance(label, int | float | np.number) else np.nan for label in finite.states]
    else:
        known: dict[Hashable, int] = {label: code for code, label in enumerate(categories)}
        codes = [known.get(label, np.nan) for label in finite.states]
    step, state = np.divmod(np.arange(finite.parts.size), len(codes))
    encoded = np.repeat(step[:, None], len(schema.columns), axis=1).astype(float)
    encoded[:, own[0]] = np.array(codes, float)[state]
    rows = np.flatnonzero(~np.isnan(encoded[:, own[0]]))
    if not len(rows):
        raise InputError("The tables have none of the log's states. Name their rows with Finite(..., states=[...]).")
    return encoded[rows], rows


class FiniteFitter:
    """`values` (members, states, actions) holds every member at the sample's states."""

    linear = False

    def __init__(self, finite: Finite, sample: Sample) -> None:
        self._sample = sample
        self._functions = finite.functions
        check_size(len(finite.tables), len(sample.states) * sample.actions)
        if finite.functions:
            values = [np.asarray(function(sample.states), float) for function in finite.functions]
            for number, each in enumerate(values):
                if each.shape != (len(sample.states), sample.actions) or not np.isfinite(each).all():
                    raise InputError(
                        f"Member {number} must return finite numbers of the shape (rows, {sample.actions})."
                    )
            self.values: Floats = np.array(values)
            self._part = np.zeros(len(sample.states), int)
        else:
            self._bind_tables(finite)
        self._at_cells = self.values[:, sample.state, sample.action]
        parts = finite.parts.max() + 1
        cells = np.arange(len(sample.state))
        self._weights = sparse.csr_array((sample.count, (self._part[sample.state], cells)), shape=(parts, len(cells)))
        self.chosen: Ints = np.zeros(parts, int)  # the latest fit's member in each part

    def _bind_tables(self, finite: Finite) -> None:
        schema = self._sample.schema
        if missing := [label for label in schema.actions if label not in finite.actions]:
            raise InputError(
                f"The tables lack the action {missing[0]!r}. Name their columns with Finite(..., actions=[...])."
            )
        encoded, rows = _encoded_rows(finite, schema)
        self._index = StateIndex(encoded, Standardiser.of(schema, encoded))
        place, known = self._index.locate(self._sample.states)
        if not known.all():
            cells = zip(schema.columns, self._sample.states[~known][0].tolist(), strict=True)
            state = {c.name: c.categories[int(x)] if c.categories and x >= 0 else x for c, x in cells}
            raise InputError(f"The tables lack the state {state}. Name their rows with Finite(..., states=[...]).")
        columns = [list(finite.actions).index(label) for label in schema.actions]
        self._tables = finite.tables.reshape(len(finite.tables), -1, len(finite.actions))[:, rows][:, :, columns]
        self._row_part = finite.parts.ravel()[rows]
        self.values = self._tables[:, place]
        self._part = self._row_part[place]

    def fit(self, targets: Floats) -> Floats:
        self.chosen = first_least((self._weights @ ((self._at_cells - targets) ** 2).T).T)
        return self.values[self.chosen[self._part], np.arange(len(self._part))]

    def function(self) -> QFunction:
        if self._functions:
            return self._functions[self.chosen[0]]
        return TableFunction(self._index, self._tables[self.chosen[self._row_part], np.arange(len(self._row_part))])

    def member(self, number: int) -> QFunction:
        return self._functions[number] if self._functions else TableFunction(self._index, self._tables[number])

    def combination(self, weights: Floats) -> QFunction:
        """Return a weighted sum of the tables."""
        return TableFunction(self._index, np.tensordot(weights, self._tables, 1))
