"""Places and numbers in the user's own columns and labels."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bellfit.approx.regions import Regions
from bellfit.approx.table import StateIndex
from bellfit.base.arrays import Floats
from bellfit.logs.schema import Schema

_MAX_CONDITIONS = 4
_SCALE = (
    "none",
    "very low",
    "low",
    "small",
    "mild",
    "medium",
    "mid",
    "moderate",
    "high",
    "large",
    "severe",
    "very high",
)


def number(value: float, precision: float | None = None) -> str:
    """Write a number with the digits that its precision, such as an interval's width, warrants."""
    scale = abs(precision or value / 10)
    if not scale or not math.isfinite(scale) or not 1e-6 <= max(scale, abs(value)) < 1e12:
        return f"{value:.4g}"
    decimals = max(0, min(1 - math.floor(math.log10(scale)), 5 - math.floor(math.log10(abs(value) or scale))))
    return f"{round(value, decimals) + 0.0:,.{decimals}f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def about_so_many(count: int) -> str:
    return f"{round(count, min(0, 2 - len(str(count)))):,}"


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.02 else f"{share:.1%}" if share >= 0.0005 else "under 0.1%"


def natural(label: object) -> tuple[int, list[tuple[float, str]]]:
    """Sort labels as a person does: low before high, and 9 before 10."""
    text = str(label).strip("`").lower()
    pieces = re.findall(r"(^-?[0-9]+(?:\.[0-9]+)?|[0-9]+(?:\.[0-9]+)?)|([^0-9]+)", text)
    rank = _SCALE.index(text) if text in _SCALE else len(_SCALE)
    return rank, [(float(digits) if digits else math.inf, letters) for digits, letters in pieces]


def as_spoken(schema: Schema, states: Floats) -> Schema:
    """Let a column of zeros and ones read as no and yes."""
    is_flag = ((states == 0) | (states == 1) | np.isnan(states)).all(axis=0)
    columns = [
        replace(column, kind="boolean") if flag and column.kind == "integer" and index != schema.clock else column
        for index, (column, flag) in enumerate(zip(schema.columns, is_flag, strict=True))
    ]
    return replace(schema, columns=tuple(columns))


def cell(schema: Schema, column: int, value: float) -> str:
    """Write an encoded value as the user did."""
    steps = schema.steps if column == schema.clock else None
    decoded = (
        Schema((schema.columns[column],), (), 0 if steps else None, steps).decode(np.array([[value]], float)).item()
    )
    if decoded is None:
        return "empty"
    if isinstance(decoded, float):
        return f"{decoded:,.0f}" if abs(decoded) >= 1e4 else f"{decoded:.4g}"
    if isinstance(decoded, bool):
        return "yes" if decoded else "no"
    return f"`{decoded}`" if isinstance(decoded, str) else str(decoded).lower()


def place(schema: Schema, places: StateIndex | Regions, index: int, emptied: Sequence[int] = ()) -> str:
    """Describe a state or a region, as in "`on_hand` is below 3 and `load` is `heavy`".

    `emptied` lists the columns that have empty cells in that place.
    """
    if isinstance(places, StateIndex):
        state = places.states[index]
        conditions = [f"`{one.name}` is {cell(schema, j, state[j])}" for j, one in enumerate(schema.columns)]
    else:
        schema = schema if places.scores is None else places.scores.named(schema)
        tests: dict[int, list[tuple[float, bool]]] = {}
        for node, passed in places.path(index):
            tests.setdefault(int(places.column[node]), []).append((float(places.threshold[node]), passed))
        conditions = []
        for j, own in tests.items():
            condition = _condition(schema, j, own)
            is_unsaid = j in emptied and "empty" not in condition and not condition.startswith("not ")
            conditions.append(f"`{schema.columns[j].name}` is {condition}{' or empty' * is_unsaid}")
    if len(conditions) > _MAX_CONDITIONS + 1:
        conditions[_MAX_CONDITIONS:] = [f"{len(conditions) - _MAX_CONDITIONS} more conditions hold"]
    return " and ".join(conditions) or "in any state"


def where(schema: Schema, places: StateIndex | Regions, index: int, emptied: Sequence[int] = ()) -> str:
    """Describe a place, as in "when `load` is `heavy`" or "in any state"."""
    words = place(schema, places, index, emptied) if schema.header else "in any state"
    return words if words == "in any state" else f"when {words}"


def _condition(schema: Schema, index: int, tests: list[tuple[float, bool]]) -> str:
    column = schema.columns[index]
    passed, failed = ([limit for limit, outcome in tests if outcome == wanted] for wanted in (True, False))
    if column.categories is not None:
        names = [cell(schema, index, code if code >= 0 else np.nan) for code in passed[-1:] or failed]
        return names[0] if passed else "not " + " or ".join(sorted(names, key=natural))
    high, low = min(passed, default=np.inf), max(failed, default=-np.inf)
    if high == -np.inf:
        return "empty"
    if column.kind == "boolean" and np.isfinite([low, high]).any():
        return cell(schema, index, float(np.isfinite(low)))
    if column.kind == "integer" or index == schema.clock:
        first, last = np.floor(low) + 1, np.floor(high)
        if np.isfinite([low, high]).all():
            ends = dict.fromkeys(cell(schema, index, end) for end in (first, last))
            return ("from " if len(ends) > 1 else "") + " to ".join(ends)
        if np.isfinite(low):
            return f"at least {cell(schema, index, first)}"
        high = last + 1
    if np.isfinite([low, high]).all():
        return f"between {cell(schema, index, low)} and {cell(schema, index, high)}"
    if np.isfinite(high):
        return f"below {cell(schema, index, high)}"
    return f"above {cell(schema, index, low)}" if np.isfinite(low) else "not empty"
