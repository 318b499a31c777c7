"""Features and a data distribution from a table that uses the model's labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bellfit.base.arrays import Floats, Ints
from bellfit.base.errors import InputError, LimitError
from bellfit.mdp.finite import FiniteMDP
from bellfit.mdp.measures.inputs import live_pairs
from bellfit.mdp.measures.linear import MAX_FEATURE_ENTRIES
from bellfit.tables.cells import fold
from bellfit.tables.table import InputTable, Source, read_table


@dataclass(frozen=True, eq=False)
class FeatureTable:
    names: list[str]
    features: Floats  # (S, A, d), or (H, S, A, d) where the table has a step column
    state_features: Floats | None  # (S, d) or (H, S, d), where the table has no action column
    mu: Floats | None  # from a weight column


def read_features(source: Source, mdp: FiniteMDP) -> FeatureTable:
    """Read `state`, optionally `action`, `step` (from 0) and `weight`, and take every other column as a feature.

    Without an action column the features describe states, and each action gets its own copy of them.
    """
    table = read_table(source, header=("state",))
    state, (action, step, weight) = table.require("state"), map(table.find, ("action", "step", "weight"))
    names = [column for column in table.frame.columns if column not in (state, action, step, weight)]
    if not names:
        raise InputError(f"{table.name} has no feature. Add a column of numbers beside state and action.")
    if step and mdp.horizon is None:
        raise InputError(f"{table.name} has a step column, and the model has no horizon. Remove it, or give one.")
    shape = mdp.horizon if step and mdp.horizon else 1, mdp.n_states, mdp.n_actions if action else 1
    copies = 1 if action else mdp.n_actions
    if np.prod(shape, dtype=float) * len(names) * copies**2 > MAX_FEATURE_ENTRIES:
        raise LimitError(f"{table.name} gives over {MAX_FEATURE_ENTRIES:,} entries in all. Use fewer features.")

    labels = range(shape[0]), mdp.states, mdp.actions
    index = tuple(_indices(table, column, known) for column, known in zip((step, state, action), labels, strict=True))
    repeated = np.ones(table.rows, bool)
    repeated[np.unique(np.ravel_multi_index(index, shape), return_index=True)[1]] = False
    table.refuse_any(repeated, state, "which an earlier row already describes. Keep one of the two.")
    given = np.zeros(shape, bool)
    given[index] = True
    if (missing := live_pairs(mdp) & ~mdp.absorbing[:, None] & ~given).any():
        when, pair = divmod(int(missing.argmax()), mdp.allowed.size)
        raise InputError(f"{table.name} has no row for {mdp.name(pair, when if step else None)}. Add one.")

    values, mu = np.zeros((*shape, len(names))), None
    values[index] = np.stack([table.numbers(name) for name in names], axis=1)
    if weight:
        weights = np.zeros(shape)
        weights[index] = table.numbers(weight)
        table.refuse_any(weights[index] < 0, weight, "which is negative. Give how often the data hold this row.")
        live = live_pairs(mdp)
        mu = weights * live / (1 if action else live.sum(axis=2, keepdims=True).clip(1))
        if not mu.any(axis=(1, 2)).all():
            raise InputError(f'{table.name}: column "{weight}" puts no weight on any decision. Give some a weight.')
        mu = mu / mu.sum(axis=(1, 2), keepdims=True)
    stepped = slice(None) if step else 0
    if action:
        return FeatureTable(names, values[stepped], None, mu)
    features = np.einsum("hsd,ab->hsabd", values[:, :, 0], np.eye(copies)).reshape(*shape[:2], copies, -1)
    return FeatureTable(names, features[stepped], values[stepped, :, 0], mu)


def _indices(table: InputTable, column: str | None, labels: Sequence[Any]) -> Ints:
    if column is None:
        return np.zeros(table.rows, np.int64)
    # A column of some of the labels may be read as numbers where all of them together were text.
    known = {fold(str(label)): index for index, label in enumerate(labels)} | dict(
        zip(labels, range(len(labels)), strict=True)
    )
    cells = table.labels(column).to_list()
    found = np.array([known.get(cell, known.get(fold(str(cell)), -1)) for cell in cells], np.int64)
    table.refuse_any(found < 0, column, f"which the model does not have. Use its labels, such as {labels[0]!r}.")
    return found
