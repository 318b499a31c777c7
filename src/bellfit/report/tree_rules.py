"""A decision tree's own leaves, in the user's columns and labels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bellfit.approx.decision_tree import DecisionTree, Leaf, Split
from bellfit.base.arrays import Bools, Floats
from bellfit.logs.schema import Schema
from bellfit.report.wording import cell, natural

Path = tuple[tuple[Split, bool], ...]


@dataclass(frozen=True, eq=False)
class Branch:
    where: str
    action: int
    rows: Bools  # which of the given states reach it


def branches(tree: DecisionTree, schema: Schema, states: Floats) -> list[Branch]:
    found = []
    for path, leaf in _leaves(tree, ()):
        rows = np.ones(len(states), bool)
        for split, passed in path:
            rows &= split.passes(states) == passed
        columns = dict.fromkeys(split.column for split, _ in path)
        conditions = [_condition(schema, column, path, states[:, column]) for column in columns]
        found.append(Branch("when " + " and ".join(conditions) if path else "in any state", leaf.ranking[0], rows))
    return found


def _leaves(tree: DecisionTree, path: Path) -> Iterator[tuple[Path, Leaf]]:
    if isinstance(tree, Leaf):
        yield path, tree
    else:
        yield from _leaves(tree.passed, (*path, (tree, True)))
        yield from _leaves(tree.failed, (*path, (tree, False)))


def _condition(schema: Schema, column: int, path: Path, cells: Floats) -> str:
    """Join all that a path asks of one column. Empty cells are named only where the log has some."""
    tests = [(split, passed) for split, passed in path if split.column == column]
    takes_empty = all(split.empty_passes == passed for split, passed in tests)
    is_category = schema.columns[column].categories is not None
    words = _levels(schema, column, tests) if is_category else _span(schema, column, tests)
    if words is None:
        words = "empty"
    elif takes_empty and np.isnan(cells).any():
        words = f"{words} (or empty)"
    return f"`{schema.columns[column].name}` is {words}"


def _levels(schema: Schema, column: int, tests: list[tuple[Split, bool]]) -> str | None:
    def named(levels: set[int]) -> str:
        return " or ".join(sorted((cell(schema, column, level) for level in levels), key=natural))

    barred = {level for split, passed in tests if not passed for level in split.levels}
    if wanted := [set(split.levels) for split, passed in tests if passed]:
        return named(set.intersection(*wanted) - barred) or None
    return f"not {named(barred)}" if barred else "not empty"


def _span(schema: Schema, column: int, tests: list[tuple[Split, bool]]) -> str | None:
    if any(passed and split.threshold is None for split, passed in tests):
        return None
    limits = [(split.threshold, passed) for split, passed in tests if split.threshold is not None]
    if not limits:
        return "not empty"
    high = min((limit for limit, passed in limits if passed), default=None)
    low = max((limit for limit, passed in limits if not passed), default=None)
    kind = schema.columns[column].kind
    if kind == "boolean":
        return cell(schema, column, float(high is None))

    def written(limit: float) -> str:
        if kind == "integer" or column == schema.clock:
            return cell(schema, column, np.floor(limit))
        return f"{limit:.15g}" if kind == "number" else cell(schema, column, limit)

    sides = (("above", low), ("at most", high))
    return " and ".join(f"{side} {written(limit)}" for side, limit in sides if limit is not None)
