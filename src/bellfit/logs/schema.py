"""The state columns and action labels of a log, and how raw rows become numbers."""

from dataclasses import dataclass

Label = str | int | float | bool


@dataclass(frozen=True)
class StateColumn:
    name: str
    categories: tuple[Label, ...] | None = None  # None for a number; otherwise a cell is coded by its index here


@dataclass(frozen=True)
class Schema:
    columns: tuple[StateColumn, ...]
    actions: tuple[Label, ...]
    clock: int | None = None  # with a horizon above 1, the index of the column that counts steps from 0
