"""Linear scores of several columns, behind which a log never takes an action.

Past decisions often follow such a score. Regions cut along single columns, so each one on a slanted border holds both
actions, and the gap behind the border would go unseen.
"""

from dataclasses import dataclass, replace

import numpy as np

from bellfit.approx.logistic import logistic_slopes
from bellfit.approx.sample import Sample
from bellfit.approx.standardiser import NUMBER, Standardiser
from bellfit.base.arrays import Bools, Floats
from bellfit.logs.schema import Schema, StateColumn

_MAX_CELLS, _MAX_ACTIONS = 4000, 8
_MAX_FLAGS, _MAX_COORDINATES = 40, 200
_ROWS_A_COORDINATE = 10  # With fewer, some score would tell the actions apart by chance.
_EXCEPTIONS = 0.002  # the share of an action's rows that may lie behind its border
_MIN_SHARE, _MIN_MISSED_ROWS = 0.02, 20


@dataclass(frozen=True, eq=False)
class Scores:
    standardiser: Standardiser
    slopes: Floats  # (coordinates, scores)

    def __call__(self, states: Floats) -> Floats:
        """Return the states with the scores as their last columns."""
        return np.hstack([states, self.standardiser(states) @ self.slopes])

    def named(self, schema: Schema) -> Schema:
        columns = []
        for slopes in self.slopes.T:
            strongest = dict.fromkeys(self.standardiser.column[np.argsort(-np.abs(slopes))].tolist())
            names = [schema.columns[column].name for column in strongest]
            columns.append(StateColumn(f"a score of {', '.join(names[:3])}{' and others' * (len(names) > 3)}"))
        return replace(schema, columns=(*schema.columns, *columns))


def find_scores(sample: Sample, seems_taken: Bools) -> Scores | None:
    """Return the scores behind which an action is not taken, though it `seems_taken` (states, actions) there."""
    cells = np.arange(0, len(sample.count), 1 + len(sample.count) // _MAX_CELLS)
    state, action, rows = sample.state[cells], sample.action[cells], sample.count[cells]
    standardiser = Standardiser.of(sample.schema, sample.states[state])
    flags = np.bincount(standardiser.column, standardiser.level != NUMBER, len(sample.schema.columns))
    standardiser = standardiser.weighted((flags <= _MAX_FLAGS).astype(float))
    if len(np.unique(standardiser.column)) < 2 or len(standardiser.column) > _MAX_COORDINATES:
        return None
    x, found = np.insert(standardiser(sample.states[state]), 0, 1, axis=1), []
    common = np.argsort(-np.bincount(action, rows), kind="stable")
    for taken in common[:_MAX_ACTIONS]:
        takes = action == taken
        if min(takes.sum(), (~takes).sum()) < _ROWS_A_COORDINATE * len(standardiser.column):
            continue
        slopes = logistic_slopes(x, takes, rows / rows.mean(), ridge=0.1, steps=7)[1:]
        score = x[:, 1:] @ slopes
        missed = rows @ ((score < np.quantile(score[takes], _EXCEPTIONS)) & seems_taken[state, taken])
        if missed >= max(_MIN_SHARE * rows.sum(), _MIN_MISSED_ROWS * rows.sum() / (rows @ takes)):
            found.append(slopes / score.std())
            if len(common) == 2:  # The other action's score is the same.
                break
    return Scores(standardiser, np.column_stack(found)) if found else None
