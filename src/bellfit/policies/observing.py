"""One observation as an encoded state, without the cost of reading a table."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from bellfit.base.arrays import Floats
from bellfit.base.errors import InputError
from bellfit.logs.arrays import OBSERVATION
from bellfit.logs.schema import ALLOWED, Schema

_NUMBERS = (int, float, np.integer, np.floating, np.bool_)


def _named(observation: Any, name: str) -> dict[str, Any]:
    """Return the cells of a Gymnasium observation, under the names that `collect` gives them."""
    if isinstance(observation, Mapping | tuple):
        parts = observation.items() if isinstance(observation, Mapping) else enumerate(observation)
        return {column: cell for key, part in parts for column, cell in _named(part, f"{name}_{key}").items()}
    values = np.asarray(observation, None if isinstance(observation, np.ndarray) else object)
    if values.ndim == 0:
        return {name: values.item()}
    return {f"{name}_{index}": cell for index, cell in enumerate(values.ravel().tolist())}


class Observer:
    """Encodes plain numbers and exact labels itself, and leaves anything else to the schema's table reader."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._places = [
            place for place, column in enumerate(schema.columns) if place != schema.clock and column.kind != "constant"
        ]
        self._columns = [schema.columns[place] for place in self._places]
        self._names = [column.name for column in self._columns]
        self._codes: list[dict[Any, int] | None] = [
            None if column.categories is None else {label: code for code, label in enumerate(column.categories)}
            for column in self._columns
        ]
        self._from_gymnasium = all(re.fullmatch(rf"{OBSERVATION}(_.+)?", name) for name in self._names)
        in_order = not self._from_gymnasium or self._names == list(_named(np.zeros(len(self._names)), OBSERVATION))
        self._is_vector = in_order and all(
            column.categories is None and column.kind in ("number", "integer") for column in self._columns
        )
        self._index = np.array(self._places, np.int64)

    def __call__(self, observation: Any, step: int | None) -> Floats:
        """Return (1, columns)."""
        schema, state = self._schema, np.zeros((1, len(self._schema.columns)))
        if schema.clock is not None:
            if not isinstance(step, int | np.integer) or step < 0:
                raise InputError(f"step is {step!r}, but this policy has a horizon. Give the step, counted from 0.")
            state[0, schema.clock] = step
        if (
            self._is_vector
            and isinstance(observation, np.ndarray)
            and observation.size == len(self._places)
            and observation.dtype.kind in "biuf"
            and not np.isinf(observation).any()
        ):
            state[0, self._index] = observation.ravel()
            return state
        cells = self._cells(observation)
        for place, column, codes in zip(self._places, self._columns, self._codes, strict=True):
            cell = cells.get(column.name, cells)
            if codes is not None and isinstance(cell, (str, *_NUMBERS)) and cell in codes:
                state[0, place] = codes[cell]
            elif codes is None and isinstance(cell, _NUMBERS) and self._is_plain(column.kind, cell):
                state[0, place] = cell
            else:
                own = {name: [value] for name, value in (cells if cell is cells else {column.name: cell}).items()}
                state[0, place] = Schema((column,), schema.actions).encode(own)[0, 0]
        return state

    @staticmethod
    def _is_plain(kind: str, cell: Any) -> bool:
        return cell in (0, 1) if kind == "boolean" else kind != "time" and not math.isinf(cell)

    def _cells(self, observation: Any) -> Mapping[str, Any]:
        if isinstance(observation, Mapping):
            if any(str(key).lower().startswith(ALLOWED) for key in observation if key not in self._names):
                raise InputError(f"Give what is allowed as the argument `allowed`, and not as {ALLOWED} entries.")
            is_record = not self._from_gymnasium or all(name in observation for name in self._names)
            return observation if is_record else _named(observation, OBSERVATION)
        cells = _named(observation, OBSERVATION)
        if self._from_gymnasium and all(name in cells for name in self._names):
            return cells
        if len(cells) != len(self._names):
            raise InputError(
                f"The observation has {len(cells)} values, and the policy reads {len(self._names)}: "
                f"{self._names!r:.300}. Give them in that order, or as a dict."
            )
        return dict(zip(self._names, cells.values(), strict=True))
