"""A few linear combinations of all the columns, for what many weak columns do together and local features miss."""

from dataclasses import dataclass

import numpy as np

from bellfit.approx.embedding import Embedding
from bellfit.approx.sample import Sample
from bellfit.base.arrays import Floats

_MOST_CHOICE_TRENDS = 2
_MOST_COORDINATES = 1500
_FARTHEST = 5.0  # standard deviations; an outlier must not steer a trend


@dataclass(frozen=True, eq=False)
class Trends:
    embedding: Embedding
    centre: Floats
    directions: Floats  # (coordinates, a few)

    def __call__(self, states: Floats) -> Floats:
        return np.asarray((np.clip(self.embedding(states), -_FARTHEST, _FARTHEST) - self.centre) @ self.directions)


def trends(sample: Sample, targets: Floats) -> Trends:
    """Return a few standardised directions that predict the reward, the targets and the logged action.

    A column biases an estimate only if it bears on both the action and what follows, so either kind removes it.
    """
    embedding = Embedding.of(sample.schema, sample.states)
    if not 0 < len(embedding.column) <= _MOST_COORDINATES:
        return Trends(embedding.weighted(np.zeros(len(sample.schema.columns))), np.zeros(0), np.zeros((0, 0)))
    x = np.clip(embedding(sample.states), -_FARTHEST, _FARTHEST)
    x -= (centre := sample.visits @ x / sample.rows)
    gram = (x * sample.visits[:, None]).T @ x
    spread, axes = np.linalg.eigh(gram + np.eye(len(gram)))
    whitening = axes / np.sqrt(spread)

    def directions(totals: Floats, most: int) -> Floats:
        """Return the strongest whitened directions along which the columns of `totals` (states, k) vary."""
        left, strength, _ = np.linalg.svd(whitening.T @ (x.T @ totals), full_matrices=False)
        return np.asarray(left[:, strength > 1e-9 * np.abs(totals).max()][:, :most])

    every_state = np.arange(len(x))
    outcomes = [
        sample.totals(every_state, len(x), sample.count * (y - y[0])).sum(axis=1) for y in (sample.reward, targets)
    ]
    found = [directions(outcome[:, None], 1) for outcome in outcomes]
    found.append(directions(sample.totals(every_state, len(x), sample.count), _MOST_CHOICE_TRENDS))
    basis, strength, _ = np.linalg.svd(np.hstack([*found, np.zeros((len(gram), 1))]), full_matrices=False)
    return Trends(embedding, centre, whitening @ basis[:, strength > 0.02] * np.sqrt(sample.rows))
