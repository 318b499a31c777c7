"""Logistic regression for a few thousand rows. Importing scikit-learn's would take far longer than the fit."""

import numpy as np

from bellfit.base.arrays import Bools, Floats


def logistic_slopes(features: Floats, outcome: Bools, rows: Floats, *, ridge: float, steps: int) -> Floats:
    """Take so many Newton steps from 0. `rows` counts each row. The ridge keeps separable outcomes finite."""
    slopes, penalty = np.zeros(features.shape[1]), ridge * np.eye(features.shape[1])
    for _ in range(steps):
        chance = (1 + np.tanh(features @ slopes / 2)) / 2
        curvature = (features.T * (rows * np.maximum(chance * (1 - chance), 1e-6))) @ features + penalty
        slopes += np.linalg.solve(curvature, features.T @ (rows * (outcome - chance)) - ridge * slopes)
    return slopes
