"""Extra state columns for wide logs, where what matters is spread thinly over many columns.

No few of those columns make a Markov state, so local fits on them would agree with each other and all be wrong. A mix
is a linear combination that predicts the reward, the end, a policy's choice, or the next value of another mix.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bellfit.approx.sample import Sample
from bellfit.base.arrays import Bools, Floats
from bellfit.diagnostics.trends import Trends, Whitened
from bellfit.logs.schema import Schema, StateColumn

_FEW_COLUMNS = 6  # Local fits resolve this many columns by themselves.
_MAX_MIXES = 6
_MIN_GAIN = 0.01  # of a predicted quantity's variance
_EXPLAINED = 0.9  # of each mix's variance, by the columns that matter, for the mixes to add nothing


@dataclass(frozen=True, eq=False)
class Mixes:
    trends: Trends
    names: tuple[str, ...]

    def widened(self, sample: Sample) -> Sample:
        """Return the sample with the mixes as its last state columns."""
        return replace(sample, schema=self.named(sample.schema), states=self(sample.states))

    def named(self, schema: Schema) -> Schema:
        return replace(schema, columns=(*schema.columns, *map(StateColumn, self.names)))

    def __call__(self, states: Floats) -> Floats:
        return np.hstack([states, self.trends(states)])


@dataclass(frozen=True, eq=False)
class OfMixes:
    """A function of widened states, as a function of plain ones."""

    function: Callable[[Floats], Any]
    mixes: Mixes

    def __call__(self, states: Floats) -> Any:
        return self.function(self.mixes(states))


def _shrunk(slope: Floats, noise: float) -> Floats:
    """Shrink by James and Stein, in blocks of principal components that double in size from the largest.

    Noise in a mix blurs the state and so biases the value, and the signal usually sits in a few components.
    """
    block = np.log2(np.maximum(np.arange(len(slope))[::-1], 2)).astype(int)
    sizes, energy = np.bincount(block), np.bincount(block, slope**2)
    kept = 1 - noise * (sizes + np.sqrt(2 * sizes)) / np.maximum(energy, 1e-300)
    return np.asarray(slope * np.maximum(kept, 0)[block])


def find_mixes(sample: Sample, choices: Floats, relevant: Bools) -> Mixes | None:
    """Return None where a few columns, those that are `relevant`, hold all that the mixes would."""
    if len(relevant) <= _FEW_COLUMNS or (whitened := Whitened.of(sample)) is None:
        return None
    z = whitened.x @ whitened.whitening  # Its columns are orthonormal under the rows.
    here, found = z[sample.state], np.zeros((z.shape[1], 0))

    def take(outcome: Floats, rows: Floats = sample.count) -> None:
        """Add the direction that predicts an outcome (cells,) in these rows, if it beats noise and is new."""
        nonlocal found
        if not rows.any() or found.shape[1] == _MAX_MIXES:
            return
        outcome = outcome - np.average(outcome, weights=rows)
        slope, spread = here.T @ (rows * outcome), rows @ outcome**2
        noise = float(spread) / sample.rows
        slope = _shrunk(slope, noise).astype(float)
        slope -= found @ (found.T @ slope)
        if slope @ slope > noise * (4 * np.sqrt(2 * len(slope)) + 8 + _MIN_GAIN * rows.sum()):
            found = np.column_stack([found, slope / np.linalg.norm(slope)])

    def within_actions(outcome: Floats) -> Floats:
        totals, rows = (np.bincount(sample.action, sample.count * y, sample.actions) for y in (outcome, 1))
        return np.asarray(outcome - (totals / np.maximum(rows, 1))[sample.action])

    going_on, common = sample.successors.sum(axis=1), np.argsort(-np.bincount(sample.action, sample.count))[:8]
    for outcome in (sample.reward, going_on.round(9)):
        take(within_actions(outcome - outcome[0]))
    for action in common:
        take(choices[sample.state, action] - choices[0, action])
        take(sample.reward - sample.reward[0], sample.count * (sample.action == action))
        take((sample.action == action).astype(float))
    done = 0
    while done < found.shape[1]:
        following = sample.successors @ (z @ found[:, done]) / np.maximum(going_on, 1e-12)
        take(following, sample.count * going_on)
        done += 1

    if not found.shape[1]:
        return None
    mixed, own = z @ found, whitened.x[:, relevant[whitened.standardiser.column]]
    missed = (mixed - own @ np.linalg.lstsq(own, mixed)[0]).var(axis=0) / mixed.var(axis=0)
    if relevant.sum() <= _FEW_COLUMNS and missed.max() <= 1 - _EXPLAINED:
        return None
    trends = whitened.trends(found)
    strongest = whitened.standardiser.column[np.abs(trends.directions).argmax(axis=0)]
    names = (f"mix {place + 1}, of {sample.schema.columns[j].name} and others" for place, j in enumerate(strongest))
    return Mixes(trends, tuple(names))
