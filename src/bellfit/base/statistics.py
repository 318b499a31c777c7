"""Small statistics that several packages need."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bellfit.base.arrays import Floats, Ints, sums

_GOLDEN = (5**0.5 - 1) / 2


def effective_size(weights: Floats, copies: Floats | float = 1.0) -> float:
    """Return (sum w)^2 / sum w^2, the number of equal weights that would give as much noise (Kish, 1965)."""
    largest = np.abs(weights).max(initial=0)
    if not largest:
        return 0.0
    scaled = weights / largest
    return float(np.sum(copies * scaled) ** 2 / np.sum(copies * scaled**2))


def variance_of_sum(totals: Floats) -> float:
    """Return the cluster-robust variance of a sum, from the total of each independent cluster."""
    clusters = len(totals)
    return float(totals.var() * clusters**2 / max(1, clusters - 1))


def clustered_error(terms: Floats, cluster: Ints) -> float:
    """Return the standard error of sum(terms), where terms of one cluster may depend on each other."""
    totals = sums(cluster, terms - terms.mean())
    return float(np.sqrt(variance_of_sum(totals[np.bincount(cluster) > 0])))


def normal_score(chi_square: Floats | float, degrees_of_freedom: Floats | float) -> Floats:
    """Return the normal deviate with the same upper tail, by the cube root of Wilson and Hilferty (1931)."""
    variance = 2 / (9 * np.maximum(degrees_of_freedom, 1))
    return np.asarray((np.cbrt(chi_square / np.maximum(degrees_of_freedom, 1)) - 1 + variance) / np.sqrt(variance))


def spaced(indices: NDArray[Any], limit: int) -> NDArray[Any]:
    """Return at most `limit` of the indices, one from each of so many equal runs.

    Its place in the run follows the golden ratio. A fixed stride would pick the same step of equally long episodes.
    """
    stride = max(1, -(-len(indices) // limit))
    runs = np.arange(-(-len(indices) // stride))
    return indices[np.minimum(runs * stride + (runs * _GOLDEN % 1 * stride).astype(int), len(indices) - 1)]


def within_level_score(level: Ints, terms: Floats) -> float:
    """Return by how many standard errors terms of one level agree in sign. Each term has mean 0 if they do not."""
    scaled = terms / (np.abs(terms).max(initial=0) or 1)
    rows = np.maximum(np.bincount(level), 1)
    squares = sums(level, scaled**2)
    agreement = (sums(level, scaled) ** 2 - squares) / rows
    variance = 2 * (squares**2 - sums(level, scaled**4)) / rows**2
    return float(agreement.sum() / (np.sqrt(variance.clip(0).sum()) or 1))
