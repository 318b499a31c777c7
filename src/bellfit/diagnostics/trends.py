"""A few linear combinations of all the columns, for what many weak columns do together and local features miss."""

from dataclasses import dataclass

import numpy as np

from bellfit.approx.sample import Sample
from bellfit.approx.standardiser import Standardiser
from bellfit.base.arrays import Floats

_MAX_CHOICE_TRENDS = 2
_MAX_COORDINATES = 2500
_FARTHEST = 5.0  # standard deviations; an outlier must not steer a trend


@dataclass(frozen=True, eq=False)
class Trends:
    standardiser: Standardiser
    centre: Floats
    directions: Floats  # (coordinates, a few)

    def __call__(self, states: Floats) -> Floats:
        return np.asarray((np.clip(self.standardiser(states), -_FARTHEST, _FARTHEST) - self.centre) @ self.directions)


@dataclass(frozen=True, eq=False)
class Whitened:
    """The sample's states as centred coordinates `x`, and the map that makes them orthonormal under the rows."""

    standardiser: Standardiser
    centre: Floats
    x: Floats  # (states, coordinates)
    whitening: Floats
    rows: int

    @classmethod
    def of(cls, sample: Sample) -> "Whitened | None":
        standardiser = Standardiser.of(sample.schema, sample.states)
        if not 0 < len(standardiser.column) <= _MAX_COORDINATES:
            return None
        x = np.clip(standardiser(sample.states), -_FARTHEST, _FARTHEST)
        x -= (centre := sample.visits @ x / sample.rows)
        spread, axes = np.linalg.eigh((x * sample.visits[:, None]).T @ x + np.eye(x.shape[1]))
        return cls(standardiser, centre, x, axes / np.sqrt(spread), sample.rows)

    def trends(self, directions: Floats) -> Trends:
        """Turn unit directions in the whitened space into trends of spread 1."""
        return Trends(self.standardiser, self.centre, self.whitening @ directions * np.sqrt(self.rows))


def trends(sample: Sample, targets: Floats) -> Trends:
    """Return a few standardised directions that predict the reward, the targets and the logged action.

    A column biases an estimate only if it bears on both the action and what follows, so either kind removes it.
    """
    if (whitened := Whitened.of(sample)) is None:
        nothing = Standardiser.of(sample.schema, sample.states).weighted(np.zeros(len(sample.schema.columns)))
        return Trends(nothing, np.zeros(0), np.zeros((0, 0)))
    x, whitening = whitened.x, whitened.whitening

    def directions(totals: Floats, most: int) -> Floats:
        """Return the strongest whitened directions along which the columns of `totals` (states, k) vary."""
        left, strength, _ = np.linalg.svd(whitening.T @ (x.T @ totals), full_matrices=False)
        return np.asarray(left[:, strength > 1e-9 * np.abs(totals).max()][:, :most])

    every_state = np.arange(len(x))
    outcomes = [
        sample.totals(every_state, len(x), sample.count * (y - y[0])).sum(axis=1) for y in (sample.reward, targets)
    ]
    found = [directions(outcome[:, None], 1) for outcome in outcomes]
    found.append(directions(sample.totals(every_state, len(x), sample.count), _MAX_CHOICE_TRENDS))
    basis, strength, _ = np.linalg.svd(np.hstack([*found, np.zeros((len(whitening), 1))]), full_matrices=False)
    return whitened.trends(basis[:, strength > 0.02])
