"""Weighted sums of many columns, for outcomes that depend on no single one much.

The candidates are the least-squares directions of the reward, the end and each action, and the principal Hessian
direction of the reward (Li, 1992), which finds an index with a peak. Each is fitted on half of the rows, and kept only
if it predicts the other half.
"""

from dataclasses import dataclass

import numpy as np

from bellfit.base.arrays import Floats, Ints
from bellfit.base.statistics import spaced
from bellfit.logs.log import Log
from bellfit.ope.settings import SETTINGS

_MAX_CELLS = 1_000_000


@dataclass(frozen=True, eq=False)
class Projections:
    columns: Ints
    centre: Floats
    slopes: Floats  # (projections, columns)

    def __call__(self, states: Floats) -> Floats:
        return np.asarray(self.slopes @ np.nan_to_num(states[:, self.columns] - self.centre).T)


def find_projections(log: Log, columns: Ints) -> Projections:
    """`columns` are the smooth ones."""
    rows = spaced(np.arange(log.transitions), _MAX_CELLS // max(len(columns), 40))
    if len(columns) < 3 or len(rows) < 4 * len(columns) + SETTINGS.min_model_rows:
        return Projections(columns[:0], np.zeros(0), np.zeros((0, 0)))
    values = log.states[log.point[rows]][:, columns]
    centre = np.nanmean(values, axis=0)
    spread = np.nanstd(values, axis=0).clip(1e-300)
    z = np.nan_to_num((values - centre) / spread)
    is_fitted = np.arange(len(rows)) < len(rows) / 2
    variances, axes = np.linalg.eigh(np.cov(z[is_fitted].T))
    whitening = axes[:, variances > 1e-8] / np.sqrt(variances[variances > 1e-8])
    white = z @ whitening

    commonest = np.argsort(-np.bincount(log.action), kind="stable")[: SETTINGS.few_levels]
    outcomes = np.column_stack([log.reward[rows], log.terminated[rows], log.action[rows, None] == commonest])
    outcomes -= outcomes.mean(axis=0)
    linear = outcomes[is_fitted].T @ white[is_fitted] / is_fitted.sum()
    rest = outcomes[:, 0] - white @ linear[0]
    curvatures, directions = np.linalg.eigh(
        (white[is_fitted].T * (rest - rest[is_fitted].mean())[is_fitted]) @ white[is_fitted]
    )
    peak = directions[:, np.abs(curvatures).argmax()]
    candidates = [(peak, (white @ peak) ** 2, rest), *zip(linear, linear @ white.T, outcomes.T, strict=True)]

    kept: list[Floats] = []
    for direction, prediction, outcome in candidates:
        index = white @ direction
        if _score(prediction[~is_fitted], outcome[~is_fitted]) > SETTINGS.entry_score:
            others = np.column_stack([z, *(white @ other for other in kept)])
            correlations = index @ others / np.maximum(np.linalg.norm(index) * np.linalg.norm(others, axis=0), 1e-300)
            if (correlations**2).max() < SETTINGS.max_shared_variance:
                kept.append(direction)
    return Projections(columns, centre, np.reshape(kept, (-1, white.shape[1])) @ whitening.T / spread)


def _score(prediction: Floats, outcome: Floats) -> float:
    parts = (prediction - prediction.mean()) * (outcome - outcome.mean())
    return float(abs(parts.sum()) / (np.linalg.norm(parts) or 1))
