"""Limits that hold together, from the largest of several correlated errors (Hothorn, Bretz and Westfall, 2008)."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from bellfit.ope.interval import Uncertainty

_DRAWS = 40_000
_MIN_TAIL = 400  # draws beyond the quantile. With fewer, Sidak's bound serves.


def joint_level(estimates: Sequence[Uncertainty], level: float) -> float:
    """Return the level to give each interval, so that all hold at once with chance `level`.

    Noise outside the groups' influences counts as independent, which errs on the wide side (Sidak, 1967).
    """
    noisy = [one for one in estimates if one.standard_error > 0]
    independent = float(level ** (1 / max(1, len(noisy))))
    if len(noisy) < 2 or (1 - level) * _DRAWS < _MIN_TAIL:
        return independent
    scaled = np.array([one.influence / one.standard_error for one in noisy])
    correlation = scaled @ scaled.T
    np.fill_diagonal(correlation, 1)
    variances, directions = np.linalg.eigh(correlation)
    root = (directions * np.sqrt(variances.clip(0))) @ directions.T
    errors = root @ np.random.default_rng(0).standard_normal((len(noisy), _DRAWS))
    largest = np.quantile(np.abs(errors).max(axis=0), level)
    return float(np.clip(2 * ndtr(largest) - 1, level, independent))
