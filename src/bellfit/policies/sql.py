"""A tree as one expression of standard SQL, which gives the actions that `act` gives.

A database may hold a column in its own type or as text, as after an import of CSV. So each cell is cast before use.
"""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from bellfit.approx.decision_tree import DecisionTree, Leaf, Split
from bellfit.base.arrays import Bools
from bellfit.logs.history import Recollection
from bellfit.logs.schema import Label, Schema, StateColumn
from bellfit.policies.recalling import Layout
from bellfit.tables.cells import TRUTH_WORDS, fold
from bellfit.tables.table import InputTable

_EMPTY_WORDS = ("", "na", "n/a", "#n/a", "nan", "null")
_EPOCH = datetime(1970, 1, 1)
_DAY = 86_400
_CALENDAR = (-3e10, 2.5e11)  # in seconds: years of four digits
_SAFE_DIGITS = 15
_BREAK = "\0"  # Stands for a line break until the end, so that one inside a label is not indented.


@dataclass(frozen=True)
class SqlWriter:
    schema: Schema
    summaries: tuple[Recollection, ...]  # the schema's last columns
    layout: Layout

    def expression(self, tree: DecisionTree) -> str:
        return self._node(tree).replace(_BREAK, "\n")

    def _node(self, tree: DecisionTree) -> str:
        if isinstance(tree, Leaf):
            return self._leaf(tree)
        condition, passes = self._condition(tree)
        chosen, other = (tree.passed, tree.failed) if passes else (tree.failed, tree.passed)
        if condition is None:
            return self._node(other)
        return _case([f"WHEN {condition}", f"THEN {self._node(chosen)}", f"ELSE {self._node(other)}"])

    def _leaf(self, leaf: Leaf) -> str:
        """The best action that the log's `allowed_` columns leave open, or NULL if they leave none."""
        flags = self.schema.allowed_columns(InputTable(pl.DataFrame(schema=self.schema.log_flags), "The log", str))
        clauses: list[str] = []
        for action in leaf.ranking:
            label = _literal(self.schema.actions[action])
            if action not in flags:
                return _case([*clauses, f"ELSE {label}"]) if clauses else label
            clauses.append(f"WHEN {_folded(flags[action])} NOT IN {_list(_words_for(False))} THEN {label}")
        return _case(clauses)

    def _condition(self, split: Split) -> tuple[str | None, bool]:
        """Return a condition, or None if it never holds, and whether the rows that meet it are those that pass."""
        column = self.schema.columns[split.column]
        if column.categories is not None:
            *known, unseen, empty = _passing(split, [*range(len(column.categories) + 1), np.nan]).tolist()
            labels = [label for label, passes in zip(column.categories, known, strict=True) if passes != unseen]
            return _is_among(column.name, column.categories, labels, empty != unseen), not unseen
        if column.kind == "boolean":
            *known, empty = _passing(split, [0, 1, np.nan]).tolist()
            truths = [truth for truth, passes in zip((False, True), known, strict=True) if passes != empty]
            return _is_among(column.name, (False, True), truths, False), not empty
        if column.kind == "constant":
            return None, not _passing(split, [0])[0]
        threshold = -np.inf if split.threshold is None else split.threshold
        # An empty cell meets no comparison, so it falls to the ELSE.
        if column.kind == "time":
            return _before(column.name, threshold, not split.empty_passes), not split.empty_passes
        if split.column == self.schema.clock and self.schema.steps is not None:
            passing = np.flatnonzero(np.arange(len(self.schema.steps)) <= threshold)
            threshold = self.schema.steps[passing[-1]] if len(passing) else -np.inf
        bound = _literal(float(np.clip(threshold, -sys.float_info.max, sys.float_info.max)))
        value = self._value(split.column, column)
        return f"{value} {'>' if split.empty_passes else '<='} {bound}", not split.empty_passes

    def _value(self, place: int, column: StateColumn) -> str:
        counted_by = self.schema.counted_by or ()
        if place == self.schema.clock and len(counted_by) == 2:
            return f"ROW_NUMBER() OVER ({_window(*counted_by)}) - 1"
        first_summary = len(self.schema.columns) - len(self.summaries)
        return _number(column.name) if place < first_summary else self._summary(self.summaries[place - first_summary])

    def _summary(self, summary: Recollection) -> str:
        """SQL has no fading sum, and no order of rows without a step. Such a summary is read from its own column."""
        layout = self.layout
        if summary.kind == "recent" or layout.step is None:
            return _number(summary.name)
        if summary.action is None:
            term = _number(layout.action if summary.of_amount else layout.reward)
        else:
            is_taken = _is_among(layout.action, self.schema.actions, [summary.action], False)
            term = f"CASE WHEN {is_taken} THEN 1 ELSE 0 END"
        function = "AVG" if summary.kind == "mean" else "SUM"
        start = "1" if summary.kind == "previous" else "UNBOUNDED"
        window = f"{_window(layout.episode, layout.step)} ROWS BETWEEN {start} PRECEDING AND 1 PRECEDING"
        return f"COALESCE({function}({term}) OVER ({window}), 0)"


def _passing(split: Split, values: list[float]) -> Bools:
    return split.passes(np.broadcast_to(np.array(values, float)[:, None], (len(values), split.column + 1)))


def _case(clauses: list[str]) -> str:
    return _BREAK.join(["CASE", *("  " + clause.replace(_BREAK, _BREAK + "  ") for clause in clauses), "END"])


def _is_among(name: str, known: Sequence[Label], labels: Sequence[Label], or_empty: bool) -> str | None:
    if not (labels or or_empty):
        return None
    if all(isinstance(label, str) for label in known):
        return _is_among_text(name, list(map(str, known)), list(map(str, labels)), or_empty)
    if any(isinstance(label, float) for label in known):
        tests = [f"{_number(name)} IN {_list(labels)}"] * bool(labels) + [_is_empty(name)] * or_empty
        return " OR ".join(tests)
    words = [word for label in labels for word in _words_for(label)]
    return f"{_folded(name)} IN {_list([*words, *_EMPTY_WORDS * or_empty])}"


def _is_among_text(name: str, known: list[str], labels: list[str], or_empty: bool) -> str:
    """Case is free, unless it tells two labels apart. The database lowers both sides, as each has its own rules."""
    labels = labels + [""] * or_empty
    if len(set(map(fold, known))) < len(known):
        return f"COALESCE({_text(name)}, '') IN {_list(labels)}"
    lowered = [_literal(label.lower()) if label.isascii() else f"LOWER({_literal(label)})" for label in labels]
    return f"{_folded(name)} IN ({', '.join(lowered)})"


def _words_for(label: Label) -> list[str]:
    """Return the ways in which a whole number or a truth value is written."""
    truths = [pair[int(label)] for pair in TRUTH_WORDS] if isinstance(label, bool) else []
    return [*truths, str(int(label)), f"{int(label)}.0"]


def _before(name: str, threshold: float, holds: bool) -> str:
    """Compare times as ISO 8601 text, which sorts as they do."""
    threshold = float(np.clip(threshold, *_CALENDAR))
    nearest = round(threshold * 1e6)
    first_after = _EPOCH + timedelta(microseconds=nearest + (nearest / 1e6 <= threshold))
    day, time = first_after.isoformat(" ", "microseconds").split()
    time = time.rstrip("0:.")  # A cell that leaves out its zeros must not sort before an equal time.
    bound = time if 0 <= threshold < _DAY else f"{day} {time}".rstrip()
    text = f"REPLACE(REPLACE({_text(name)}, 'T', ' '), 'Z', '')"
    return f"{_unless_empty(name, text)} {'<' if holds else '>='} {_literal(bound)}"


def _window(episode: str, step: str) -> str:
    return f"PARTITION BY {_name(episode)} ORDER BY {_name(step)}"


def _number(name: str) -> str:
    return _unless_empty(name, f"CAST({_name(name)} AS DOUBLE PRECISION)")


def _unless_empty(name: str, value: str) -> str:
    return f"CASE WHEN {_is_empty(name)} THEN NULL ELSE {value} END"


def _is_empty(name: str) -> str:
    return f"{_folded(name)} IN {_list(_EMPTY_WORDS)}"


def _folded(name: str) -> str:
    return f"COALESCE(LOWER({_text(name)}), '')"


def _text(name: str) -> str:
    return f"TRIM(CAST({_name(name)} AS VARCHAR))"


def _name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _list(labels: Iterable[Label]) -> str:
    return f"({', '.join(map(_literal, labels))})"


def _literal(label: Label) -> str:
    if isinstance(label, str):
        return "'" + label.replace("'", "''") + "'"
    if isinstance(label, bool):
        return str(label).upper()
    written = repr(label)
    # Without an exponent a literal is a decimal, and a long one may turn into another float.
    needs_exponent = isinstance(label, float) and len(written) > _SAFE_DIGITS and "e" not in written
    return f"{written}e0" if needs_exponent else written
