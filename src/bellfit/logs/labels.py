"""Labels as codes: of actions, categories, episodes and groups."""

from collections import Counter
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation

import numpy as np
import polars as pl

from bellfit.base.arrays import Ints
from bellfit.tables.cells import TRUTH_WORDS, as_typed, fold
from bellfit.tables.spellings import is_code, usual_spellings
from bellfit.tables.table import InputTable, shown

Label = str | int | float | bool

EMPTY = -1
"""The code of an empty cell."""


def factorize(labels: pl.Series) -> tuple[pl.Series, Ints]:
    """Return the distinct labels, sorted, and each cell's index among them."""
    if labels.dtype == pl.Int64 and len(labels) and not labels.has_nulls() and labels.is_sorted():
        values = labels.to_numpy()
        is_new = np.append(True, values[1:] != values[:-1])
        return pl.Series(labels.name, values[is_new]), np.cumsum(is_new) - 1
    distinct = labels.unique().drop_nulls().sort()
    if labels.dtype == pl.String:
        codes = labels.cast(pl.Enum(distinct)).to_physical()
    else:
        codes = distinct.search_sorted(labels)
    numbers = codes.fill_null(0).to_numpy().astype(np.int64)
    if labels.has_nulls():
        numbers[labels.is_null().to_numpy()] = EMPTY
    return distinct, numbers


def refuse_spellings(table: InputTable, column: str, one: str, other: str) -> None:
    rows = (table.frame.get_column(column).cast(pl.String) == other).arg_true()
    table.refuse(
        rows[0] if len(rows) else 0,
        column,
        f"while {shown(one)} occurs too. If {shown(other)} means the same, spell them alike. If they differ, say so "
        f"with --categorical {shown(column)}.",
    )


def code_labels(
    table: InputTable, column: str, labels: pl.Series, notes: list[str], *, exact: bool
) -> tuple[tuple[Label, ...], Ints]:
    """Factorize. Unless `exact`, the spellings of one word become its commonest spelling."""
    distinct, codes = factorize(labels)
    spellings = distinct.to_list()
    if labels.dtype != pl.String:
        return tuple(spellings), codes
    if distinct.str.starts_with("#").any():
        table.refuse_errors(column)
    if exact or not usual_spellings(spellings):
        return tuple(spellings), codes
    counts = np.bincount(codes[codes != EMPTY])
    usual = usual_spellings(spellings[index] for index in np.argsort(-counts, kind="stable"))
    for rare, meant in usual.items():
        if is_code(rare):
            refuse_spellings(table, column, meant, rare)
    notes.append(
        f"In column {shown(column)}, spellings of one word count as one: {shown(rare)} is read as {shown(meant)}."
    )
    places = {spelling: place for place, spelling in enumerate(sorted(set(spellings) - usual.keys()))}
    return tuple(places), np.array([*(places[usual.get(one, one)] for one in spellings), EMPTY])[codes]


def _meaning(label: Label) -> object:
    """Return one value for 5, 5.0 and "05", and one for True, 1 and "yes"."""
    word = fold(str(label))
    for pair in TRUTH_WORDS:
        if word in pair and len(word) > 1:
            return pair.index(word)
    try:
        number = Decimal(word.replace(",", ".").replace("_", " "))
    except InvalidOperation:
        return word
    return number if number.is_finite() else word


def match_labels(known: Sequence[Label], labels: pl.Series, *, unknown: int) -> Ints:
    """Return each label's index in `known`: by its text, else by its folded text, else by its meaning."""
    if labels.dtype == pl.String and all(isinstance(label, str) for label in known):
        exact = labels.cast(pl.Enum(pl.Series(known, dtype=pl.String)), strict=False)
        if exact.count() == labels.count():
            return exact.to_physical().cast(pl.Int64).fill_null(EMPTY).to_numpy(writable=True)
    distinct, codes = factorize(labels)
    asked = distinct.to_list()
    found: dict[int, int] = {}
    for key in (str, lambda label: fold(str(label)), _meaning, lambda label: _meaning(as_typed(label))):
        if len(found) < len(asked):
            keys = list(map(key, known))
            counts = Counter(keys)
            places = {word: place for place, word in enumerate(keys) if counts[word] == 1}
            open_ones = ((index, key(label)) for index, label in enumerate(asked) if index not in found)
            found |= {index: places[word] for index, word in open_ones if word in places}
    return np.array([*(found.get(index, unknown) for index in range(len(asked))), EMPTY])[codes]


def _places(known: tuple[Label, ...], labels: tuple[Label, ...], exact: bool) -> Ints:
    if exact and all(isinstance(label, str) for label in known):
        places = {label: place for place, label in enumerate(known)}
        return np.array([places.get(str(label), EMPTY) for label in labels], np.int64)
    return match_labels(known, pl.Series(labels), unknown=EMPTY) if labels else np.zeros(0, np.int64)


def widened(known: tuple[Label, ...], labels: tuple[Label, ...], *, exact: bool) -> tuple[Label, ...]:
    """Add the labels that are new, if they are of the known ones' kind: text takes any, and numbers take numbers."""
    if not known or known == labels:
        return labels
    new = [label for label, place in zip(labels, _places(known, labels, exact), strict=True) if place == EMPTY]
    if isinstance(known[0], str):
        return tuple(sorted([*map(str, known), *map(str, new)]))
    numbers = [label for label in new if not isinstance(label, str)]
    return tuple(pl.Series([*known, *numbers], strict=False).sort())


def among(
    known: tuple[Label, ...], own: tuple[Label, ...], codes: Ints, table: InputTable, column: str, exact: Sequence[str]
) -> tuple[tuple[Label, ...], Ints]:
    """Turn codes of a part's own labels into codes of the whole log's, and return those labels too."""
    known = widened(known, own, exact=column in exact)
    places = _places(known, own, column in exact)
    if (strays := np.flatnonzero(places == EMPTY)).size:
        stray = max(strays, key=lambda index: isinstance(_meaning(own[index]), str))
        complaint = "which is not a number, while other cells are. Correct the cell, or write the column as text."
        table.refuse(int((codes == stray).argmax()) % table.rows, column, complaint)
    return known, np.append(places, EMPTY)[codes]
