"""G-optimal designs (Kiefer and Wolfowitz, 1960).

A design rho with g = max |phi|^2 in the norm of (sum rho phi phi^T)^-1 lets least squares on its few points extrapolate
everywhere: errors of eta there become at most eta sqrt(g), and g can be brought down to d.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from bellfit.base.arrays import Floats, Ints
from bellfit.base.checks import check_positive
from bellfit.base.errors import InputError


@dataclass(frozen=True, eq=False)
class Design:
    support: Ints  # indices of the points
    weights: Floats  # (support,), summing to one
    largest_leverage: float  # g, between the rank and (1 + slack) times it
    rank: int


def g_optimal_design(points: Any, slack: float = 1.0) -> Design:
    """Return a design on the rows of `points`, by Frank-Wolfe from a spanning set, which keeps the support small."""
    points = np.asarray(points, dtype=float)
    slack = check_positive("slack", slack)
    if points.ndim != 2 or not np.isfinite(points).all() or not points.any():
        raise InputError("A design needs a finite matrix with one point a row, not all of them zero.")
    left, scales, _ = np.linalg.svd(points, full_matrices=False)
    rank = int(np.sum(scales > 1e-10 * scales[0]))
    points = left[:, :rank]  # The design is the same in any coordinates of the span.
    weights = np.zeros(len(points))
    weights[linalg.qr(points.T, mode="r", pivoting=True)[1][:rank]] = 1 / rank
    inverse = np.linalg.inv(points.T @ (points * weights[:, None]))
    leverages = np.vecdot(points @ inverse, points)
    while (largest := leverages.max()) > (1 + max(slack, 1e-6)) * rank:
        best = int(leverages.argmax())
        share = (largest / rank - 1) / (largest - 1)
        weights *= 1 - share
        weights[best] += share
        # Sherman and Morrison's update, for the inverse and every leverage.
        toward = inverse @ points[best]
        scale = share / (1 - share + share * largest)
        inverse = (inverse - scale * np.outer(toward, toward)) / (1 - share)
        leverages = (leverages - scale * (points @ toward) ** 2) / (1 - share)
    support = np.flatnonzero(weights)
    return Design(support, weights[support], float(largest), rank)
